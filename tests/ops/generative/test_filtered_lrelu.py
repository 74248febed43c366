import random

import pytest
import torch
from op_testing import FLOATS, assert_matches, only_on, relaid, with_gradients
from resampling_testing import by_definition, forbid_references, penalty_gradients

from mmfoundation.ops import filtered_lrelu


def step_by_step(
    x, filter_up, filter_down, bias, up, down, pads, gain=2**0.5, slope=0.2, clamp=None, flip=False
):
    maps = x.double() if bias is None else x.double() + bias[:, None, None]
    maps = by_definition(maps, filter_up, (up, up), (1, 1), pads, flip, up**2)
    maps = gain * torch.where(maps > 0, maps, slope * maps)
    maps = maps if clamp is None else maps.clamp(-clamp, clamp)
    return by_definition(maps, filter_down, (1, 1), (down, down), flip=flip).to(x.dtype)


def eighths(shape, device):
    """Sums of their products are exact, so no rounding can move one across the activation's bend."""
    return None if shape is None else torch.randint(-8, 9, shape, device=device) / 8


@pytest.mark.parametrize("seed", range(12))
def test_any_factors_pads_and_filters(device, seed):
    pick = random.Random(seed).choice
    x = eighths((2, pick([1, 3, 17]), 12, pick([13, 20])), device).to(FLOATS[seed % 4])
    x = relaid(x, pick(["gaps", "channels_last", None])).requires_grad_()
    filters = [eighths(pick([None, (6,), (5,), (3, 4)]), device) for _ in range(2)]
    bias = eighths(x.shape[1:2], device).requires_grad_() if seed % 3 else None
    rates = pick([1, 2, 4]), pick([1, 2, 3]), [pick([-1, 0, 7]), 1, 2, pick([-2, 5])]
    options = 1.5, 0.25, pick([None, 2.1]), pick([False, True])
    assert_matches(filtered_lrelu, step_by_step, x, *filters, bias, *rates, *options)


@pytest.mark.parametrize(("up", "shape_down"), [(2, (12,)), (4, (12, 12))])
def test_layers_of_stylegan3_across_many_tiles(device, up, shape_down):
    x, bias = (eighths(shape, device).requires_grad_() for shape in [(1, 2, 80 // up, 280 // up), (2,)])
    filters = eighths((6 * up,), device), eighths(shape_down, device)
    assert_matches(filtered_lrelu, step_by_step, x, *filters, bias, up, 2, [9, 8, 9, 8])


@only_on("cpu", "simt", "cuda")
@pytest.mark.unsanitized
def test_the_forward_pass_allocates_only_its_output(device):
    x, taps = torch.randn(1, 2, 64, 64, device=device, requires_grad=True), torch.randn(8, device=device)
    with torch.autograd.profiler.profile(
        profile_memory=True, use_device="cuda" if x.is_cuda else None
    ) as run:
        output = filtered_lrelu(x, taps, taps, up=4, down=4, padding=7)
    sizes = [max(event.cpu_memory_usage, event.device_memory_usage) for event in run.function_events]
    assert output.nbytes <= max(sizes) < 2 * output.nbytes


def test_second_derivatives_run_on_the_kernels(device, monkeypatch):
    x, bias = (torch.randn(shape).double().requires_grad_() for shape in [(2, 3, 5, 6), (3,)])
    taps, options = torch.randn(4).double() / 2, [2, 2, (3, 2, 1, 4), 1.5, 0.3, 2.0]

    def ours(x, bias):
        return filtered_lrelu(*(each.to(device) for each in (x, taps, taps, bias)), *options)

    forbid_references(monkeypatch)
    wanted = penalty_gradients(lambda x, bias: step_by_step(x, taps, taps, bias, *options), x, bias)
    torch.testing.assert_close(penalty_gradients(ours, x, bias), wanted)


@only_on("cpu")
def test_filters_can_be_learnt(device):
    tensors = [torch.randn(shape).double().requires_grad_() for shape in [(1, 2, 5, 6), (4,), (2, 3), (2,)]]
    assert_matches(filtered_lrelu, step_by_step, *tensors, 2, 2, [1, 2, 3, 0])


def test_an_empty_batch(device):
    x = torch.ones(0, 2, 3, 4, device=device, requires_grad=True)
    output, grad = with_gradients(lambda x: filtered_lrelu(x, up=2), x)
    assert (output.shape, grad.shape) == ((0, 2, 6, 8), x.shape)


def test_the_second_filter_must_fit_too():
    with pytest.raises(ValueError, match=r"\(9, 9\), must fit in .* \(8, 6\)"):
        filtered_lrelu(torch.ones(1, 1, 3, 4), None, torch.ones(9), up=2)
