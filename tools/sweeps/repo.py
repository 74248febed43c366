"""The interface between the sweep and a repo."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from torch import nn

from mmfoundation.compat.models import drop_weights
from mmfoundation.compat.repos import Release


class Example(NamedTuple):
    """A config that goes through the repo's own scripts, and a score that test.py must print.

    `test_options` come before the checkpoint. `draws` says whether test.py can draw with this config.
    """

    config: str
    score: str
    test_options: tuple[str, ...] = ()
    draws: bool = True


class Repo(ABC):
    """An installed repo, with its configs and scripts in `<package>/.mim`."""

    examples: ClassVar[tuple[Example, ...]] = ()
    config_type: ClassVar[Any]

    def __init__(self, release: Release) -> None:
        self.release, self.name, self.root = release, release.folder.name, release.folder / ".mim"

    def configs(self) -> list[str]:
        """The paths below `configs/`, less the fragments that are no whole configs."""
        folder, fragments = self.root / "configs", ("*_base_/*", *self.release.repo.fragments)
        names = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*.py"))
        return [name for name in names if not any(fnmatchcase(name, pattern) for pattern in fragments)]

    def load(self, config: str) -> Any:
        """Read a config, without its published weights."""
        cfg = self.config_type.fromfile(self.root / "configs" / config)
        if teacher := cfg.model.get("teacher_config"):  # The model would read it by itself.
            cfg.model.teacher_config = dict(model=self.load(teacher.removeprefix("configs/")).model)
        cfg.load_from = None
        drop_weights(cfg.model)
        return cfg

    @abstractmethod
    def build(self, cfg: Any) -> nn.Module:
        """Build a config's model."""

    def family(self, config: str, cfg: Any) -> str:
        """The smallest model of each family takes a step."""
        return config.split("/")[0]

    def obstacle(self, config: str, cfg: Any) -> str | None:
        """Why a config cannot take a step on drawn data. Another one then stands for its family and heads."""
        return None

    @abstractmethod
    def prepare(self, cfg: Any, folder: Path) -> None:
        """Draw data in `folder`, and change the config to take one small batch of it."""

    @abstractmethod
    def step(self, cfg: Any, folder: Path) -> None:
        """Prepare, train for a step and infer, on the GPU if there is one. Raises if anything is amiss."""

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        """For a repo with examples: infer through its API on the data beside `config`, and draw that."""
        raise NotImplementedError


def fill_raw_weights(model: nn.Module) -> nn.Module:
    """mmdet's TridentNet leaves these as raw memory, for published weights to fill."""
    for layer in model.modules():
        if type(layer).__name__ == "TridentConv":
            nn.init.kaiming_uniform_(layer.get_parameter("weight"))
    return model


@contextlib.contextmanager
def training(model: nn.Module) -> Iterator[None]:
    """Raise unless the block changes some of the model's weights, and leaves them all finite."""
    before = [parameter.detach().clone() for parameter in model.parameters()]
    yield
    if not all(parameter.isfinite().all() for parameter in model.parameters()):
        raise ArithmeticError("the step left weights that are not finite")
    if all(map(torch.equal, before, model.parameters())):
        raise ArithmeticError("the step changed no weight")
