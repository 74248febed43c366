"""The log of weight initialisation, which at DEBUG level says what set each parameter."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from torch import Tensor, nn

from mmfoundation.utils.logging import logger_initialized

__all__ = ["credit_changes", "init_logger"]

# For each parameter: the sum of its values when last seen, and what last changed that sum.
_Ledger = dict[Tensor, tuple[str, object]]
_ledger: ContextVar[_Ledger | None] = ContextVar("ledger", default=None)


def init_logger() -> logging.Logger:
    """The first logger that was set up, which is the one that writes a training run's file."""
    return logging.getLogger(next(iter(logger_initialized), "mmfoundation"))


@contextmanager
def credit_changes(module: nn.Module, source: object) -> Iterator[None]:
    """Credit `source` with the parameters changed in the block and in no inner one. The outermost logs."""
    if not init_logger().isEnabledFor(logging.DEBUG):
        yield
        return
    outer = _ledger.get()
    ledger: _Ledger = outer or {p: (_checksum(p), "the constructor") for p in module.parameters()}
    token = _ledger.set(ledger)
    try:
        yield
    finally:
        _ledger.reset(token)
    for parameter in module.parameters():
        checksum = _checksum(parameter)
        if parameter not in ledger or ledger[parameter][0] != checksum:
            ledger[parameter] = checksum, source
    if outer is None:
        lines = [f"{name} {tuple(p.shape)}: {ledger[p][1]}" for name, p in module.named_parameters()]
        init_logger().debug("the parameters of %s were set by:\n%s", type(module).__name__, "\n".join(lines))


def _checksum(parameter: Tensor) -> str:
    # As text, so that NaN equals itself and tensors without values need no special case.
    empty = nn.parameter.is_lazy(parameter) or parameter.is_meta
    return "" if empty else repr(parameter.detach().float().sum().item())
