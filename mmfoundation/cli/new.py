"""`mmfoundation new`: write a plugin package that installs, trains and passes its tests as it is."""

import importlib.util
import keyword
import re
import tempfile
from pathlib import Path

__all__ = ["run"]

_TEMPLATE = Path(__file__).with_name("plugin_template")
_LONGEST_NAME = 64
_TORCH_NAMESPACES = ("aten", "prim", "prims")


def _check_name(name: str) -> None:
    """The name is that of the distribution, the package, the registry scope and the namespace of the ops."""
    if not re.fullmatch(r"[A-Za-z](\w*[A-Za-z0-9])?", name, re.ASCII) or len(name) > _LONGEST_NAME:
        raise ValueError(
            f"a plugin's name is up to {_LONGEST_NAME} letters, digits and inner underscores, and starts "
            f"with a letter, as in my_plugin; {name!r} is not"
        )
    if Path(name).exists():
        raise FileExistsError(f"{Path(name).resolve()} exists already")
    if keyword.iskeyword(name) or name in _TORCH_NAMESPACES or importlib.util.find_spec(name):
        raise ValueError(f"the name {name!r} is taken by Python or by an installed package")


def run(name: str) -> int:
    _check_name(name)
    renamed = {"NAME": name, "gitignore": ".gitignore"}
    with tempfile.TemporaryDirectory(prefix=".new-", dir=".") as scratch:  # All of it appears, or nothing.
        for source in _TEMPLATE.rglob("*.in"):
            parts = source.relative_to(_TEMPLATE).with_suffix("").parts
            file = Path(scratch, name, *(renamed.get(part, part) for part in parts))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source.read_text(encoding="utf-8").replace("@NAME@", name), encoding="utf-8")
        Path(scratch, name).rename(name)
    print(f"Wrote {name}/. To install it and train its model:\n")
    print(f"  cd {name}\n  pip install 'setuptools>=77'\n  pip install --no-build-isolation -e .")
    print(f"  python -m {name}.train configs/thing.py")
    return 0
