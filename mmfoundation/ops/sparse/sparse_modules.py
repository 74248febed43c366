"""Containers that mix sparse layers with ordinary ones."""

import copy
from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from mmfoundation.ops.sparse.sparse_structure import SparseConvTensor

__all__ = ["RemoveGrid", "SparseModule", "SparseSequential", "ToDense"]


class SparseModule(nn.Module):
    """A module that takes a whole `SparseConvTensor`, and not just its features."""


class SparseSequential(SparseModule):
    """Runs modules in turn. Any that is no `SparseModule` replaces the features of its input, in place.

    Args:
        *args: The modules, or one `OrderedDict` of them by name.
        **kwargs: Further modules, by name.

    Attributes:
        sparity_dict: For each sparse module, the share of sites that its last input filled.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        is_named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in [*(args[0].items() if is_named else enumerate(args)), *kwargs.items()]:
            self.add(module, str(name))
        self._sparity_dict: dict[str, float] = {}

    def __getitem__(self, index: int) -> Any:
        return list(self._modules.values())[index]

    def __len__(self) -> int:
        return len(self._modules)

    @property
    def sparity_dict(self) -> dict[str, float]:
        return self._sparity_dict

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"there is a module named {name!r} already")
        self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        module: Any
        for name, module in self._modules.items():
            if not isinstance(input, SparseConvTensor):
                input = module(input)
            elif isinstance(module, SparseModule):
                self._sparity_dict[name] = input.sparity
                input = module(input)
            elif len(input.indices):  # Batch normalisation has no statistics for an empty input.
                input.features = module(input.features)
        return input

    def fused(self) -> "SparseSequential":
        """For inference: these modules, with each `BatchNorm1d` folded into a copy of its convolution."""
        modules: list[Any] = []
        for module in self._modules.values():
            if isinstance(module, nn.BatchNorm1d) and modules and hasattr(modules[-1], "indice_key"):
                modules[-1] = _folded(modules[-1], module)
            else:
                modules.append(module)
        return SparseSequential(*modules)


@torch.no_grad()
def _folded(convolution: Any, norm: Any) -> nn.Module:
    folded = copy.deepcopy(convolution)
    scale = (norm.running_var + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    bias = (0 if folded.bias is None else folded.bias) - norm.running_mean
    folded.weight *= scale
    folded.bias = nn.Parameter(bias * scale + (norm.bias if norm.affine else 0))
    return folded


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> torch.Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    def forward(self, x: SparseConvTensor) -> SparseConvTensor:
        x.grid = None
        return x
