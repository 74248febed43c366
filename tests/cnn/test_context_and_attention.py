import itertools

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from mmfoundation import cnn


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def trained(block):
    for parameter in block.double().parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.4)
    return block


def assert_same_function(block, oracle, *shape):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    got, expected = block(x), oracle(x)
    assert_close(got, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (got, expected)))


@pytest.mark.parametrize(
    ("cfg", "name"),
    [
        (dict(type="ContextBlock", ratio=0.25), "context_block"),
        (dict(type="NonLocal2d", sub_sample=True), "nonlocal_block"),
        (dict(type="NonLocal2d", norm_cfg=dict(type="BN")), "nonlocal_block"),
        (dict(type="GeneralizedAttention", num_heads=3), "gen_attention_block"),
    ],
)
def test_a_new_plugin_changes_nothing(cfg, name):
    found, block = cnn.build_plugin_layer(cfg, in_channels=16)
    assert found == name
    x = torch.randn(2, 16, 4, 6).to(memory_format=torch.channels_last)
    assert torch.equal(block(x), x)
    assert block(x[:0]).shape == (0, 16, 4, 6)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(block(x), x)


@pytest.mark.parametrize("pooling", ["att", "avg"])
def test_context_block_gates_then_shifts(pooling):
    block = trained(cnn.ContextBlock(8, 0.5, pooling, ("channel_add", "channel_mul")))

    def oracle(x):
        mass = block.conv_mask(x).exp() if pooling == "att" else torch.ones_like(x)
        context = (x * mass).sum((2, 3), keepdim=True) / mass.sum((2, 3), keepdim=True)
        return x * block.channel_mul_conv(context).sigmoid() + block.channel_add_conv(context)

    assert_same_function(block, oracle, 2, 8, 3, 5)


@pytest.mark.parametrize("mode", ["gaussian", "embedded_gaussian", "dot_product", "concatenation"])
@pytest.mark.parametrize("sub_sample", [False, True])
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_non_local_follows_the_paper(dims, sub_sample, mode):
    block = trained(getattr(cnn, f"NonLocal{dims}d")(6, sub_sample, mode=mode))
    size = (3, 5, 4)[-dims:]

    def oracle(x):
        sources = getattr(block, "theta", torch.clone), getattr(block, "phi", torch.clone), block.g
        q, k, v = (source(x).flatten(2).mT for source in sources)
        assert k.size(1) == ((2, 4, 12) if sub_sample else (4, 20, 60))[dims - 1]
        if mode == "concatenation":
            pairs = torch.cat(torch.broadcast_tensors(q[:, :, None], k[:, None]), dim=3)
            y = block.concat_project(pairs.movedim(3, 1))[:, 0] @ v / k.size(1)
        elif mode == "dot_product":
            y = q @ (k.mT @ v) / k.size(1)
        else:
            y = F.scaled_dot_product_attention(q, k, v, scale=1 if mode == "gaussian" else None)
        return x + block.conv_out(y.mT.unflatten(2, size))

    assert_same_function(block, oracle, 2, 6, *size)


def test_a_subclass_replaces_the_pairwise_function():
    class Uniform(cnn.NonLocal2d):
        def embedded_gaussian(self, theta_x, phi_x):
            return (0 * theta_x @ phi_x).softmax(-1)

    block = trained(Uniform(4))
    assert_same_function(block, lambda x: x + block.conv_out(block.g(x).mean((2, 3), True)), 1, 4, 3, 5)


def test_a_subsampled_block_can_be_initialised_by_its_parent():
    block = trained(cnn.NonLocal2d(64, sub_sample=True))
    cnn.Sequential(block).init_weights()
    assert block.phi[0].conv.weight.std().item() == pytest.approx(0.01, rel=0.1)
    assert not block.conv_out.conv.weight.any()


