"""The `mmfoundation` command."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from mmfoundation.config import DictAction
from mmfoundation.version import __version__

__all__ = ["main"]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mmfoundation")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    doctor = commands.add_parser("doctor", help="check the installation and each op, or a repo's checkout")
    doctor.add_argument("path", nargs="?", metavar="PATH", help="a checkout, whose imports are run")
    doctor.add_argument("config", nargs="?", metavar="CONFIG", help="one of its configs, to be built")

    build = commands.add_parser("build", help="compile kernels into this installation")
    build.add_argument(
        "kinds", nargs="+", choices=["cpu", "cuda"], help="for cuda, nvcc is fetched if need be"
    )

    new = commands.add_parser("new", help="write a plugin package with a model, a hook and a native op")
    new.add_argument("name", help="of the package, and of the folder that is made for it here")

    bench = commands.add_parser("bench", help="time the ops beside their peers")
    bench.add_argument("names", nargs="*", metavar="NAME", help="workloads, or patterns such as 'nms-*'")
    bench.add_argument("--device", default="cpu")
    bench.add_argument("--repeats", type=int, default=5, help="the best of this many rounds counts")
    bench.add_argument("--chart", metavar="FILE", help="also draw the speed-ups, as .svg or .png")
    bench.add_argument("--list", action="store_true", help="only name the workloads")

    compare = commands.add_parser("compare", help="check a training run against a baseline; 1 if it fails")
    compare.add_argument("run", metavar="RUN", help="a text or JSON log, or a file like the baseline")
    compare.add_argument("baseline", metavar="BASELINE", help="a JSON file of figures, or another log")
    compare.add_argument("--record", action="store_true", help="write the run's figures to BASELINE first")
    compare.add_argument("--plot", metavar="FILE", help="also draw both runs, as .png, .svg or .pdf")

    config = commands.add_parser("config", help="print a config with its bases and variables resolved")
    config.add_argument("file", help="a .py, .yaml or .json config; a .py config is run as code")
    config.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="overrides")

    install = commands.add_parser("install", help="install repos that were written for mmcv")
    install.add_argument("requirements", nargs="*", metavar="REPO", help="such as mmpose==0.29.0, or a path")
    install.add_argument("-e", "--editable", action="append", default=[], metavar="DIR", help="as for pip")
    install.add_argument("--dry-run", action="store_true", help="only say what would be installed")

    repair = commands.add_parser("repair", help="print the repairs to a repo's source as a diff")
    repair.add_argument("folder", metavar="DIR", help="a checkout, or an installed package's folder")

    profile = commands.add_parser("profile", help="measure a config's model, and find its slowest layers")
    profile.add_argument(
        "file", metavar="CONFIG", help="a config with a `model`; a .py config is run as code"
    )
    profile.add_argument("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="overrides")
    profile.add_argument("--shape", nargs="+", type=int, help="of one sample, such as 3 800 1344")
    profile.add_argument("--batch-size", type=int, default=1)
    profile.add_argument("--device", default="cpu")
    profile.add_argument(
        "--dtype", choices=["float32", "bfloat16", "float16"], default="float32", help="autocast"
    )
    profile.add_argument("--steps", type=int, default=10, help="the median of this many passes counts")
    profile.add_argument("--layers", type=int, default=10, help="how many of the slowest to list")

    checkpoint = commands.add_parser("checkpoint", help="show, strip or convert a checkpoint of any size")
    actions = checkpoint.add_subparsers(dest="action", required=True)
    show = actions.add_parser("show", help="list a file's contents, with their sizes")
    strip = actions.add_parser("strip", help="write it without the optimizer and other state for resuming")
    convert = actions.add_parser("convert", help="write it in the format of the output's suffix")
    for action in show, strip, convert:
        action.add_argument("file", help="a .pth or safetensors file")
        action.add_argument("--key", help="take only this top-level entry, such as state_dict")
    show.add_argument("--depth", type=int, default=2, help="levels to list; dots in names count as levels")
    for action in strip, convert:
        action.add_argument("output", help="a .pth or .safetensors file, which may be the input")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = vars(_parser().parse_args(argv))
    command = importlib.import_module(f"{__name__}.{options.pop('command')}")  # Only some need torch.
    try:
        status: int = command.run(**options)
    except (OSError, ValueError, ImportError) as error:
        print("mmfoundation:", error, *getattr(error, "__notes__", ()), file=sys.stderr)
        return 1
    return status
