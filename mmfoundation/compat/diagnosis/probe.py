"""The process of a `Trial`. It reads that as JSON, and writes the failures to the file that it is given."""

import ast
import importlib.metadata
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from _mmfoundation_startup import checkouts
from mmfoundation.compat import repairs
from mmfoundation.compat.diagnosis import dummies
from mmfoundation.compat.diagnosis.trial import Failure, Trial
from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.loading import text_of
from mmfoundation.compat.repairs.reach import repairs_for

__all__: list[str] = []


def _failures(trial: Trial) -> Iterator[Failure]:
    repairs.install()
    if sys.path[0] == os.getcwd():  # `python -m` has put it there, which `python tools/train.py` would not.
        del sys.path[0]
    checkouts.use(trial.checkouts or {}, os.curdir)
    dummies.supply(trial.left_out)
    steps: dict[str, Callable[[], object]] = {
        **{os.path.relpath(script): partial(_run_imports, Path(script)) for script in trial.scripts},
        **{name: partial(import_module, name) for name in (*trial.modules, *trial.extras)},
    }
    for target, step in steps.items():
        yield from _attempt(target, step)
    if trial.config:
        from mmfoundation.compat.diagnosis.config import checks_of

        checks: list[Callable[[], object]] = []
        yield from _attempt(str(trial.config), lambda: checks.extend(checks_of(str(trial.config))))
        for check in checks:
            yield from _attempt(str(trial.config), check)


def _run_imports(script: Path) -> None:
    """Run a script's imports, and what it does to `sys.path` for them. The rest might start a training."""
    repaired = apply_repairs(
        text_of(script.read_bytes()), repairs_for(script) if repairs.is_enabled() else []
    )
    module = repaired.after.tree.module
    module.body = [statement for statement in module.body if _prepares_imports(statement)]
    sys.path.insert(0, str(script.parent))
    exec(repaired.compile(str(script)), {"__name__": script.stem, "__file__": str(script)})


def _prepares_imports(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr | ast.Assign):
        return any(word in ast.unparse(statement) for word in ("sys.path", "__file__"))
    if isinstance(statement, ast.Try | ast.With):
        return all(map(_prepares_imports, statement.body))
    return isinstance(statement, ast.Import | ast.ImportFrom)


def _attempt(target: str, step: Callable[[], object]) -> Iterator[Failure]:
    try:
        step()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)[::-1]
        theirs = [frame for frame in frames if not _is_machinery(frame.filename)]
        text = " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        place = f"{theirs[0].filename}:{theirs[0].lineno}" if theirs else ""
        yield Failure(target, text, place, _missing_package(error), [*_distributions_of(theirs)])


def _is_machinery(file: str) -> bool:
    """Whether a file is Python's or ours."""
    is_python = file.startswith(("<", os.path.dirname(os.__file__))) and "-packages" not in file
    return (
        is_python or Path(file).is_relative_to(Path(__file__).parents[2]) or "_mmfoundation_startup" in file
    )


def _missing_package(error: BaseException | None) -> str | None:
    while error:  # Repos often raise an error of their own in its place.
        if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
            return error.name
        error = error.__cause__ or error.__context__
    return None


def _distributions_of(frames: list[traceback.FrameSummary]) -> Iterator[str]:
    for frame in frames:
        package = Path(frame.filename.partition("-packages" + os.sep)[2] or "-").parts[0]
        yield from _distributions().get(package.removesuffix(".py"), ())


@cache
def _distributions() -> Any:
    return importlib.metadata.packages_distributions()


if __name__ == "__main__":
    destination = Path(sys.argv.pop())
    destination.write_text(json.dumps(list(_failures(Trial(**json.load(sys.stdin))))))
