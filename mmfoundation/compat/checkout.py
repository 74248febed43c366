"""The layout of a repo's folder, as far as it can be told without running anything."""

import ast
import contextlib
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mmfoundation.compat import repos
from mmfoundation.compat.repairs.files import code_files
from mmfoundation.compat.repairs.loading import text_of
from mmfoundation.compat.repairs.names import FUNCTIONS, Tree

__all__ = ["NOT_CODE", "Checkout", "Use"]

#: Folders that hold nothing that a training run imports.
NOT_CODE = frozenset(
    {"configs", "demo", "demos", "doc", "docs", "examples", "scripts", "test", "tests", "tools"}
)
_DEEPEST_SCRIPT = 4
_MOST_FILES = 20_000


class Use(NamedTuple):
    """A place that imports something, or reads a name from mmcv.

    Attributes:
        name: Dotted, as in "mmcv.ops.nms". A relative import keeps its leading dots.
        is_eager: Whether it runs when the file is imported.
        is_optional: Whether the code allows for its failure, with `try` or by asking first.
    """

    name: str
    file: Path
    line: int
    is_eager: bool
    is_optional: bool

    @property
    def package(self) -> str:
        return self.name.partition(".")[0]


class Checkout:
    """A repo's folder. One such as ViT-Adapter holds several projects, each with a `train.py` of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.files: list[Path] = []
        for file in code_files(self.folder):
            self.files.append(file)
            if len(self.files) > _MOST_FILES:
                raise ValueError(
                    f"{folder} has over {_MOST_FILES:,} Python files; name the folder of one repo"
                )

    @cached_property
    def scripts(self) -> list[Path]:
        """Each `train.py`, and the `test.py` beside it."""
        trains = [file for file in self.files if file.name == "train.py" and self._is_script(file)]
        return [file for train in trains for file in (train, train.with_name("test.py")) if file.is_file()]

    @cached_property
    def projects(self) -> dict[Path, list[Path]]:
        """The folders from which the scripts are run, with those scripts."""
        projects: dict[Path, list[Path]] = {}
        for script in self.scripts:
            is_in_tools = script.parent.name in NOT_CODE and script.parent != self.folder
            projects.setdefault(script.parents[is_in_tools], []).append(script)
        return projects or {self.folder: []}

    def packages(self, project: Path) -> list[Path]:
        """The packages that a project's scripts can import."""
        return [
            init.parent for init in sorted(project.glob("*/__init__.py")) if init.parent.name not in NOT_CODE
        ]

    @cached_property
    def releases(self) -> list[repos.Release]:
        """The known repos that it has a copy of."""
        folders = [folder for project in {self.folder, *self.projects} for folder in self.packages(project)]
        return [
            release for release in map(repos.release_at, folders) if release and release.repo.distribution
        ]

    @cached_property
    def generation(self) -> int:
        """Of mmcv."""
        if stated := [release.repo.generation for release in self.releases if release.repo.generation]:
            return stated[0]
        first = sum(use.name.startswith(("mmcv.runner", "mmcv.parallel", "mmcv.Config")) for use in self.uses)
        return 2 if sum(use.package == "mmengine" for use in self.uses) > first else 1

    @cached_property
    def uses(self) -> list[Use]:
        found: list[Use] = []
        for file in self.files:
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # Importing it will say so.
                found += _uses_in(Tree(text_of(file.read_bytes())), file)
        return found

    def is_needed(self, file: Path) -> bool:
        """Whether a training run may import a file, which it would not a demo or a test."""
        folders = file.relative_to(self.folder).parts[:-1]
        return file in self.scripts or (
            NOT_CODE.isdisjoint(folders) and (file.with_name("__init__.py").exists() or not self.scripts)
        )

    @cached_property
    def instructions(self) -> dict[Path, str]:
        """The texts in which its authors say how to install it."""
        names = re.compile(
            r"(readme|install\w*|get\w*started|environment)(\.(md|rst|txt|ya?ml))?", re.IGNORECASE
        )
        folders = [
            project / part for project in {self.folder, *self.projects} for part in ("", "docs", "docs/en")
        ]
        files = sorted(file for folder in folders if folder.is_dir() for file in folder.iterdir())
        return {
            file: file.read_text(encoding="utf-8-sig", errors="replace")
            for file in files
            if names.fullmatch(file.name) and file.is_file()
        }

    @cached_property
    def links(self) -> list[Path]:
        """The code that its instructions have the user link in, as by `ln -s ../detection/ops ./`."""
        targets = {
            Path(os.path.normpath(file.parent / target))
            for file, text in self.instructions.items()
            for target in re.findall(r"^\W*ln -s (\.\./[\w./-]+) \./?\s*$", text, re.MULTILINE)
        }
        return sorted(target for target in targets if target.is_dir() and any(code_files(target)))

    def entries(self, importable: bool, comes_first: bool = True) -> dict[str, dict]:
        """What `_mmfoundation_startup.checkouts` lists for it."""
        shared = [self.folder] * comes_first + [link.parent for link in self.links]
        paths = {self.folder: shared} | {
            each: [each, *shared] for each in self.projects if each != self.folder
        }
        paths |= {link: [] for link in self.links if not link.is_relative_to(self.folder)}
        return {
            str(root): {
                "paths": [*map(str, dict.fromkeys(folders))],
                "importable": importable and root == self.folder,
            }
            for root, folders in paths.items()
        }

    def _is_script(self, file: Path) -> bool:
        folders = file.relative_to(self.folder).parts[:-1]
        is_module = file.with_name("__init__.py").exists() and folders and folders[-1] not in NOT_CODE
        is_aside = not (NOT_CODE - {"tools", "scripts"} | {".mim", "third_party"}).isdisjoint(folders)
        return len(folders) < _DEEPEST_SCRIPT and not is_module and not is_aside


def _uses_in(tree: Tree, file: Path) -> Iterator[Use]:
    places: list[tuple[ast.stmt | ast.expr, str]] = [
        (node, alias.name) for node in tree.nodes(ast.Import) for alias in node.names
    ]
    for node in tree.nodes(ast.ImportFrom):
        module = "." * node.level + (f"{node.module}." if node.module else "")
        places += [(node, module + alias.name) for alias in node.names]
    for attribute in tree.nodes(ast.Attribute):
        is_whole = isinstance(attribute.ctx, ast.Load) and not isinstance(
            tree.parents[attribute], ast.Attribute
        )
        if is_whole and (name := tree.resolve(attribute) or "").startswith("mmcv."):
            places.append((attribute, name))
    for place, name in places:
        outers = list(tree.ancestors(place))
        is_eager = not any(isinstance(outer, FUNCTIONS) for outer in outers)
        is_optional = any(_guards(outer, place) for outer in outers)
        yield Use(name.removesuffix(".*"), file, place.lineno, is_eager, is_optional)


def _guards(outer: ast.AST, place: ast.AST) -> bool:
    if isinstance(outer, ast.If | ast.IfExp):
        return isinstance(place, ast.stmt) or bool(
            re.search("hasattr|version", ast.unparse(outer.test), re.IGNORECASE)
        )
    return isinstance(outer, ast.Try) and bool(outer.handlers)
