"""Build the model of every config that a downstream repo ships, and train and run one of each family.

    build/mmcv1/bin/python tools/sweep.py mmdet [PATTERN...]

Outcomes are kept in build/sweep/, so a second run only tries what failed or was not reached.
"""

import argparse
import contextlib
import fnmatch
import json
import logging
import os
import sys
import tempfile
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from sweeps import Repo, find_repo
from tqdm import tqdm

Outcome = dict[str, Any]


class Journal:
    """The latest outcome of one stage for each config, in a file that only grows."""

    def __init__(self, path: Path, afresh: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path = path
        self.outcomes: dict[str, Outcome] = {}
        if path.exists() and not afresh:
            for line in path.read_text(encoding="utf-8").splitlines():
                with contextlib.suppress(ValueError):  # a line that a kill cut short
                    self.outcomes |= json.loads(line)

    def attempt(self, configs: Sequence[str], task: Callable[[str], Outcome]) -> dict[str, Outcome]:
        """Give `task` each config that has not yet passed, and return the outcomes of all."""
        pending = [name for name in configs if "error" in self.outcomes.get(name, {"error": ""})]
        for name in tqdm(
            pending, desc=self._path.stem, unit="config", mininterval=1 if sys.stderr.isatty() else 30
        ):
            try:
                with _quietly():
                    outcome = task(name)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
                outcome = {"error": cause, "traceback": traceback.format_exc()}
            self.outcomes[name] = outcome
            with self._path.open("a", encoding="utf-8") as file:
                print(json.dumps({name: outcome}), file=file)
        return {name: self.outcomes[name] for name in configs}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
        yield


def _builder(repo: Repo) -> Callable[[str], Outcome]:
    sizes: dict[str, int] = {}
    # Random numbers would take most of the time. The steps do initialise their models.
    fills: dict[str, Any] = {
        name: lambda tensor, *_, **__: tensor
        for name in dir(torch.nn.init)
        if name[-2:-1].isalpha() and name.endswith("_")
    }

    def build(name: str) -> Outcome:
        cfg = repo.load(name)
        model, family = repr(cfg.model), repo.family(name, cfg)  # building may change the config
        if model not in sizes:
            with mock.patch.multiple(torch.nn.init, **fills):
                sizes[model] = sum(parameter.numel() for parameter in repo.build(cfg).parameters())
        return {"parameters": sizes[model], "family": family}

    return build


def _stepper(repo: Repo) -> Callable[[str], Outcome]:
    def step(name: str) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            repo.step(repo.load(name), Path(folder))
        return {}

    return step


def _smallest_of_each_family(built: dict[str, Outcome]) -> list[str]:
    largest_first = sorted(built, key=lambda name: (built[name].get("parameters", 0), name), reverse=True)
    return sorted(
        {built[name]["family"]: name for name in largest_first if built[name].get("family")}.values()
    )


def _report(what: str, outcomes: dict[str, Outcome]) -> int:
    failures = defaultdict(list)
    for name, outcome in outcomes.items():
        if "error" in outcome:
            failures[outcome["error"]].append(name)
    failed = sum(map(len, failures.values()))
    print(f"{len(outcomes) - failed} of {len(outcomes)} {what}")
    for cause, names in failures.items():
        print(f"  {cause}", *names, sep="\n    ")
    return failed


def sweep(repo: Repo, configs: Sequence[str], results: Path, steps: bool = True, afresh: bool = False) -> int:
    """Print how the configs fare, and return the number of failures."""
    stem = results / f"{repo.name}-{repo.version}"
    built = Journal(Path(f"{stem}-build.jsonl"), afresh).attempt(configs, _builder(repo))
    failed = _report("configs load and build", built)
    if steps and (chosen := _smallest_of_each_family(built)):
        stepped = Journal(Path(f"{stem}-step.jsonl"), afresh).attempt(chosen, _stepper(repo))
        failed += _report("families train and infer", stepped)
    if failed:
        print(f"Tracebacks are in {stem}-*.jsonl")
    return failed


def _refuse_download(url: str, map_location: object = None) -> None:
    raise ConnectionError(f"the sweep fetches no checkpoint, but this config asks for {url}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo", help="an installed package, such as mmdet")
    parser.add_argument("patterns", nargs="*", default=["*"], help="paths below configs/, such as 'yolo*'")
    parser.add_argument("--no-steps", action="store_true", help="only build")
    parser.add_argument("--afresh", action="store_true", help="also try what passed before")
    parser.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "build/sweep")
    options = parser.parse_args()

    try:
        repo = find_repo(options.repo)
    except LookupError as error:
        parser.error(str(error))
    for loader in repo.checkpoint_loaders:
        loader.register_scheme(["http://", "https://"], _refuse_download, force=True)
    torch.set_flush_denormal(True)  # untrained networks are full of them, and they are slow
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    configs = sorted(
        {name for pattern in options.patterns for name in fnmatch.filter(repo.configs(), pattern)}
    )
    if not configs:
        parser.error(f"no config of {repo.name} matches {' or '.join(options.patterns)}")

    results = options.results.resolve()
    os.chdir(repo.root)  # some configs name files by their path from there
    return 1 if sweep(repo, configs, results, not options.no_steps, options.afresh) else 0


if __name__ == "__main__":
    sys.exit(main())