def attend_pixel_by_pixel(block, x, terms):
    """The paper's four terms, for one query at a time and every second pixel as a key."""
    keys = torch.cartesian_prod(*(torch.arange(0, side, 2) for side in x.shape[2:]))
    pixels = list(itertools.product(*map(range, x.shape[2:])))

    def heads(features):
        return features.unflatten(-1, (block.num_heads, -1))

    def project(conv, at):
        return heads(conv(x)[0, :, at[..., 0], at[..., 1]].movedim(0, -1))

    def encode(layer, offsets):
        angles = offsets[:, None] / torch.tensor([1, 1000**0.5], dtype=x.dtype)
        return heads(layer(torch.cat([angles.sin(), angles.cos()], 1))) / 2**0.5

    results = []
    for at in torch.tensor(pixels):
        logits = x.new_zeros(len(keys), block.num_heads, block.v_dim)
        if "1" in terms[1::2]:
            rows, columns = map(encode, (block.appr_geom_fc_y, block.appr_geom_fc_x), (at - keys).T)
        if terms[0] == "1":
            logits += project(block.query_conv, at) * project(block.key_conv, keys)
        if terms[1] == "1":
            logits += project(block.query_conv, at) * columns
            logits += project(block.query_conv, at if terms[3] == "1" else at.flip(0)) * rows
        if terms[2] == "1":
            logits += heads(block.appr_bias) * project(block.key_conv, keys)
        if terms[3] == "1":
            logits += heads(block.geom_bias) * (rows + columns)
        results.append((logits.sum(2, True).softmax(0) * project(block.value_conv, keys)).sum(0).flatten())
    return x + block.gamma * block.proj_conv(torch.stack(results, 1).view(1, -1, *x.shape[2:]))


@pytest.mark.parametrize("terms", [f"{bits:04b}" for bits in range(16)])
def test_generalized_attention_sums_its_terms(terms):
    block = trained(cnn.GeneralizedAttention(8, num_heads=3, attention_type=terms))
    width = 3 if terms[1::2] == "10" else 5
    assert_same_function(block, lambda x: attend_pixel_by_pixel(block, x, terms), 1, 8, 3, width)


@pytest.mark.parametrize("terms", ["1111", "0010"])
def test_spatial_range_hides_far_keys(terms):
    block = trained(cnn.GeneralizedAttention(8, 1, num_heads=2, kv_stride=1, attention_type=terms))
    x = torch.randn(1, 8, 9, 9, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(block(x)[..., 4, 2].sum(), x)
    window = torch.zeros(9, 9, dtype=torch.bool)
    window[3:7, 1:5] = True  # As in mmcv, it reaches one key further down and to the right.
    assert torch.equal(gradient[0].any(0), window)


def test_the_mask_that_mmcv_stores_keeps_its_key():
    mask = cnn.GeneralizedAttention(512, 2, attention_type="0010").state_dict()["local_constraint_map"]
    assert (mask.shape, mask.dtype) == ((42, 42, 21, 21), torch.uint8)


def test_strided_queries_are_interpolated():
    dense, strided = (cnn.GeneralizedAttention(8, num_heads=2, q_stride=step).double() for step in (1, 2))
    strided.load_state_dict(trained(dense).state_dict())

    def oracle(x):
        return x + F.interpolate((dense(x) - x)[..., ::2, ::2], (5, 6), mode="bilinear")

    assert_same_function(strided, oracle, 2, 8, 5, 6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cnn.ContextBlock(8, 0.5, "max"), "pooling_type"),
        (lambda: cnn.ContextBlock(8, 0.5, fusion_types="channel_add"), "fusion_types"),
        (lambda: cnn.ContextBlock(8, 0.1), "ratio"),
        (lambda: cnn.NonLocal2d(8, mode="forward"), "mode"),
        (lambda: cnn.GeneralizedAttention(16, attention_type="111"), "attention_type"),
        (lambda: cnn.GeneralizedAttention(8), "num_heads"),
        (lambda: cnn.GeneralizedAttention(18), "multiple of 4"),
        (lambda: cnn.GeneralizedAttention(16, attention_type="0100")(torch.ones(1, 16, 3, 4)), "square"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
