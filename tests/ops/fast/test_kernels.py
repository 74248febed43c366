"""The CPU kernels under `mmfoundation.fast`, beside torch in float64."""

import pytest
import torch
from torch.nn import functional as F

from mmfoundation.fast import _relayout, _silu, _winograd
from mmfoundation.ops._native import OWN

pytestmark = pytest.mark.parametrize("backend", ["cpu", "baseline"], indirect=True)


def arguments(count, channels, filters, height, width):
    x = torch.randn(count, channels, height, width).contiguous(memory_format=torch.channels_last)
    return x, torch.randn(filters, channels, 3, 3) / channels**0.5, torch.randn(filters)


def exact(x, weight, bias):
    return F.conv2d(x.double(), weight.double(), bias.double(), padding=1).float()


def with_gradients(convolve, args, order=1):
    leaves = [each.detach().requires_grad_() for each in args]
    results = [convolve(*leaves)]
    for _ in range(order):
        results += torch.autograd.grad(
            sum(each.square().sum() for each in results), leaves, create_graph=order > 1
        )
    return results


def assert_close(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=3e-5 * other.abs().max().item())


@pytest.mark.parametrize(
    "shape",
    [(1, 32, 32, 1, 1), (2, 32, 64, 7, 10), (3, 64, 32, 23, 26), (2, 24, 40, 9, 9), (1, 48, 16, 30, 33)],
)
def test_values_and_gradients(backend, shape):
    args = arguments(*shape)
    assert_close(with_gradients(_winograd.convolve, args), with_gradients(exact, args))


def test_second_derivatives(backend):
    args = arguments(1, 32, 32, 5, 6)
    assert_close(with_gradients(_winograd.convolve, args, 2), with_gradients(exact, args, 2))


def test_strided_maps_and_weights_without_a_bias(backend):
    x, weight, bias = arguments(2, 64, 32, 12, 14)
    x, weight = x[:, 32:, ::2, 1:], weight[:, ::2].transpose(2, 3)
    assert_close([_winograd.convolve(x, weight, None)], [exact(x, weight, 0 * bias)])


def test_outputs_that_see_only_zeros_are_exactly_the_bias(backend):
    x, weight, bias = arguments(2, 32, 32, 21, 22)
    x *= torch.rand(2, 32, 21, 22) < 0.003
    is_blank = F.max_pool2d(x.abs().amax(1, keepdim=True), 3, 1, 1) == 0
    got, wanted = _winograd.convolve(x, weight, bias), exact(x, weight, bias)
    assert 0.2 < is_blank.float().mean() < 0.8
    assert torch.equal(got * is_blank, wanted * is_blank)
    assert_close([got], [wanted])


def test_the_number_of_threads_changes_nothing(backend):
    args, threads, kernels = arguments(2, 32, 64, 17, 19), torch.get_num_threads(), OWN.for_device("cpu")
    try:
        torch.set_num_threads(1)
        alone = with_gradients(_winograd.convolve, args)
        torch.set_num_threads(3)
        kernels.split_every_loop(True)
        together = with_gradients(_winograd.convolve, args)
    finally:
        cuts = kernels.split_every_loop(False)
        torch.set_num_threads(threads)
    assert cuts
    assert all(map(torch.equal, alone[:3], together[:3]))  # The bias's gradient is torch's sum.


@pytest.mark.parametrize("shape", [(2, 3, 111, 105), (1, 67, 33, 31), (3, 128, 16, 16)])
def test_changing_the_layout(backend, shape):
    x, slopes = torch.randn(shape, requires_grad=True), torch.randn(shape)
    there = _relayout.channels_last(x)
    back = _relayout.contiguous(there)
    assert there.is_contiguous(memory_format=torch.channels_last)
    assert back.is_contiguous()
    assert torch.equal(there, x)
    assert torch.equal(back, x)
    assert torch.equal(torch.autograd.grad(back, x, slopes)[0], slopes)


@pytest.mark.parametrize("in_place", [False, True])
def test_silu(backend, in_place):
    x = torch.randn(2, 3, 77, 79).mul(8).contiguous(memory_format=torch.channels_last)
    x[0, 0, 0, :7] = torch.tensor([0, 1e-30, -200, 200, torch.inf, -torch.inf, torch.nan])
    wanted, layer = F.silu(x.double()).float(), torch.nn.SiLU(in_place)
    assert _silu.suits(layer, x)
    assert not _silu.suits(layer, x[..., 1:])
    assert not _silu.suits(layer, x.clone().requires_grad_())
    got = _silu.run(layer, x)
    torch.testing.assert_close(got, wanted, rtol=1e-6, atol=1e-36, equal_nan=True, check_stride=True)
    assert (got is x) == in_place
