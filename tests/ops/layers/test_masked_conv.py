import importlib
import random

import pytest
import torch
from layer_testing import LayerContract, placed
from op_testing import assert_matches, only_on, with_gradients
from torch.nn import functional as F

from mmfoundation.ops import MaskedConv2d, masked_conv2d

module = importlib.import_module("mmfoundation.ops.layers.masked_conv")


def by_multiplying(features, mask, weight, bias, padding, stride, dilation, groups):
    return F.conv2d(features, weight, bias, stride, padding, dilation, groups) * (mask[:, None] > 0)


class TestSparseMask(LayerContract):
    share = 0.1

    def example(self):
        features = torch.randn(2, 4, 7, 9, requires_grad=True)
        return MaskedConv2d(4, 3, 3, padding=1), features, torch.rand(1, 7, 9) < self.share


class TestDenseMask(TestSparseMask):
    share = 0.9


@only_on("cpu", "cuda")
@pytest.mark.parametrize("share", [0, 0.15, 0.8])
@pytest.mark.parametrize("seed", range(10))
def test_random_geometry(device, seed, share, monkeypatch):
    monkeypatch.setattr(module, "_MOST_GATHERED", 100)
    pick = random.Random(seed).choice
    padding, stride, dilation, kernel = (
        (pick(each), pick(each)) for each in ([0, 1, 3], [1, 2], [1, 2], [1, 2, 3])
    )
    groups, batch = pick([1, 1, 2]), pick([1, 3])
    features = torch.randn(batch, 4, 9, 11, requires_grad=pick([False, True]))
    weight = torch.randn(6, 4 // groups, *kernel, requires_grad=True)
    bias = pick([None, torch.randn(6, requires_grad=True)])
    size = F.conv2d(features, weight, bias, stride, padding, dilation, groups).shape[2:]
    mask = share - torch.rand(pick([1, batch]), *size)
    args = placed([features, mask, weight, bias, padding, stride, dilation, groups], device, torch.float64)
    assert_matches(masked_conv2d, by_multiplying, *args)


@only_on("cpu", "cuda")
@pytest.mark.parametrize("wanted", [1, 20])
def test_nan_beyond_the_kernels_reach_stays_out_of_the_output(device, wanted):
    features, mask = torch.ones(1, 1, 6, 6, device=device), torch.zeros(1, 6, 6, device=device)
    features[..., 0, 0], mask.view(-1)[-wanted:] = torch.nan, 1
    output = module.MaskedConv2dFunction.apply(features, mask, torch.ones(1, 1, 3, 3, device=device), None, 1)
    assert (output[0, 0, 0, 0], output[0, 0, 5, 5]) == (0, 4)


@only_on("cpu", "cuda")
def test_an_empty_batch(device):
    layer, x = MaskedConv2d(2, 3, 3).to(device), torch.zeros(0, 2, 5, 5, device=device, requires_grad=True)
    output, grad = with_gradients(layer, x, torch.ones(1, 3, 3, device=device))
    assert (output.shape, grad.shape) == ((0, 3, 3, 3), x.shape)


def test_without_a_mask_it_is_a_plain_convolution():
    layer, x = MaskedConv2d(2, 3, 3, stride=2), torch.randn(1, 2, 7, 7)
    assert torch.equal(layer(x), F.conv2d(x, layer.weight, layer.bias, 2))


def test_bad_arguments_are_named():
    x, mask = torch.zeros(1, 2, 5, 5), torch.zeros(1, 5, 5)
    with pytest.raises(ValueError, match=r"mask must have the shape \(1, 3, 3\), but got \(1, 5, 5\)"):
        MaskedConv2d(2, 3, 3)(x, mask)
    with pytest.raises(ValueError, match=r"features must have the shape \(N, 4, H, W\)"):
        MaskedConv2d(4, 3, 1)(x, mask)
    with pytest.raises(ValueError, match="padding='same'"):
        MaskedConv2d(2, 3, 3, padding="same")(x, mask)
