"""Backward passes under a loss scale, and optimizer steps that are skipped after an overflow.

Outside `scale_loss` the gradients are always the true ones, so they can be clipped, logged and accumulated.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import MethodType
from typing import Any

import torch
from torch import Tensor

from mmfoundation.compat.stand_ins.apex.amp._amp_state import _amp_state
from mmfoundation.compat.stand_ins.apex.amp.scaler import LossScaler
from mmfoundation.utils import print_log

__all__ = ["as_list", "guard_steps", "master_params", "scale_loss"]


@dataclass
class _Stash:
    """What has happened to an optimizer's gradients since its last step."""

    overflowed: bool = False
    scalers: set[LossScaler] = field(default_factory=set)

    def settle(self) -> None:
        # Scales change only here, when the ranks have shared their gradients and so agree on an overflow.
        while self.scalers:
            self.scalers.pop().update()
        self.overflowed = False


def as_list(given: Any) -> list[Any]:
    """From one model or optimizer, several, or None."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def master_params(optimizer: Any) -> Iterator[Tensor]:
    """The parameters that `optimizer` steps."""
    return (param for group in optimizer.param_groups for param in group["params"])


def guard_steps(optimizer: Any) -> None:
    """Have `optimizer.step()` do nothing after an overflow."""
    if hasattr(optimizer, "_amp_stash"):  # mmengine knows an initialised optimizer by this name too.
        return
    stash = optimizer._amp_stash = _Stash()
    unguarded = optimizer.step

    @functools.wraps(getattr(unguarded, "__func__", unguarded))
    def step(_: Any, /, *args: Any, **kwargs: Any) -> Any:
        overflowed, scales = stash.overflowed, [scaler.loss_scale() for scaler in stash.scalers]
        stash.settle()
        if not overflowed:
            return unguarded(*args, **kwargs)
        print_log(f"The gradients overflowed at the loss scale {max(scales):g}, so this step is skipped")
        return None

    optimizer.step = MethodType(step, optimizer)  # Schedulers wrap it in turn, and need a method.


@contextmanager
def scale_loss(
    loss: Tensor,
    optimizers: Any,
    loss_id: int = 0,
    model: object = None,
    delay_unscale: bool = False,
    delay_overflow_check: bool = False,
) -> Iterator[Tensor]:
    """A block that gives the scaled loss, to call `backward` on. Its end unscales the gradients.

    Args:
        loss: The loss.
        optimizers: The optimizer, or a list of those, whose parameters the backward pass reaches.
        loss_id: Which of the `num_losses` scales to use.
        model: Ignored, like `delay_unscale` and `delay_overflow_check`, which in apex only save time.
    """
    if _amp_state.enabled is False:
        yield loss
        return
    optimizers = as_list(optimizers)
    if not (_amp_state.enabled and all(hasattr(each, "_amp_stash") for each in optimizers)):
        raise RuntimeError("amp.scale_loss needs optimizers that have been through amp.initialize")
    if loss_id not in range(count := len(_amp_state.loss_scalers)):
        raise ValueError(f"loss_id is {loss_id}, but amp.initialize was given num_losses={count}")
    scaler = _amp_state.loss_scalers[loss_id]

    for optimizer in optimizers:
        if optimizer._amp_stash.overflowed and _are_finite(_with_gradients([optimizer])):
            optimizer._amp_stash.settle()  # The caller has dropped the gradients instead of stepping.
    scaled_loss = scaler.scale(loss.float())
    if earlier := [param.grad for param in _with_gradients(optimizers)]:
        with torch.no_grad():
            torch._foreach_mul_(earlier, scaler.loss_scale())  # so that the sum has one scale
    try:
        yield scaled_loss
    finally:
        if params := _with_gradients(optimizers):
            overflowed = not scaler.unscale(params)
            for optimizer in optimizers:
                optimizer._amp_stash.overflowed |= overflowed
                optimizer._amp_stash.scalers.add(scaler)


def _with_gradients(optimizers: Sequence[Any]) -> list[Any]:
    params = dict.fromkeys(param for optimizer in optimizers for param in master_params(optimizer))
    return [param for param in params if param.grad is not None]


def _are_finite(params: Sequence[Any]) -> bool:
    grads = (param.grad.coalesce().values() if param.grad.is_sparse else param.grad for param in params)
    return all(grad.isfinite().all() for grad in grads)
