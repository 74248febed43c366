"""An op as torch's dispatcher knows it, and when a call must go that way."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.overrides import has_torch_function_unary

__all__ = ["checked_fake", "define", "is_under_function_mode", "is_watched", "library"]

_PLAIN = (Tensor, torch.nn.Parameter)
_dispatch_modes = torch._C._len_torch_dispatch_stack  # Nothing public tells whether this thread has one.
_is_tracing = torch._C._is_tracing  # What torch.jit.is_tracing calls, at a third of its cost.


@functools.cache
def library(namespace: str) -> torch.library.Library:
    return torch.library.Library(namespace, "FRAGMENT")


def define(namespace: str, name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    fragment = library(namespace)
    fragment.define(name + schema, tags=(torch.Tag.pt2_compliant_tag,))
    fragment.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"{namespace}::{name}", fake, lib=fragment)
    return getattr(getattr(torch.ops, namespace), name).default


def checked_fake(check: Callable[..., None], fake: Callable[..., Any]) -> Callable[..., Any]:
    """`fake`, after as much of `check` as can be done without data. The real call checks again."""

    def check_and_fake(*args: Any) -> Any:
        sizes = getattr(getattr(args[0], "fake_mode", None), "shape_env", None)
        with contextlib.ExitStack() as stack:
            if sizes is not None:  # A check must not tie the graph to the example's sizes.
                stack.enter_context(sizes.suppress_guards())
                stack.enter_context(sizes.ignore_fresh_unbacked_symbols())
            with contextlib.suppress(RuntimeError):  # torch's answer to a question about the data
                check(*args)
        return fake(*args)

    return check_and_fake


def is_under_function_mode(value: object) -> bool:
    """Whether something like `torch.set_default_device` would intercept every `.shape` and `.dtype`.

    That costs more than a small kernel does, so the mode is then given the whole call as one.
    """
    return type(value) in _PLAIN and has_torch_function_unary(value) and not torch.compiler.is_compiling()


def is_watched(value: Any) -> bool:
    """Whether torch must see the call as one operator: to record it, show it to a mode, or find shapes."""
    if (
        is_dynamo_compiling() or _dispatch_modes() or _is_tracing()
    ):  # torch.export runs under a dispatch mode.
        return True
    return value.is_meta if type(value) in _PLAIN else isinstance(value, Tensor)
