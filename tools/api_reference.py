"""Build the API reference from the docstrings, with Sphinx. Any warning is an error.

Usage: python tools/api_reference.py [FOLDER], by default build/api.
"""

import gc
import importlib
import inspect
import pkgutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from sphinx.cmd.build import build_main

ROOT = Path(__file__).parents[1]
# Packages are found by themselves. These modules are public too, though their package does not export them.
MODULES = ("mmfoundation.ops.kit", "mmfoundation.ops.layers.merge_cells")
SETTINGS = dict(
    extensions=["sphinx.ext.autodoc", "sphinx.ext.napoleon"],
    default_role="code",
    add_module_names=False,
    autoclass_content="both",
    autodoc_inherit_docstrings=False,
    autodoc_member_order="bysource",
    autodoc_use_type_comments=False,
    smartquotes=False,
    maximum_signature_line_length=90,
    napoleon_use_ivar=True,
    python_use_unqualified_type_names=True,
    toc_object_entries=False,
    html_copy_source=False,
    html_show_copyright=False,
)


def public_parts(package: ModuleType) -> Iterator[ModuleType]:
    """The packages below this one that have no leading underscore, each before those that it holds."""
    for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}."):
        if (found.ispkg and "._" not in found.name) or found.name in MODULES:
            part = importlib.import_module(found.name)
            yield part
            yield from public_parts(part)


def page(part: ModuleType) -> str:
    """What `part` exports. A name that is described on another page is only listed."""
    names = sorted(part.__all__, key=str.lower)
    own = [name for name in names if is_home(part, name)]
    lines = [part.__name__, "=" * len(part.__name__), "", f".. automodule:: {part.__name__}", ""]
    if others := [f"`{name}`" for name in names if name not in own]:
        lines += [f"Also exported here: {', '.join(others)}.", ""]
    return "\n".join(lines + [entry(part, name) for name in own])


def is_home(part: ModuleType, name: str) -> bool:
    """Whether no package around `part` exports this too, and no package beside it is where it comes from."""
    value, path = getattr(part, name), part.__name__.split(".")
    around = [sys.modules[".".join(path[:depth])] for depth in range(2, len(path))]
    if inspect.isclass(value) or inspect.isroutine(value):
        origin = value.__module__.split(".")
        if origin[0] == path[0] and origin[1] != path[1]:
            around.append(sys.modules[".".join(origin[:2])])
    is_elsewhere = any(name in each.__all__ and getattr(each, name) is value for each in around)
    return not (is_elsewhere or inspect.ismodule(value))


def entry(module: ModuleType, name: str) -> str:
    value = getattr(module, name)
    if inspect.isclass(value):
        return f".. autoclass:: {name}\n   :members:\n   :undoc-members:\n   :show-inheritance:\n"
    if inspect.isbuiltin(value):  # Its docstring links to pages of another library.
        return f".. py:function:: {name}\n\n   The same as `{value.__module__}.{value.__name__}`.\n"
    return f".. autofunction:: {name}\n" if inspect.isroutine(value) else f".. py:data:: {name}\n"


def build(name: str, folder: Path) -> int:
    """Write a page for each public package of `name`, and return Sphinx's exit status."""
    pages = {part.__name__: page(part) for part in public_parts(importlib.import_module(name))}
    contents = "".join(f"   {title}\n" for title in pages)
    pages["index"] = f"API reference\n=============\n\n.. toctree::\n   :maxdepth: 1\n\n{contents}"
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch)
        for title, text in pages.items():
            (source / f"{title}.rst").write_text(text, encoding="utf-8")
        settings = dict(SETTINGS, project=name)
        (source / "conf.py").write_text(f"globals().update({settings!r})\n", encoding="utf-8")
        options = ["--quiet", "--fail-on-warning", "--doctree-dir", str(source / "cache")]
        return build_main([*options, str(source), str(folder)])


if __name__ == "__main__":
    gc.disable()  # Sphinx keeps nearly all that it makes, so collecting only takes time.
    sys.exit(build("mmfoundation", Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build/api"))
