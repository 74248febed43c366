"""Build the model of every config that a downstream repo ships, and train and run one of each kind.

    build/mmcv1/bin/python tools/sweep.py mmdet [PATTERN...]

The stages are:
    step      a step and an inference for each family and head
    pretend   the same, with CPU tensors that pose as CUDA ones
    scripts   the repo's examples, through its train.py, test.py and API

Outcomes are kept in build/sweep/, so a second run only tries what failed or was not reached.
"""

import argparse
import contextlib
import fnmatch
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import torch
from sweeps import Repo, choice, find_release, find_repo
from sweeps.journal import Journal, Outcome
from sweeps.pretence import Pretence, pretend_cuda
from sweeps.scripts import run_example

_STAGES = "step", "pretend", "scripts"


class Sweep:
    """Each stage prints how the configs fare. `failures` counts those that did not pass."""

    def __init__(self, repo: Repo, results: Path) -> None:
        self.repo, self.failures = repo, 0
        self.stem = results / f"{repo.release.repo.distribution}-{repo.release.version}"

    def forget(self) -> None:
        for stage in "build", *_STAGES:
            Path(f"{self.stem}-{stage}.jsonl").unlink(missing_ok=True)

    def build(self, configs: Sequence[str]) -> dict[str, Outcome]:
        return self._stage("build", "configs load and build", configs, _builder(self.repo))

    def step(self, built: dict[str, Outcome], pretence: Pretence | None = None) -> None:
        def step(config: str) -> Outcome:
            checked = pretence.checked() if pretence else contextlib.nullcontext()
            with tempfile.TemporaryDirectory() as folder, checked:
                self.repo.step(self.repo.load(config), Path(folder))
            return {}

        stage, where = ("pretend", " on a pretended GPU") if pretence else ("step", "")
        stepped = self._stage(stage, f"configs train and infer{where}", choice.choose(built), step)
        passed = {config for config, outcome in stepped.items() if "error" not in outcome}
        for kind in choice.KINDS:
            by_name = choice.configs_by_name(built, kind)
            missing = {name: configs for name, configs in by_name.items() if passed.isdisjoint(configs)}
            print(f"  {len(by_name) - len(missing)} of {len(by_name)} {kind}")
            for name, configs in missing.items():
                if stepped.keys().isdisjoint(configs):
                    print(f"    {name} was not tried: {built[configs[0]]['obstacle']}")

    def run_scripts(self, configs: Sequence[str]) -> None:
        examples = {example.config: example for example in self.repo.examples if example.config in configs}

        def run(config: str) -> Outcome:
            with tempfile.TemporaryDirectory() as folder:
                run_example(self.repo, examples[config], Path(folder))
            return {}

        if examples:
            self._stage("scripts", "examples go through the scripts and the API", [*examples], run)

    def _stage(
        self, stage: str, what: str, configs: Sequence[str], task: Callable[[str], Outcome]
    ) -> dict[str, Outcome]:
        outcomes = Journal(Path(f"{self.stem}-{stage}.jsonl")).attempt(configs, task)
        by_cause = defaultdict(list)
        for config, outcome in outcomes.items():
            if "error" in outcome:
                by_cause[outcome["error"]].append(config)
        failed = sum(map(len, by_cause.values()))
        print(f"{len(outcomes) - failed} of {len(outcomes)} {what}", flush=True)
        for cause, names in by_cause.items():
            print(f"  {cause}", *names, sep="\n    ")
        self.failures += failed
        return outcomes


def _builder(repo: Repo) -> Callable[[str], Outcome]:
    models: dict[str, Outcome] = {}
    # Random numbers would take most of the time. The steps do initialise their models. Constant fills must
    # stay, since transformers keeps the functions that it finds when it is imported.
    fills: dict[str, Any] = {
        name: lambda tensor, *_, **__: tensor
        for name in dir(torch.nn.init)
        if name.endswith(("normal_", "uniform_")) and not name.startswith("_")
    }

    def build(config: str) -> Outcome:
        cfg = repo.load(config)
        key = repr(cfg.model)  # This and what follows come first, since building may change the config.
        outcome = dict(
            families=[repo.family(config, cfg)],
            parts=choice.parts_of(cfg.model),
            obstacle=repo.obstacle(config, cfg),
        )
        if key not in models:
            with mock.patch.multiple(torch.nn.init, **fills):
                model = repo.build(cfg)
            models[key] = dict(
                parameters=sum(map(torch.numel, model.parameters())), heads=choice.heads_of(model)
            )
        return outcome | models[key]

    return build


def _refuse_connection(host: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise RuntimeError(f"the sweep downloads nothing, but this config asks {host} for a file")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repo", help="an installed package, such as mmdet")
    parser.add_argument("patterns", nargs="*", default=["*"], help="paths below configs/, such as 'yolo*'")
    parser.add_argument("--stages", nargs="*", choices=_STAGES, default=_STAGES, help="with none, only build")
    parser.add_argument("--afresh", action="store_true", help="forget the outcomes of earlier runs")
    parser.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "build/sweep")
    return parser


def _run_here(options: argparse.Namespace, pretence: Pretence | None) -> int:
    repo = find_repo(options.repo)
    configs = [
        name for name in repo.configs() if any(fnmatch.fnmatchcase(name, each) for each in options.patterns)
    ]
    if not configs:
        _parser().error(f"no config of {repo.name} matches {' or '.join(options.patterns)}")
    os.chdir(repo.root)  # some configs name files by their path from there
    sweep = Sweep(repo, options.results)
    if options.afresh:
        sweep.forget()
    built = sweep.build(configs)
    if pretence or "step" in options.stages:
        sweep.step(built, pretence)
    if "scripts" in options.stages:
        sweep.run_scripts(configs)
    if sweep.failures:
        print(f"Tracebacks are in {sweep.stem}-*.jsonl", flush=True)
    return 1 if sweep.failures else 0


def main() -> int:
    options = _parser().parse_args()
    options.results, script = options.results.resolve(), Path(__file__).resolve()
    try:
        find_release(options.repo)
    except LookupError as error:
        _parser().error(str(error))
    torch.set_flush_denormal(True)  # untrained networks are full of them, and they are slow
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    only_pretends = set(options.stages) == {"pretend"}
    with (
        mock.patch("socket.getaddrinfo", _refuse_connection),
        pretend_cuda() if only_pretends else contextlib.nullcontext() as pretence,
    ):
        status = _run_here(options, pretence)
    if "pretend" in options.stages and not only_pretends:  # The repo must be imported under the pretence.
        arguments = [options.repo, *options.patterns, f"--results={options.results}", "--stages=pretend"]
        status |= subprocess.call([sys.executable, script, *arguments])
    return status


if __name__ == "__main__":
    sys.exit(main())
