"""The same parts of a transformers model, under whichever names its family gives them."""

from contextlib import suppress
from operator import attrgetter
from typing import Any

from torch import nn

from mmfoundation.checkpoint.state_dict import unwrap

__all__ = [
    "hf_get_decoder",
    "hf_get_decoder_blocks",
    "hf_get_decoder_final_norm",
    "hf_get_hidden_size",
    "hf_get_lm_head",
    "hf_get_num_hidden_layers",
]


def hf_get_decoder(model: nn.Module) -> nn.Module:
    """The embeddings, blocks and final norm, without a head. The model may be wrapped or compiled.

    Like the other functions here, it works on the meta device, and raises ValueError if the part is missing.
    """
    model = unwrap(model)
    body = getattr(model, "base_model", model)
    return getattr(body, "decoder", body)


def hf_get_decoder_blocks(model: nn.Module) -> nn.ModuleList:
    """The model's own list of transformer blocks."""
    return _first_of(hf_get_decoder(model), "blocks", "h", "layers", "encoder.layer")


def hf_get_decoder_final_norm(model: nn.Module) -> nn.Module | None:
    """The norm after the last block; None where the config leaves it out, as OPT-350m's does."""
    return _first_of(hf_get_decoder(model), "final norm", "ln_f", "final_layer_norm", "norm", "layernorm")


def hf_get_lm_head(model: nn.Module) -> nn.Module:
    """The layer that turns hidden states into scores for the vocabulary."""
    model = unwrap(model)
    head = getattr(model, "get_output_embeddings", lambda: None)()
    if head is None:
        raise ValueError(f"{type(model).__name__} has no language-model head; use AutoModelForCausalLM")
    return head


def hf_get_hidden_size(config: Any) -> int:
    """The width of the hidden states, from a config or a model."""
    return _first_of(_config_of(config), "hidden size", "hidden_size", "n_embd", "d_model")


def hf_get_num_hidden_layers(config: Any) -> int:
    """The number of blocks, from a config or a model."""
    return _first_of(_config_of(config), "number of blocks", "num_hidden_layers", "n_layer")


def _config_of(config: Any) -> Any:
    return getattr(unwrap(config), "config", config) if isinstance(config, nn.Module) else config


def _first_of(owner: Any, what: str, *paths: str) -> Any:
    for path in paths:
        with suppress(AttributeError):
            return attrgetter(path)(owner)
    raise ValueError(
        f"cannot find the {what} of {type(owner).__name__}, which has none of {', '.join(paths)}"
    )
