"""The interface between the sweep and a repo, and helpers for changing configs."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mmfoundation.checkpoint import CheckpointLoader


class Repo(ABC):
    """An installed repo, with its configs in `<package>/.mim/configs`."""

    checkpoint_loaders: tuple[Any, ...] = (CheckpointLoader,)

    def __init__(self, name: str) -> None:
        package = import_module(name)
        self.name, self.version = name, package.__version__
        self.root = Path(package.__path__[0], ".mim")

    def configs(self) -> list[str]:
        """The paths below `configs/`, less the fragments that others inherit from."""
        folder = self.root / "configs"
        files = (file.relative_to(folder) for file in folder.rglob("*.py"))
        return [file.as_posix() for file in files if "_base_" not in file.parts]

    @abstractmethod
    def load(self, config: str) -> Any:
        """Read a config, without its published weights."""

    @abstractmethod
    def build(self, cfg: Any) -> nn.Module:
        """Build a config's model."""

    def family(self, config: str, cfg: Any) -> str | None:
        """The smallest model of each family goes to `step`. None is for a repo that takes no steps."""
        return None

    def step(self, cfg: Any, folder: Path) -> None:
        """Train for a step and infer, on data that it writes to `folder`. Raises if anything is amiss."""
        raise NotImplementedError


def dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every dict in a config, the outer first. The caller may change each as it comes."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from dicts_in(item)


def drop_weights(model: dict[str, Any]) -> None:
    """Take out of a model's config all that would download weights."""
    for part in dicts_in(model):
        for key in {"pretrained", "teacher_ckpt", "teacher_pretrained"}.intersection(part):
            part[key] = False if isinstance(part[key], bool) else None
        if any("checkpoint" in init for init in dicts_in(part.get("init_cfg"))):
            part["init_cfg"] = None
        if "://" in str(part.get("checkpoint")):
            part["checkpoint"] = None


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


def without_packages(pipeline: list[dict[str, Any]], left_out: Collection[str]) -> list[dict[str, Any]]:
    """An mmdet pipeline that needs neither the transforms `left_out` nor panopticapi, which PyPI lacks."""
    for transform in dicts_in(pipeline):
        if transform.get("type") == "LoadPanopticAnnotations":
            transform.update(type="LoadAnnotations", with_mask=True, with_seg=True)
    return [transform for transform in pipeline if transform["type"] not in left_out]


def shrink(config: Any, keys: set[str]) -> None:
    """Give the sizes under these keys, at any depth, their `smaller_size`."""
    for part in dicts_in(config):
        for key in keys.intersection(part):
            part[key] = smaller_size(part[key])


def smaller_size(size: Any) -> Any:
    """A multiple of 128, which every pyramid takes. SSD's layers fit no size but its own."""
    if isinstance(size, list | tuple):
        return type(size)(map(smaller_size, size))
    if size == 511:  # An hourglass would come down to one pixel, and its batch norms blow the gradients up.
        return 255
    return 128 * max(1, round(size / 640)) if isinstance(size, int) and size > 320 else size
