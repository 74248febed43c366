"""The whole repair table, and looking things up in it."""

from pathlib import Path

from mmfoundation.compat.repairs import mmcv1, mmcv2
from mmfoundation.compat.repairs.repair import Repair

__all__ = ["PACKAGES", "REPAIRS", "SCRIPTS", "module_name", "repair_source"]

REPAIRS: list[Repair] = [*mmcv1.REPAIRS, *mmcv2.REPAIRS]

#: The folder that a repo keeps its scripts in.
SCRIPTS = "tools"

#: The top-level packages that have repairs.
PACKAGES = frozenset(name.split(".")[0] for repair in REPAIRS for name in repair.modules.split()) - {SCRIPTS}


def repair_source(module: str, source: str, keep_lines: bool = True) -> tuple[str, list[Repair]]:
    """The source of `module` after its repairs, and those that changed it."""
    applied = []
    for repair in REPAIRS:
        if repair.covers(module) and (repaired := repair.apply(source, keep_lines)) != source:
            source = repaired
            applied.append(repair)
    return source, applied


def module_name(file: Path) -> str | None:
    """The name that the table knows a source file by, or None if it is in none of the table's folders."""
    file = file.resolve()
    for folder in file.parents:
        if folder.name in (*PACKAGES, SCRIPTS) and not (folder.parent / "__init__.py").exists():
            return ".".join(file.relative_to(folder.parent).with_suffix("").parts).removesuffix(".__init__")
    return None
