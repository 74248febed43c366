import random

import pytest
import torch
from op_testing import FLOATS, assert_close, assert_matches, only_on, relaid, with_gradients
from resampling_testing import by_definition, forbid_references, penalty_gradients

from mmfoundation.ops import downsample2d, filter2d, upfirdn2d, upsample2d


def assert_as_defined(x, filter, *options):
    def oracle(x, filter):
        return by_definition(x, filter, *options).to(x.dtype)

    assert_matches(lambda *args: upfirdn2d(*args, *options), oracle, x.requires_grad_(), filter)


def test_an_impulse_gives_the_filter(device):
    x, filter = torch.ones(1, 1, 1, 1, device=device), torch.tensor([[1.0, 2, 3], [4, 5, 6]], device=device)
    assert upfirdn2d(x, filter, padding=(2, 1))[0, 0].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert upfirdn2d(x, filter, padding=(2, 1), flip_filter=True)[0, 0].tolist() == [[6, 5, 4], [3, 2, 1]]
    assert upfirdn2d(x, filter[0, :2], padding=1, gain=3)[0, 0].tolist() == [[3, 6], [6, 12]]
    assert upfirdn2d(x, None, up=(3, 1), padding=(1, 0, 0, 0))[0, 0].tolist() == [[0, 1, 0, 0]]


@pytest.mark.parametrize("seed", range(16))
def test_any_factors_pads_and_filter(device, seed):
    pick = random.Random(seed).choice
    x = torch.randn(pick([1, 2]), pick([1, 3, 16, 19]), pick([12, 13]), pick([12, 17, 35]))
    x = relaid(x.to(device, FLOATS[seed % 4]), pick(["gaps", "shifted", "channels_last", None]))
    filter = torch.randn(pick([(1, 1), (4, 4), (2, 5), (1,), (3,), (6,)]), device=device)
    up, down = ((pick([1, 2, 3, 4]), pick([1, 2, 5])) for _ in range(2))
    assert_as_defined(x, filter, up, down, [pick(range(-3, 9)) for _ in range(4)], pick([False, True]), 0.7)


@pytest.mark.parametrize(("shape", "up", "down"), [((4, 4), 2, 1), ((4, 4), 1, 2), ((12,), 3, 2)])
def test_maps_of_many_tiles(device, shape, up, down):
    x, filter = torch.randn(1, 2, 70, 270, device=device), torch.randn(shape, device=device)
    assert_as_defined(x, filter, (up, up), (down, down), (2, 1, 2, 1))


@only_on("cpu", "baseline")
@pytest.mark.parametrize("seed", range(8))
def test_doubling_at_any_offset_and_width(device, seed):
    pick = random.Random(seed).choice
    x = torch.randn(2, 2, pick([5, 6, 37]), pick([16, 17, 23, 41]), dtype=FLOATS[seed % 4])
    pads = [pick(range(-3, 9)) for _ in range(4)]
    assert_as_defined(x, torch.randn(4, 4), (2, 2), (1, 1), pads, pick([False, True]), 0.7)


@pytest.mark.parametrize("taps", [45, 110])
def test_a_filter_too_long_for_the_usual_buffers(device, taps):
    x, filter = torch.randn(1, 2, 9, 8, device=device), torch.randn(taps, device=device)
    assert_as_defined(x, filter, (1, 1), (1, 1), [taps // 2] * 4)


@pytest.mark.parametrize("use_custom_op", [True, False])
def test_a_crop_may_pass_the_other_edge(device, use_custom_op):
    x = torch.ones(1, 1, 2, 2, device=device)
    assert upfirdn2d(x, None, padding=(-5, 6, 4, -5), use_custom_op=use_custom_op).tolist() == [[[[0, 0, 0]]]]


@only_on("cpu")
def test_the_three_shorthands_keep_a_ramp_in_its_place(device):
    def ramp(side):
        centres = (torch.arange(side) + 0.5) / side
        return (centres + 3 * centres[:, None])[None, None]

    even, odd = torch.tensor([1.0, 3, 3, 1]) / 8, torch.tensor([1.0, 2, 1]) / 4
    for got, side in (
        (upsample2d(ramp(8), even), 16),
        (downsample2d(ramp(8), even), 4),
        (filter2d(ramp(8), odd), 8),
    ):
        assert_close(got[..., 1:-1, 1:-1], ramp(side)[..., 1:-1, 1:-1])
    assert upsample2d(ramp(8), odd, up=(3, 2), padding=(1, -2)).shape == (1, 1, 12, 26)


def test_second_derivatives_run_on_the_kernels(device, monkeypatch):
    x = torch.randn(2, 3, 5, 6, dtype=torch.float64, requires_grad=True)
    filter, options = torch.randn(4, 3).double(), [(2, 3), (3, 2), (2, 1, 0, 4)]
    forbid_references(monkeypatch)
    (got,) = penalty_gradients(lambda x: upfirdn2d(x.to(device), filter.to(device), *options), x)
    assert_close(got, *penalty_gradients(lambda x: by_definition(x, filter, *options), x))


@only_on("cpu")
def test_a_filter_can_be_learnt(device):
    x, filter = (torch.randn(shape).double().requires_grad_() for shape in [(1, 2, 5, 6), (3,)])
    assert_matches(upfirdn2d, by_definition, x, filter)


@pytest.mark.parametrize("shape", [(0, 2, 3, 3), (2, 0, 3, 3), (2, 2, 0, 3), (2, 2, 3, 0)])
def test_empty_inputs(device, shape):
    x = torch.zeros(shape, device=device, requires_grad=True)
    output, grad = with_gradients(upfirdn2d, x, torch.ones(3, device=device), 1, 1, 2)
    assert (output.shape, grad.shape) == ((*shape[:2], shape[2] + 2, shape[3] + 2), shape)
    assert not output.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(up=0), "up must be between 1 and"),
        (dict(down=(1, -2)), "down must be between 1 and"),
        (dict(padding=(1, 2, 3)), "padding must be one integer, two or four"),
        (dict(padding=0.5), "padding must hold integers"),
        (dict(padding=1 << 40), "padding must be between"),
        (dict(padding=-1), r"\(3, 3\), must fit in .* \(2, 2\)"),
        (dict(filter=torch.ones(0)), "each side of filter must be between 1 and"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        upfirdn2d(torch.ones(1, 1, 4, 4), **dict(filter=torch.ones(3)) | options)
