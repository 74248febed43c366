"""A package imports only from the rows above its own."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "mmfoundation"
ROWS = [
    "version",
    "utils extension",
    "fileio registry",
    "config image regression",
    "video",
    "visualization",
    "parallel",
    "checkpoint engine",
    "cnn",
    "ops",
    "transforms profiling testing fast",
    "runner bench",
    "compat",
    "cli",
]
ROW_OF = {name: row for row, names in enumerate(ROWS) for name in names.split()}
PARTS = sorted(init.parent.name for init in PACKAGE.glob("*/__init__.py"))


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = file.relative_to(PACKAGE.parent).parts[: -node.level] if node.level else ()
            names = [".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("mmfoundation."))


@pytest.mark.parametrize("part", PARTS)
def test_imports_point_upward(part):
    for file in (PACKAGE / part).rglob("*.py"):
        for other in set(imported_parts(file)) - {part}:
            assert ROW_OF[other] < ROW_OF[part], f"{file} imports {other}"


def test_the_upper_rows_load_no_torch():
    modules = ", ".join(f"mmfoundation.{part}" for part in PARTS if ROW_OF[part] < ROW_OF["parallel"])
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"], check=True
    )


def test_every_module_declares_its_public_names():
    sources = {file: file.read_text(encoding="utf-8") for file in PACKAGE.rglob("*.py")}
    assert {file.name for file, text in sources.items() if "__all__" not in text} == {
        "__main__.py",
        "mmcv.py",
    }


def test_the_runners_modules_import_each_other_in_no_circle():
    def name_of(file):
        return ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")

    files = {name_of(file): file for file in (PACKAGE / "runner").rglob("*.py")}
    needs = {name: set() for name in files}
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                paths = (f"{node.module}.{alias.name}" for alias in node.names)
                needs[name] |= {path if path in files else node.module for path in paths}
    assert len([*graphlib.TopologicalSorter(needs).static_order()]) >= len(files)
