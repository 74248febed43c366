"""Read checkpoints, and load them into models."""

import functools
import logging
import re
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn

from mmfoundation.checkpoint.mapped import MappedReading
from mmfoundation.checkpoint.pth_format import MapLocation, trusting
from mmfoundation.checkpoint.schemes import CheckpointLoader
from mmfoundation.checkpoint.state_dict import load_state_dict, rename_keys, submodule_weights
from mmfoundation.utils import StrPath

__all__ = ["load_checkpoint", "read_checkpoint", "read_state_dict"]


def read_checkpoint(
    filename: StrPath,
    map_location: MapLocation = None,
    logger: logging.Logger | str | None = None,
    *,
    weights_only: bool = True,
) -> Any:
    """Read everything in a .pth or safetensors checkpoint.

    Args:
        filename: A path, an http(s) URL, a name such as torchvision://resnet50, or one in a scheme
            registered with `CheckpointLoader`.
        map_location: As for `torch.load`. Without a GPU, the default is the CPU.
        logger: Where to say what is being read, as for `print_log`.
        weights_only: Build only tensors, numpy's numbers and arrays, config dicts and plain Python data.
            False lets the file run any code.

    Raises:
        pickle.UnpicklingError: The file holds something else, and `weights_only` is true.
        RuntimeError: The file is incomplete or corrupt.
    """
    with trusting(not weights_only):
        return CheckpointLoader.load_checkpoint(filename, map_location, logger)


def read_state_dict(
    filename: StrPath,
    prefix: str | None = None,
    map_location: MapLocation = None,
    *,
    weights_only: bool = True,
) -> OrderedDict:
    """Read a checkpoint's weights: all, or those of the submodule `prefix`, named as that module names them.

    The other arguments are those of `read_checkpoint`.
    """
    state = _weights_in(
        read_checkpoint(filename, map_location, "silent", weights_only=weights_only), filename
    )
    selected = submodule_weights(state, prefix or "")
    if prefix and not selected:
        found = ", ".join(sorted({key.partition(".")[0] for key in state}))
        raise ValueError(f"{filename} has no weights under {prefix!r}; its keys start with: {found}")
    return selected


def load_checkpoint(
    model: nn.Module,
    filename: StrPath,
    map_location: MapLocation = None,
    strict: bool = False,
    logger: logging.Logger | str | None = None,
    revise_keys: Sequence[tuple[str, str]] = ((r"^module\.", ""),),
    *,
    weights_only: bool = True,
) -> Any:
    """Load a checkpoint's weights into `model`, and return the whole checkpoint.

    A large file is read one tensor at a time. What is returned holds ordinary tensors, which take memory
    only when used, and do not depend on the file.

    `revise_keys` holds (pattern, replacement) pairs that `re.sub` applies in turn to each weight's name.
    The other arguments are those of `read_checkpoint` and `load_state_dict`.
    """
    with MappedReading():
        checkpoint = read_checkpoint(filename, map_location, logger, weights_only=weights_only)
        state = _weights_in(checkpoint, filename)
        for pattern, replacement in revise_keys:
            state = rename_keys(state, functools.partial(re.sub, pattern, replacement))
        load_state_dict(model, state, strict, logger)
    return checkpoint


def _weights_in(checkpoint: Any, filename: StrPath) -> Mapping[str, Any]:
    state = checkpoint.get("state_dict", checkpoint) if isinstance(checkpoint, Mapping) else checkpoint
    if not isinstance(state, Mapping):
        raise RuntimeError(f"{filename} holds a {type(state).__name__} where a dict of weights was expected")
    return state
