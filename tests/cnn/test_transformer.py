import copy
from unittest import mock

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from mmfoundation.cnn.bricks.transformer import (
    FFN,
    AdaptivePadding,
    BaseTransformerLayer,
    MultiheadAttention,
    PatchEmbed,
    PatchMerging,
    TransformerLayerSequence,
    build_transformer_layer_sequence,
)

ATTENTION = dict(type="MultiheadAttention", embed_dims=8, num_heads=2)
POST_NORM = ("self_attn", "norm", "cross_attn", "norm", "ffn", "norm")
PRE_NORM = ("norm", "self_attn", "norm", "cross_attn", "norm", "ffn")
PADDING = torch.tensor([[False, False, False, True, True], [False] * 5])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def attend(attn, query, key, value, padding):
    """Two-headed attention on (N, L, 8), written out."""
    weights, biases = attn.in_proj_weight.chunk(3), attn.in_proj_bias.chunk(3)
    q, k, v = (t.unflatten(2, (2, 4)) for t in map(F.linear, (query, key, value), weights, biases))
    logits = torch.einsum("nlhc,nshc->nhls", q, k).masked_fill(padding[:, None, None], -torch.inf) / 2
    return attn.out_proj(torch.einsum("nhls,nshc->nlhc", logits.softmax(3), v).flatten(2))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_attention_adds_positions_to_queries_and_keys_only(device):
    layer, padding = MultiheadAttention(8, 2, batch_first=True).to(device), PADDING.to(device)
    query, query_pos, identity = torch.randn(3, 2, 3, 8, device=device)
    key, key_pos = torch.randn(2, 2, 5, 8, device=device)
    output = layer(query, key, None, identity, query_pos, key_pos, key_padding_mask=padding, unused=1)
    assert_close(output, identity + attend(layer.attn, query + query_pos, key + key_pos, key, padding))
    output = layer(key, query_pos=key_pos, key_padding_mask=padding)
    assert_close(output, key + attend(layer.attn, key + key_pos, key + key_pos, key, padding))


def test_attention_runs_on_scaled_dot_product_attention():
    with mock.patch.object(F, "scaled_dot_product_attention", wraps=F.scaled_dot_product_attention) as fused:
        MultiheadAttention(8, 2)(torch.randn(3, 2, 8))
    fused.assert_called_once()


def test_a_missing_key_position_warns():
    query = torch.randn(3, 2, 8)
    with pytest.warns(UserWarning, match="no key_pos"):
        MultiheadAttention(8, 2)(query, torch.randn(5, 2, 8), query_pos=query)


def test_ffn():
    ffn, (x, identity) = FFN(8, 12, num_fcs=3), torch.randn(2, 5, 8)
    first, second, last = (ffn.get_submodule(f"layers.{name}") for name in ("0.0", "1.0", "2"))
    update = last(second(first(x).relu()).relu())
    assert_close((ffn(x), ffn(x, identity)), (x + update, identity + update))
    ffn.add_identity = False
    assert_close(ffn(x), update)


@pytest.mark.parametrize("absent", [None, "activate.weight"], ids=["mmcv1", "mmcv2"])
def test_ffn_loads_a_learned_activation_from_either_generation(absent):
    trained, fresh = (FFN(4, 8, act_cfg=dict(type="PReLU", init=slope)) for slope in (0.75, 0.25))
    fresh.load_state_dict({key: value for key, value in trained.state_dict().items() if key != absent})
    assert fresh.activate.weight.item() == 0.75


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("order", [POST_NORM, PRE_NORM])
def test_a_stack_equals_torchs_decoder(order, batch_first):
    layer = nn.TransformerDecoderLayer(8, 2, 12, 0, batch_first=batch_first, norm_first=order == PRE_NORM)
    oracle = nn.TransformerDecoder(layer, 2)
    for parameter in oracle.parameters():
        nn.init.normal_(parameter, std=0.5)
    cfg = dict(attn_cfgs=ATTENTION, operation_order=order, batch_first=batch_first, feedforward_channels=12)
    stack = build_transformer_layer_sequence(
        dict(
            type="TransformerLayerSequence",
            transformerlayers=dict(cfg, type="BaseTransformerLayer"),
            num_layers=2,
        )
    )
    names = dict(self_attn="attentions.0.attn", multihead_attn="attentions.1.attn")
    names.update(linear1="ffns.0.layers.0.0", linear2="ffns.0.layers.1")
    names.update(norm1="norms.0", norm2="norms.1", norm3="norms.2")
    weights = oracle.state_dict().items()
    stack.load_state_dict({".".join(names.get(part, part) for part in k.split(".")): v for k, v in weights})

    query, memory = (torch.randn(length, 2, 8).transpose(0, int(batch_first)) for length in (4, 5))
    causal, padding = torch.ones(4, 4).triu(1).bool(), PADDING[:, :4]
    output = stack(query, memory, memory, None, None, [causal, None], padding, PADDING)
    assert_close(output, oracle(query, memory, causal, None, padding, PADDING), atol=1e-4, rtol=1e-4)


