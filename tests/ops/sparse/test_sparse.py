"""Sparse layers against torch's dense ones."""

import math

import pytest
import torch
from op_testing import assert_close, only_on
from torch import nn
from torch.nn import functional as F

from mmfoundation import ops
from mmfoundation.cnn import build_conv_layer


def cloud(shape, channels, device="cpu", share=0.3):
    sites = (torch.rand(2, *shape) < share).nonzero()
    features = torch.randn(len(sites), channels, device=device, requires_grad=True)
    return ops.SparseConvTensor(features, sites[torch.randperm(len(sites))].to(device), shape, 2)


def at_sites(grids, sparse):
    return grids.movedim(1, -1)[tuple(sparse.indices.long().T)]


def assert_same_function(got, wanted, *leaves):
    weights = torch.randn_like(wanted)
    ours, theirs = ((each, *torch.autograd.grad(each, leaves, weights)) for each in (got, wanted))
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair)


WINDOWS = [
    dict(kernel_size=3, stride=2, padding=1),
    dict(kernel_size=(2, 3), stride=(1, 3), padding=(2, 0), dilation=(2, 1)),
    dict(kernel_size=3, stride=2, padding=1, dilation=2),
    dict(kernel_size=1, stride=2, padding=1),
    dict(kernel_size=1),
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_windows(device, window, transposed):
    kind, dense = ("SparseConvTranspose2d", F.conv_transpose2d) if transposed else ("SparseConv2d", F.conv2d)
    layer, x = build_conv_layer(dict(type=kind), 3, 2, **window).to(device), cloud([7, 8], 3, device)
    weight, options = layer.weight.permute(*(2, 3) if transposed else (3, 2), 0, 1), {**window}
    del options["kernel_size"]
    y, wanted = layer(x), dense(x.dense(), weight, layer.bias, **options)
    reached = dense((x.dense() != 0).float(), torch.ones_like(weight), **options)[:, 0] > 0.5
    assert (y.spatial_shape, sorted(y.indices.tolist())) == ([*wanted.shape[2:]], reached.nonzero().tolist())
    assert_same_function(y.features, at_sites(wanted, y), x.features, *layer.parameters())


@pytest.mark.parametrize(
    ("inputs", "outputs", "dilation"), [(4, 16, 1), (17, 32, 2), (8, 64, 1), (33, 70, 1)]
)
def test_submanifold(device, inputs, outputs, dilation):
    layer = ops.SubMConv3d(inputs, outputs, (1, 2, 3), stride=2, dilation=dilation).to(device)
    x = cloud([2, 6, 7], inputs, device)
    padded = F.pad(x.dense(), (dilation, dilation, dilation, 0))
    wanted = F.conv3d(padded, layer.weight.permute(4, 3, 0, 1, 2), layer.bias, dilation=dilation)
    assert_same_function(layer(x).features, at_sites(wanted, x), x.features, *layer.parameters())


@only_on("cpu", "baseline", "simt", "cuda")
def test_many_tiles(device, cuda_kernels):
    layer, x = (
        ops.SubMConv2d(2, 3, (1, 3)).to(device),
        cloud([30 if cuda_kernels else 120, 40], 2, device, 0.5),
    )
    wanted = F.conv2d(x.dense(), layer.weight.permute(3, 2, 0, 1), layer.bias, padding=(0, 1))
    assert_same_function(layer(x).features, at_sites(wanted, x), x.features, layer.weight)


@only_on("cpu", "baseline")
@pytest.mark.parametrize("side", [300, 10**9], ids=["short keys", "long keys"])
@pytest.mark.parametrize("stride", [1, 3, 40])
def test_long_rows_of_sites(device, side, stride):
    layer, x = ops.SparseConv2d(2, 3, (2, 5), (1, stride), (0, 2), bias=False), cloud([3, 200], 2, share=0.6)
    y = layer(ops.SparseConvTensor(x.features, x.indices, [3, side], 2))
    wanted = F.conv2d(F.pad(x.dense(), (2, 4)), layer.weight.permute(3, 2, 0, 1), stride=(1, stride))
    assert sorted(y.indices.tolist()) == wanted[:, 0].nonzero().tolist()
    assert_same_function(y.features, at_sites(wanted, y), x.features, layer.weight)


def test_the_inverse_is_the_transpose_at_the_old_sites(device):
    down, up = ops.SparseConv2d(2, 3, 3, 2, 1, indice_key="a"), ops.SparseInverseConv2d(3, 2, 3, "a")
    x = cloud([7, 9], 2, device)
    coarse = down.to(device)(x)
    coarse.features = coarse.features.detach().requires_grad_()
    y = up.to(device)(coarse)
    wanted = F.conv_transpose2d(coarse.dense(), up.weight.permute(2, 3, 0, 1), up.bias, 2, 1)
    assert (y.indices is x.indices, y.spatial_shape) == (True, [7, 9])
    assert_same_function(y.features, at_sites(wanted, x), coarse.features, up.weight)


def test_pooling(device):
    x = cloud([4, 5, 6], 3, device)
    y = ops.SparseMaxPool3d(3, 2, 1)(x)
    assert_same_function(y.features, at_sites(F.max_pool3d(x.dense().relu(), 3, 2, 1), y), x.features)
    ties = ops.SparseConvTensor(
        torch.ones(2, 1, device=device, requires_grad=True),
        x.indices.new_tensor([[0, 0, 0], [0, 1, 1]]),
        [2, 2],
        1,
    )
    assert torch.autograd.grad(ops.SparseMaxPool2d(2)(ties).features, ties.features)[0].tolist() == [[1], [1]]


def test_a_shared_key_gives_later_layers_the_first_ones_pairs():
    first, second = (ops.SubMConv2d(2, 2, size, bias=False, indice_key="a") for size in ((1, 3), (3, 3)))
    x = cloud([5, 5], 2)
    first(x)
    first.weight.data = second.weight.data[:1]
    assert_close(second(x).features, first(x).features)
    with pytest.raises(ValueError, match="need different keys"):
        second(ops.SparseConv2d(2, 2, 3, 4)(x))
    with pytest.raises(ValueError, match="needs an earlier layer with indice_key='b'"):
        ops.SparseInverseConv2d(2, 2, 3, "b")(x)


@pytest.mark.parametrize("kind", [ops.SubMConv2d, ops.SparseConv2d])
def test_of_rows_at_one_site_the_first_counts(device, kind):
    layer, x = kind(2, 2, 3, bias=False).to(device), cloud([5, 5], 2, device)
    extra = torch.randn(4, 2, device=device, requires_grad=True)
    y = layer(
        ops.SparseConvTensor(torch.cat([x.features, extra]), torch.cat([x.indices, x.indices[:4]]), [5, 5], 2)
    )
    wanted = layer(x).features
    assert not torch.autograd.grad(y.features.sum(), extra, retain_graph=True)[0].any()
    assert_same_function(
        y.features, F.pad(wanted, (0, 0, 0, len(y.features) - len(wanted))), x.features, layer.weight
    )


@pytest.mark.parametrize("kind", [ops.SubMConv2d, ops.SparseConv2d, ops.SparseConvTranspose2d])
@pytest.mark.parametrize("site", [[1, 0, 0], [0, -1, 0], [0, 0, 2**31 - 1]])
def test_a_site_outside_the_grid(device, cuda_kernels, kind, site):
    x = ops.SparseConvTensor(torch.ones(1, 1, device=device), torch.tensor([site], device=device), [4, 4], 1)
    layer = kind(1, 1, 3, bias=False).to(device)
    if cuda_kernels:
        assert not layer(x).features.any()
    else:
        with pytest.raises(ValueError, match=r"within the batch size and spatial shape \(1, 4, 4\)"):
            layer(x)


def test_no_sites_and_a_huge_grid(device):
    layers = ops.SparseSequential(
        ops.SparseConv3d(2, 3, 2, 2), nn.BatchNorm1d(3), ops.SubMConv3d(3, 1, 3)
    ).to(device)
    layers(x := cloud([4, 4, 4], 2, device, share=0)).features.sum().backward()
    assert (x.features.grad.shape, layers[0].weight.grad.any().item()) == ((0, 2), False)
    sites = torch.tensor([[0, 999_999, 5, 999_998]], device=device)
    y = layers.eval()(ops.SparseConvTensor(torch.ones(1, 2, device=device), sites, [10**6] * 3, 1))
    assert y.indices.tolist() == [[0, 499_999, 2, 499_999]]


def test_folding_the_norm():
    layers = ops.SparseSequential(ops.SubMConv2d(2, 3, 3), norm=nn.BatchNorm1d(3), last=nn.ReLU())
    nn.init.normal_(layers.norm.weight), nn.init.normal_(layers.norm.bias)
    layers(x := cloud([6, 6], 2))
    fused = layers.eval().fused()
    assert (len(fused), layers.sparity_dict) == (2, {"0": len(x.indices) / 72})
    assert_close(fused(x).dense(False), layers(x).dense().movedim(1, 3))


def test_initial_weights_have_mmcvs_range():
    weight = ops.SubMConv3d(8, 16, 3).weight
    assert 0.99 < weight.abs().max() * math.sqrt(weight[0].numel()) <= 1
