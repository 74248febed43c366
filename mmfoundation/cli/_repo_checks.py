"""The part of `mmfoundation doctor` that looks at repos."""

from collections.abc import Iterator
from pathlib import Path

from _mmfoundation_startup import checkouts
from mmfoundation.compat import repairs
from mmfoundation.compat.checkout import Checkout
from mmfoundation.compat.diagnosis import (
    Failure,
    mismatched_boxes,
    read_for_problems,
    trial_of_packages,
    trials_of,
)
from mmfoundation.compat.repairs.reach import owners_of

__all__ = ["check_checkout", "check_installed", "repo_folders"]


def repo_folders() -> list[Path]:
    """The listed checkouts, and the installed packages with a record that lie outside them."""
    known = [folder for folder in repairs.installed_folders() if not checkouts.checkout_of(str(folder))]
    listed = sorted(map(Path, checkouts.listed()))
    return [*known, *(folder for folder in listed if not any(outer in listed for outer in folder.parents))]


def check_installed() -> Iterator[str]:
    """Whether each of those imports."""
    folders = repo_folders()
    packages = [folder for folder in folders if folder.is_file() or (folder / "__init__.py").exists()]
    trials = [trial_of_packages(packages)] if packages else []
    for checkout in (Checkout(folder) for folder in folders if folder not in packages):
        yield from mismatched_boxes(checkout)
        trials += trials_of(checkout)
    for trial in trials:
        print(f"Trying to import {trial.name}", flush=True)
        yield from _described([failure for failure in trial.run() if failure.target not in trial.extras])


def check_checkout(folder: Path, config: Path | None) -> Iterator[str]:
    """All that stands in the way of a checkout. What only its demos and tools lack is printed as a note."""
    print(f"\nReading {folder}", flush=True)
    checkout = Checkout(folder)
    if not checkout.files:
        raise ValueError(f"{folder} holds no Python code")
    if not checkouts.checkout_of(str(checkout.folder)) and repairs.is_enabled():
        print("  It has not been given to `mmfoundation install`, and is tried as if it had.")
        repaired = (checkout.folder / file.path for file in repairs.repaired_files(checkout.folder))
        if unreached := [file for file in repaired if checkout.is_needed(file) and not owners_of(file)]:
            yield (
                f"The repairs do not reach {unreached[0]} and its like, since this folder has not been "
                f"installed. To mend it: mmfoundation install '{checkout.folder}'"
            )
    yield from mismatched_boxes(checkout)
    findings = read_for_problems(checkout)
    for finding in findings:
        if finding.blocks:
            yield finding.text
        else:
            print(f"  Not needed to train: {finding.text}")

    left_out = [finding.name for finding in findings if finding.blocks]
    trials = list(trials_of(checkout))
    nearest = next(
        (trial for trial in trials[::-1] if config and config.is_relative_to(trial.folder or "")), trials[0]
    )
    for trial in [nearest] if config else trials:
        print(f"Trying to import {trial.name}" + f", and to build {config}" * bool(config), flush=True)
        extras = () if config else trial.extras  # They may register a name that the config's own imports do.
        trial = trial._replace(
            checkouts=checkout.entries(False), left_out=left_out, config=config, extras=extras
        )
        failures = [failure for failure in trial.run() if failure.target not in trial.extras]
        yield from _described(failures, checkout.generation)


def _described(failures: list[Failure], generation: int | None = None) -> Iterator[str]:
    """Each cause once, under the first thing that it stops."""
    first = {failure.error: failure for failure in reversed(failures)}
    return (failure.describe(generation) for failure in reversed(first.values()))
