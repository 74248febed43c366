"""Search for each convolution's dilation while training, as RF-Next does."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mmfoundation.checkpoint.state_dict import unwrap
from mmfoundation.cnn.rf_search import Conv2dRFSearchOp, searched_axes, set_dilation
from mmfoundation.fileio import dump, load
from mmfoundation.parallel import get_dist_info
from mmfoundation.runner.hooks.hook import HOOKS, Hook
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import StrPath, to_2tuple

__all__ = ["RFSearchHook"]

_MODES = ("search", "fixed_single_branch", "fixed_multi_branch")
_ROOT = "module"  # Structure files name the layers as they are inside a data-parallel wrapper.


@HOOKS.register_module()
class RFSearchHook(Hook):
    """Moves the dilations of a model that `init_model` has prepared, and writes them to the work folder.

    Args:
        mode: "search", or, to use the dilations of `rfstructure_file` without moving them,
            "fixed_single_branch" for plain convolutions and "fixed_multi_branch" for mixed ones.
        config: Under `search`, the settings of `Conv2dRFSearchOp` and these. Steps count from `step`, and
            every `search_interval`-th one below `max_step` moves the dilations. Layers whose name holds any
            of `skip_layer` are left alone.
        rfstructure_file: A `local_search_config_step*.json` from an earlier search.
        by_epoch: Whether a step is an epoch or an iteration.
        verbose: Log each change.
    """

    def __init__(
        self,
        mode: str = "search",
        config: Mapping[str, Any] | None = None,
        rfstructure_file: StrPath | None = None,
        by_epoch: bool = True,
        verbose: bool = True,
    ) -> None:
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {_MODES}, got {mode!r}")
        if not config or "search" not in config:
            raise ValueError(f"config must hold the settings under 'search', got {config!r}")
        self.mode, self.by_epoch, self.verbose = mode, by_epoch, verbose
        structure = load(rfstructure_file)["structure"] if rfstructure_file else {}
        self.config = {"search": dict(config["search"]), "structure": structure}
        self._seen = 0

    def init_model(self, model: nn.Module) -> None:
        """Set and wrap the model's convolutions. Call it before building the optimizer."""
        structure = self.config["structure"]
        for name, conv in list(self._convolutions(model)):
            if structure or self.mode != "search":
                if name not in structure:
                    raise KeyError(f"rfstructure_file gives no dilation for {name}")
                set_dilation(conv, to_2tuple(structure[name]))
            if self.mode != "fixed_single_branch":
                wrapped = Conv2dRFSearchOp(conv, self.config["search"], self.verbose)
                model.set_submodule(name.removeprefix(f"{_ROOT}."), wrapped)

    def before_run(self, runner: RunnerLike) -> None:
        self._seen = self._finished(runner)

    def after_train_epoch(self, runner: RunnerLike) -> None:
        if self.by_epoch:
            self._advance(runner)

    def after_train_iter(self, runner: RunnerLike) -> None:
        if not self.by_epoch:
            self._advance(runner)

    def step(self, model: nn.Module, work_dir: StrPath | None) -> None:
        """Count a step, and if it is due, move each dilation to where its weights point."""
        search = self.config["search"]
        search["step"] += 1
        if search["step"] % search["search_interval"] or search["step"] >= search["max_step"]:
            return
        for name, layer in _searching(model).items():
            layer.estimate_rates()
            layer.expand_rates()
            self.config["structure"][name] = layer.op_layer.dilation
        if work_dir is not None and get_dist_info()[0] == 0:
            dump(self.config, Path(work_dir, f"local_search_config_step{search['step']}.json"))

    def state_dict(self, runner: RunnerLike) -> dict[str, Any]:
        dilations = {name: layer.op_layer.dilation for name, layer in _searching(runner.model).items()}
        return {"step": self.config["search"]["step"], "seen": self._seen, "dilations": dilations}

    @torch.no_grad()
    def load_state_dict(self, runner: RunnerLike, state: dict[str, Any]) -> None:
        self.config["search"]["step"], self._seen = state["step"], state["seen"]
        for name, layer in _searching(runner.model).items():
            weights = layer.branch_weights.clone()
            set_dilation(layer.op_layer, state["dilations"][name])
            layer.expand_rates()
            layer.branch_weights.copy_(weights)
        if self._seen < self._finished(runner):  # It was saved by a hook that comes before this one.
            self._advance(runner)

    def _finished(self, runner: RunnerLike) -> int:
        return runner.epoch if self.by_epoch else runner.iter

    def _advance(self, runner: RunnerLike) -> None:
        self._seen += 1
        if self.mode == "search":
            self.step(runner.model, runner.work_dir)

    def _convolutions(self, model: nn.Module) -> Iterator[tuple[str, nn.Conv2d]]:
        skipped = [*(self.config["search"].get("skip_layer") or ()), ".op_layer"]
        for name, layer in model.named_modules(prefix=_ROOT):
            if (
                isinstance(layer, nn.Conv2d)
                and any(searched_axes(layer))
                and not any(part in name for part in skipped)
            ):
                yield name, layer


def _searching(model: nn.Module) -> dict[str, Conv2dRFSearchOp]:
    layers = unwrap(model).named_modules(prefix=_ROOT)
    return {name: layer for name, layer in layers if isinstance(layer, Conv2dRFSearchOp)}
