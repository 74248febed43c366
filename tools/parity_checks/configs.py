"""mmcv 1's configs: mmdet's own files, generated families of files, and command-line options."""

import argparse
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from random import Random
from typing import Any

import mmcv

from parity_checks.outcomes import Call, Cause, record

__all__ = ["configs", "stock_folder"]

ROUNDS = 150
TEXT = Cause("spaces, leading zeros and quotes keep an option as text")
_SCALARS = 0, -3, 0.5, 1e-4, True, None, "", "ResNet", "a b", "猫"
_OPTIONS = (
    "1",
    "-2.5",
    "1e-3",
    "true",
    "False",
    "None",
    "abc",
    "a/b.pth",
    "1,2",
    "[a,b]",
    "(1,2)",
    "[(1,2),[x]]",
    "[]",
)
_TEXT_OPTIONS = "007", "my data", "'1'"


def stock_folder(repo: str) -> Path:
    if not (spec := find_spec(repo)) or not spec.origin:
        raise ModuleNotFoundError(f"{repo} is not installed; see tools/downstream_env.sh")
    return Path(spec.origin).with_name(".mim") / "configs"


def _value(draw: Random, depth: int) -> Any:
    kind = draw.choice([dict, dict, list, tuple, None]) if depth else None
    if kind is dict:
        return _settings(draw, depth - 1)
    return kind(_value(draw, depth - 1) for _ in range(draw.randint(0, 2))) if kind else draw.choice(_SCALARS)


def _settings(draw: Random, depth: int = 2) -> dict[str, Any]:
    return {key: _value(draw, depth) for key in draw.sample("abcde", draw.randint(1, 3))}


def _load(path: Path) -> Any:
    return dict(mmcv.Config.fromfile(str(path), import_custom_modules=False))


def _inherit(folder: Path, suffix: str, base: dict[str, Any], child: dict[str, Any]) -> Any:
    for name, values in dict(base=base, child=dict(child, _base_=f"base{suffix}")).items():
        if suffix == ".py":
            lines = (f"{key} = {value!r}\n" for key, value in values.items())
            (folder / f"{name}.py").write_text("".join(lines), "utf-8")
        else:
            mmcv.dump(values, str(folder / f"{name}{suffix}"))
    return _load(folder / f"child{suffix}")


def _dump_and_load(folder: Path, values: dict[str, Any]) -> Any:
    mmcv.Config(values).dump(str(folder / "dumped.py"))
    return _load(folder / "dumped.py")


def _apply(values: dict[str, Any], option: str) -> Any:
    parser, config = argparse.ArgumentParser(), mmcv.Config(values)
    parser.add_argument("options", nargs="+", action=mmcv.DictAction)
    config.merge_from_dict(parser.parse_args([option]).options)
    return dict(config)


def configs(folder: Path, library: str) -> Iterator[Call]:
    stock = stock_folder("mmdet")
    for path in sorted(stock.rglob("*.py")):
        yield record(f"fromfile({path.relative_to(stock)})", None, _load, path)
    draw = Random(0)
    for _ in range(ROUNDS):
        base, child, suffix = _settings(draw), _settings(draw), draw.choice([".py", ".json"])
        yield record(f"inherit({child} over {base} in {suffix})", None, _inherit, folder, suffix, base, child)
        yield record(f"dump({base})", None, _dump_and_load, folder, base)
        key, text = (
            ".".join(draw.choices("abc0", k=draw.randint(1, 3))),
            draw.choice(_OPTIONS + _TEXT_OPTIONS),
        )
        yield record(
            f"option({key}={text} on {base})",
            TEXT if text in _TEXT_OPTIONS else None,
            _apply,
            base,
            f"{key}={text}",
        )
