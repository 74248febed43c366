"""What torch did with tensors."""

from typing import Any

import torch
from torch import Tensor

__all__ = ["any_index", "cholesky", "qr", "solve", "symeig"]


def any_index(value: Any) -> Any:
    """Let a CPU tensor be indexed with tensors of any device. Anything else is returned as it is."""
    return _AnyIndex(value) if isinstance(value, Tensor) and value.device.type == "cpu" else value


class _AnyIndex:
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __getitem__(self, index: Any) -> Tensor:
        return self._tensor[_on_cpu(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._tensor[_on_cpu(index)] = _on_cpu(value)


def _on_cpu(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_on_cpu, value))
    return value.cpu() if isinstance(value, Tensor) else value


def symeig(input: Tensor, eigenvectors: bool = False, upper: bool = True) -> tuple[Tensor, Tensor]:
    return torch.linalg.eigh(input, "U" if upper else "L")


def solve(input: Tensor, A: Tensor) -> tuple[Tensor, Tensor]:
    """The solution, and the LU factors of `A`."""
    return torch.linalg.solve(A, input), torch.linalg.lu_factor(A).LU


def qr(input: Tensor, some: bool = True) -> tuple[Tensor, Tensor]:
    return torch.linalg.qr(input, "reduced" if some else "complete")


def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    return torch.linalg.cholesky(input, upper=upper)
