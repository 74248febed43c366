import pytest
import torch
from layer_testing import LayerContract
from op_testing import assert_matches

from mmfoundation.cnn import build_plugin_layer
from mmfoundation.ops import CrissCrossAttention


def active_layer():
    layer = CrissCrossAttention(16)
    torch.nn.init.constant_(layer.gamma.scale, 0.75)
    return layer


class TestCrissCrossAttention(LayerContract):
    def example(self):
        return active_layer(), torch.randn(2, 16, 4, 5, requires_grad=True)


@pytest.mark.parametrize("size", [(4, 5), (1, 5), (4, 1), (1, 1)])
def test_it_is_full_attention_masked_to_the_row_and_column(size):
    layer = active_layer()

    def by_masking(x):
        query, key, value = (
            conv(x).flatten(2).mT for conv in (layer.query_conv, layer.key_conv, layer.value_conv)
        )
        pixels = torch.cartesian_prod(*map(torch.arange, size))
        visible = (pixels[:, None] == pixels).any(2)
        context = torch.nn.functional.scaled_dot_product_attention(query, key, value, visible, scale=1)
        return x + 0.75 * context.mT.reshape(x.shape)

    assert_matches(layer, by_masking, torch.randn(2, 16, *size, requires_grad=True))


def test_the_plugin_starts_as_the_identity():
    name, layer = build_plugin_layer(dict(type="CrissCrossAttention"), in_channels=8)
    x = torch.randn(2, 8, 3, 4)
    assert name == "criss_cross_attention"
    assert torch.equal(layer(x), x)
    assert layer(x).is_contiguous()
    assert layer(x[:0]).shape == (0, 8, 3, 4)


def test_too_few_channels_are_named():
    with pytest.raises(ValueError, match="in_channels must be between 8 and"):
        CrissCrossAttention(4)
