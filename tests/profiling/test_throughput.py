import copy
import itertools
from unittest.mock import patch

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

from mmfoundation.cnn.hf import hf_get_decoder_blocks
from mmfoundation.profiling import (
    QuantType,
    measure_compute_rps,
    quantize_linear_layers,
    shard_linear_layers,
    throughput,
)
from mmfoundation.profiling.linears import ShardedLinear

FAMILIES = {
    "bloom": dict(vocab_size=8),
    "gpt2": dict(vocab_size=8, n_positions=4, bos_token_id=0, eos_token_id=0),
    "llama": dict(vocab_size=8, intermediate_size=128),
    "vit": dict(image_size=32, intermediate_size=128),
}
families = pytest.mark.parametrize("family", FAMILIES)


def config_of(family):
    small = dict(hidden_size=64, num_hidden_layers=2, num_attention_heads=2)
    return transformers.AutoConfig.for_model(family, **small, **FAMILIES[family])


def model_and_input(family):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config_of(family)).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter, std=0.2)
    return model, torch.randn(2, 3, 32, 32) if family == "vit" else torch.tensor([[3, 4, 5], [6, 7, 3]])


@families
@pytest.mark.parametrize("inference", [False, True])
def test_what_the_block_is_given_and_how_its_time_counts(family, inference):
    config, calls, blocks = config_of(family), [], []
    before = config.to_dict()

    def record(block, args, kwargs, output):
        caches = [value for value in (*args, *kwargs.values()) if isinstance(value, transformers.Cache)]
        calls.append((*args[0].shape, args[0].dtype, sum(cache.get_seq_length() for cache in caches)))

    def watched_blocks(model):
        blocks.extend(hf_get_decoder_blocks(model))
        blocks[0].register_forward_hook(record, with_kwargs=True)
        return blocks

    with (
        patch.object(throughput, "hf_get_decoder_blocks", watched_blocks),
        patch("mmfoundation.profiling.meters.clock", side_effect=itertools.count(step=0.5)),
    ):
        options = dict(tensor_parallel_devices=("cpu", "cpu"), n_tokens=5, n_steps=3, inference=inference)
        assert measure_compute_rps(config, "cpu", torch.bfloat16, **options) == 10.0
    cached = [5, 5, 10, 15] if inference and family != "vit" else [0] * 4
    assert calls == [(1, 5, 64, torch.bfloat16, length) for length in cached]
    (block,) = blocks
    assert any(isinstance(layer, ShardedLinear) for layer in block.modules())
    assert config.to_dict() == before


@families
def test_sharding_splits_every_matrix_and_keeps_the_output(family):
    model, x = model_and_input(family)
    sharded = copy.deepcopy(model)
    shard_linear_layers(hf_get_decoder_blocks(sharded), ["cpu"] * 3)
    assert_close(sharded(x).last_hidden_state, model(x).last_hidden_state)
    whole, parts = (
        [p for p in hf_get_decoder_blocks(m).parameters() if p.dim() == 2] for m in (model, sharded)
    )
    assert len(parts) == 3 * len(whole)
    assert sum(p.untyped_storage().nbytes() for p in parts) == sum(p.nbytes for p in whole)


def test_each_shard_goes_to_its_device():
    model = nn.Sequential(nn.Linear(2, 5))
    shard_linear_layers(model, ["cpu", "meta"])
    assert [(len(s.weight), s.weight.device.type) for s in model[0].shards] == [(3, "cpu"), (2, "meta")]


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize(
    ("quant_type", "bits", "error"), [(QuantType.INT8, 8, 0.02), (QuantType.NF4, 4, 0.25)]
)
def test_quantized_weights_are_small_and_close(family, quant_type, bits, error):
    model, x = model_and_input(family)
    blocks = hf_get_decoder_blocks(model)
    count = sum(p.numel() for p in blocks.parameters() if p.dim() == 2)
    with torch.no_grad():
        expected = model(x).last_hidden_state
        quantize_linear_layers(blocks, quant_type)
        assert sum(p.nbytes for p in blocks.parameters() if p.dim() == 2) == count * bits // 8
        assert 0 < (model(x).last_hidden_state - expected).norm() < error * expected.norm()


@families
@pytest.mark.parametrize("quant_type", QuantType)
def test_quantized_shards_are_measured(family, quant_type):
    options = dict(quant_type=quant_type, tensor_parallel_devices=("cpu", "cpu"), n_steps=2)
    with patch.object(throughput, "quantize_linear_layers", wraps=quantize_linear_layers) as quantize:
        rate = measure_compute_rps(config_of(family), torch.device("cpu"), torch.bfloat16, **options)
    assert type(rate) is float
    assert rate > 0
    quantized = any(not p.is_floating_point() for p in quantize.call_args.args[0].parameters())
    assert quantized == (quant_type is not QuantType.NONE)


def test_bad_arguments():
    with pytest.raises(TypeError, match="transformers config"):
        measure_compute_rps("gpt2", "cpu", torch.float32)
    for options, cause in [
        (dict(n_steps=0), "positive"),
        (dict(quant_type="int3"), "int3"),
        (dict(tensor_parallel_devices="cpu"), "a sequence"),
    ]:
        with pytest.raises(ValueError, match=cause):
            measure_compute_rps(config_of("gpt2"), "cpu", torch.float32, **options)
