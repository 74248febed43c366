"""Detect objects with DETR: print a line for each, and draw them on a copy of each image."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from mmfoundation.cnn import MODELS
from mmfoundation.config import Config, DictAction
from mmfoundation.image import imread, imwrite

from .drawing import draw_detections
from .inference import detect
from .weights import load_pretrained

__all__ = ["main"]

_HERE = Path(__file__).parent


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    parser = argparse.ArgumentParser("python -m minidet", description=__doc__)
    add = parser.add_argument
    add(
        "images",
        nargs="*",
        type=Path,
        default=[_HERE / "data/coffee.jpg"],
        metavar="IMAGE",
        help="default: a photograph of a coffee cup",
    )
    add("--out-dir", type=Path, default="demo_output", help="where the pictures go (default: %(default)s)")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="default: %(default)s")
    add("--config", default=_HERE / "configs/detr_r50.py", help="default: DETR with a ResNet-50")
    add(
        "--cfg-options",
        nargs="+",
        action=DictAction,
        default={},
        metavar="KEY=VALUE",
        help="change the config, as in inference.score_threshold=0.5",
    )
    try:
        _run(parser.parse_args(argv))
    except (OSError, ValueError) as error:
        print("minidet:", *str(error).split(), file=sys.stderr)
        return 1
    return 0


def _run(options: argparse.Namespace) -> None:
    # Find every mistake that can be found before the download.
    for path in options.images:
        _read(path)
    device = _usable_device(options.device)
    cfg = Config.fromfile(options.config)
    cfg.merge_from_dict(options.cfg_options)
    options.out_dir.mkdir(parents=True, exist_ok=True)

    model = MODELS.build(cfg.model)
    names = load_pretrained(model, cfg.hub_repo)
    model.to(device, memory_format=torch.channels_last).eval()
    for path, picture in zip(options.images, _picture_paths(options.images, options.out_dir), strict=True):
        image = _read(path)
        detections = detect(model, image, **cfg.inference)
        imwrite(draw_detections(image, detections, names), picture)
        print(f"{path}: {len(detections.boxes)} found, drawn in {picture}")
        for box, score, label in zip(*(field.tolist() for field in detections), strict=True):
            print(f"  {names[label]:<14} {score:.3f}  {[round(value) for value in box]}", flush=True)


def _read(path: Path) -> np.ndarray:
    # OpenCV's decoders print complaints of their own about a broken file; Pillow only raises.
    return imread(path, backend="pillow")


def _usable_device(name: str) -> torch.device:
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # Which one depends on torch's build.
        raise ValueError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error


def _picture_paths(images: Sequence[Path], folder: Path) -> list[Path]:
    """Name a picture for each image, so that none replaces another or an input."""
    taken = {path.resolve() for path in images}
    pictures = []
    for image in images:
        suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
        candidates = (folder / f"{image.stem}_detections{suffix}.jpg" for suffix in suffixes)
        pictures.append(next(path for path in candidates if path.resolve() not in taken))
        taken.add(pictures[-1].resolve())
    return pictures


if __name__ == "__main__":
    sys.exit(main())
