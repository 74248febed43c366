"""Move weights between models and state dicts, looking through wrappers and torch.compile."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

from mmfoundation.parallel import get_dist_info, is_module_wrapper
from mmfoundation.utils import print_log

__all__ = [
    "get_state_dict",
    "load_state_dict",
    "rename_keys",
    "submodule_weights",
    "unwrap",
    "weights_to_cpu",
    "with_metadata",
]

_COMPILED = "_orig_mod"  # where torch.compile keeps the original module


def get_state_dict(
    module: nn.Module, destination: OrderedDict | None = None, prefix: str = "", keep_vars: bool = False
) -> OrderedDict:
    """`module.state_dict()`, with the keys it would have if nothing in it were wrapped or compiled."""
    module = unwrap(module)
    state = module.state_dict(keep_vars=keep_vars)
    state = rename_keys(state, lambda key: prefix + _bare_key(module, key))
    if destination is None:
        return state
    destination.update(state)
    getattr(destination, "_metadata", {}).update(_metadata_of(state))
    return destination


def load_state_dict(
    module: nn.Module,
    state_dict: Mapping[str, Any],
    strict: bool = False,
    logger: logging.Logger | str | None = None,
) -> None:
    """Copy every weight that fits into `module`, looking through wrappers and torch.compile.

    Args:
        module: The model.
        state_dict: Weights by name. It is left unchanged.
        strict: Raise RuntimeError for missing, unexpected and misshapen weights, instead of reporting them.
        logger: Where rank 0 reports them, as for `print_log`.
    """
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"state_dict must be a mapping of names to weights, got {type(state_dict).__name__}")
    state = rename_keys(state_dict, lambda key: ".".join(p for p in key.split(".") if p != _COMPILED))
    mismatch = _Mismatch([], [])
    problems: list[str] = []
    _load(module, state, "", mismatch, problems)

    # Batch norm works without this counter, and older files lack it.
    if missing := [key for key in mismatch.missing_keys if not key.endswith("num_batches_tracked")]:
        problems.append(f"missing keys: {', '.join(missing)}")
    if mismatch.unexpected_keys:
        problems.append(f"unexpected keys: {', '.join(mismatch.unexpected_keys)}")
    if not problems:
        return
    message = "\n  ".join([f"The weights do not match {type(unwrap(module)).__name__} exactly:", *problems])
    if strict:
        raise RuntimeError(message)
    if get_dist_info()[0] == 0:
        print_log(message, logger, logging.WARNING)


def weights_to_cpu(state_dict: Mapping[str, Any]) -> OrderedDict:
    """A state dict with the same weights on the CPU. Those already there are not copied."""
    on_cpu = {key: value.cpu() if isinstance(value, Tensor) else value for key, value in state_dict.items()}
    return with_metadata(on_cpu, _metadata_of(state_dict))


def unwrap(module: Any) -> nn.Module:
    """The model inside any number of wrappers and calls to torch.compile."""
    while (name := _inner_name(module)) is not None:
        module = getattr(module, name)
    return module


def rename_keys(state_dict: Mapping[str, Any], rename: Callable[[str], str | None]) -> OrderedDict:
    """Rename weights, and the modules' version records with them. A name of None drops the entry."""
    weights = {new: value for key, value in state_dict.items() if (new := rename(key)) is not None}
    metadata = {
        new.removesuffix("."): record
        for path, record in _metadata_of(state_dict).items()
        if (new := rename(f"{path}." if path else "")) is not None
    }
    return with_metadata(weights, metadata)


def submodule_weights(state_dict: Mapping[str, Any], path: str) -> OrderedDict:
    """The weights of the submodule at `path`, named as it names them. An empty path gives all."""
    start = f"{path.removesuffix('.')}." if path else ""
    return rename_keys(state_dict, lambda key: key.removeprefix(start) if key.startswith(start) else None)


def with_metadata(weights: Mapping[str, Any], metadata: Mapping[str, Any]) -> OrderedDict:
    """A state dict in torch's form, where `_metadata` tells each module which version of it was saved."""
    state = OrderedDict(weights)
    state._metadata = OrderedDict(metadata)  # type: ignore[attr-defined]
    return state


class _Mismatch(NamedTuple):
    """What torch passes to hooks that run after loading."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def _load(module: nn.Module, state: OrderedDict, prefix: str, mismatch: _Mismatch, errors: list[str]) -> None:
    # Module.load_state_dict would raise on a wrong shape, which is normal when fine-tuning, and would hide
    # the keys outside a layer's prefix, where layers that upgrade old checkpoints look for theirs.
    module = unwrap(module)
    record = _metadata_of(state).get(prefix[:-1], {})
    module._load_from_state_dict(state, prefix, record, True, *mismatch, errors)
    for name, child in module._modules.items():
        if child is not None:
            _load(child, state, f"{prefix}{name}.", mismatch, errors)
    for hook in module._load_state_dict_post_hooks.values():
        hook(module, mismatch)


def _metadata_of(state_dict: Mapping[str, Any]) -> Mapping[str, Any]:
    return getattr(state_dict, "_metadata", None) or {}


def _inner_name(module: Any) -> str | None:
    """The attribute in which `module` keeps the model that it wraps, if it is a wrapper."""
    if _COMPILED in getattr(module, "_modules", ()):
        return _COMPILED
    return "module" if is_module_wrapper(module) else None


def _bare_key(root: nn.Module, key: str) -> str:
    """`key` without the steps that only lead into a wrapper."""
    module: nn.Module | None = root
    kept = []
    for name in key.split("."):
        if name not in ("module", _COMPILED) or name != _inner_name(module):
            kept.append(name)
        module = getattr(module, "_modules", {}).get(name)
    return ".".join(kept)