def test_a_layer_compiles_whole():
    layer, x = BaseTransformerLayer(ATTENTION, operation_order=PRE_NORM), torch.randn(3, 2, 8)
    assert_close(torch.compile(layer, fullgraph=True, backend="eager")(x, x, x), layer(x, x, x))


def test_shorthands_change_neither_configs_nor_later_layers():
    attentions = [dict(ATTENTION, dropout=0.3), dict(ATTENTION)]
    before = copy.deepcopy(attentions)
    first = BaseTransformerLayer(attentions, operation_order=POST_NORM, ffn_dropout=0.2, ffn_num_fcs=3)
    second = BaseTransformerLayer(ATTENTION, operation_order=POST_NORM)
    assert attentions == before
    assert [(a.attn.dropout, a.dropout_layer.p) for a in first.attentions] == [(0.3, 0.3), (0, 0)]
    assert [(ffn.layers[-1].p, ffn.num_fcs) for ffn in (*first.ffns, *second.ffns)] == [(0.2, 3), (0, 2)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultiheadAttention(8, 3), "must divide"),
        (lambda: FFN(num_fcs=1), "at least 2"),
        (lambda: BaseTransformerLayer(ATTENTION, operation_order=("self_attn", "mlp")), "mlp"),
        (lambda: BaseTransformerLayer([ATTENTION], operation_order=POST_NORM), "list of 2"),
        (lambda: BaseTransformerLayer(ATTENTION, dict(embed_dims=4), POST_NORM), "embed_dims=4"),
        (lambda: BaseTransformerLayer(dict(ATTENTION, batch_first=True), {}, POST_NORM), "batch_first"),
        (lambda: BaseTransformerLayer(ATTENTION, {}, POST_NORM)(None, attn_masks=[None]), "2 attn_masks"),
        (lambda: TransformerLayerSequence({}, 0), "num_layers"),
        (lambda: AdaptivePadding(padding="valid"), "'valid'"),
        (lambda: PatchMerging(2, 4)(torch.ones(1, 5, 2), (2, 3)), r"2 \* 3"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("mode", "sides"), [("corner", (0, 3, 0, 1)), ("same", (1, 2, 0, 1))])
def test_adaptive_padding(mode, sides):
    x = torch.randn(1, 1, 7, 9)
    assert_close(AdaptivePadding(4, 4, padding=mode)(x), F.pad(x, sides))


@pytest.mark.parametrize("padding", ["corner", "same", 0, (1, 2)])
@pytest.mark.parametrize(("stride", "dilation"), [(None, 1), (2, 2)])
def test_merging_equals_embedding_with_the_same_weights(padding, stride, dilation):
    window = dict(
        kernel_size=(3, 2), stride=stride, padding=padding, dilation=dilation, bias=False, norm_cfg=None
    )
    embed, merge = PatchEmbed(2, 5, input_size=(7, 9), **window), PatchMerging(2, 5, **window)
    merge.reduction.weight.data = embed.projection.weight.data.flatten(1)
    x = torch.randn(3, 2, 7, 9)
    tokens, grid = embed(x)
    assert_close(merge(x.flatten(2).mT, (7, 9)), (tokens, grid))
    assert embed.init_out_size == grid
    assert tokens.shape == (3, grid[0] * grid[1], 5)


def test_patches_are_normalised():
    x = torch.randn(1, 2, 2, 4)
    embed, merge = PatchEmbed(2, 5, kernel_size=2, stride=2, norm_cfg=dict(type="LN")), PatchMerging(2, 5)
    last_patch = x[..., 2:]
    assert_close(embed(x)[0][0, 1], F.layer_norm(embed.projection(last_patch).flatten(), [5]))
    assert_close(
        merge(x.flatten(2).mT, (2, 4))[0][0, 1], merge.reduction(F.layer_norm(last_patch.flatten(), [8]))
    )
