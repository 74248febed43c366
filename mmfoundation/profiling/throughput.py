"""Tokens a second through one block of a transformers model."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from tqdm import trange

from mmfoundation.cnn.hf import hf_get_decoder_blocks, hf_get_hidden_size
from mmfoundation.profiling.linears import QuantType, quantize_linear_layers, shard_linear_layers
from mmfoundation.profiling.meters import ModuleTimer
from mmfoundation.utils import import_optional, to_2tuple

__all__ = ["measure_compute_rps"]


def measure_compute_rps(
    config: Any,
    device: str | torch.device,
    dtype: torch.dtype,
    *,
    quant_type: QuantType | str = QuantType.NONE,
    tensor_parallel_devices: Sequence[str | torch.device] = (),
    n_tokens: int = 1,
    n_steps: int = 100,
    inference: bool = True,
) -> float:
    """Tokens a second through one block with random weights, for one sequence, after a step of warming up.

    Each of `tensor_parallel_devices` holds and computes a share of every linear layer's output features,
    which changes the result by rounding at most. Attention stays on `device`.

    Args:
        config: A transformers config, such as BLOOM's, GPT-2's, LLaMA's or ViT's. It is left unchanged.
        device: Where the block runs.
        dtype: Of its weights and inputs.
        quant_type: How its linear layers' weights are stored.
        tensor_parallel_devices: Devices to split those layers over.
        n_tokens: Tokens in each step.
        n_steps: Steps to time.
        inference: Have each step continue the sequence with a cache, if the model has one. Otherwise
            each is a whole forward pass.
    """
    transformers = import_optional("transformers", "hf")
    if not isinstance(config, transformers.PretrainedConfig):
        raise TypeError(f"config must be a transformers config, got {type(config).__name__}")
    if min(n_tokens, n_steps) < 1:
        raise ValueError(f"n_tokens and n_steps must be positive, got {n_tokens} and {n_steps}")
    device = torch.device(device)
    # A model around the block makes the masks, positions and cache that it needs, and is not timed.
    config = _with_one_block(config, n_tokens * n_steps if inference else n_tokens)
    model = transformers.AutoModel.from_config(config).to(device, dtype).eval()
    block = hf_get_decoder_blocks(model)[0]
    if tensor_parallel_devices:
        shard_linear_layers(block, tensor_parallel_devices)
    quantize_linear_layers(block, quant_type)

    tokens = torch.randn(1, n_tokens, hf_get_hidden_size(config), device=device, dtype=dtype)
    inputs = _inputs_for(model, block, tokens)
    parameters = inspect.signature(model.forward).parameters
    cache_name = next((name for name in ("cache", "past_key_values") if name in parameters), None)

    def run(steps: int) -> float:
        options: dict[str, Any] = {"use_cache": inference} if cache_name else {}
        if cache_name and inference:
            options[cache_name] = transformers.DynamicCache(config=config)
        with torch.no_grad(), ModuleTimer(device).watching(block) as timer:
            for _ in trange(steps, unit="step", delay=5, leave=False):
                model(**inputs, **options)
        return timer.seconds[block]

    run(1)
    return n_tokens * n_steps / run(n_steps)


def _with_one_block(config: Any, positions: int) -> Any:
    """A copy of `config` with as little as possible outside the first block."""
    config = copy.deepcopy(config)
    config.num_hidden_layers = 1
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:1]
    if hasattr(config, "vocab_size"):
        config.vocab_size = 1
        config.pad_token_id = config.bos_token_id = config.eos_token_id = None
    if getattr(config, "max_position_embeddings", positions) < positions:
        config.max_position_embeddings = positions
    if hasattr(config, "patch_size"):
        config.image_size = config.patch_size
    if hasattr(config, "slow_but_exact"):  # with it, BLOOM reaches into its linear layers
        config.slow_but_exact = False
    return config


def _inputs_for(model: Any, block: nn.Module, tokens: torch.Tensor) -> dict[str, Any]:
    """The arguments with which `model` hands `block` that many tokens."""
    if model.main_input_name != "pixel_values":
        return {"inputs_embeds": tokens}
    block.register_forward_pre_hook(lambda _, args: (tokens, *args[1:]))
    return {
        "pixel_values": tokens.new_zeros(1, model.config.num_channels, *to_2tuple(model.config.image_size))
    }
