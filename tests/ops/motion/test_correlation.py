import itertools

import pytest
import torch
from op_testing import assert_matches, only_on
from torch.nn import functional as F

from mmfoundation import ops


def by_rolling(first, second, kernel_size=1, max_displacement=1, dilation_patch=1, **window):
    """Rolls the second map, blanks what wraps around, and has a convolution do the sums."""
    (height, width), reach = first.shape[2:], range(-max_displacement, max_displacement + 1)
    step_y, step_x = torch.tensor(dilation_patch).expand(2).tolist()
    ones = first.new_ones(1, first.size(1), *torch.tensor(kernel_size).expand(2).tolist())
    planes = []
    for i, j in itertools.product(reach, reach):
        y, x = torch.arange(height)[:, None] + i * step_y, torch.arange(width) + j * step_x
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        planes.append(
            F.conv2d(first * second.roll((-i * step_y, -j * step_x), (2, 3)) * inside, ones, **window)
        )
    return torch.cat(planes, 1).unflatten(1, (len(reach), len(reach)))


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((2, 9, 11, 35), dict(max_displacement=2, dilation_patch=2)),
        ((1, 3, 5, 16), dict(max_displacement=5)),
        ((1, 2, 1, 1), dict(max_displacement=0)),
        ((2, 1, 3, 4), dict(dilation_patch=(2, 50))),
        ((1, 4, 9, 8), dict(kernel_size=3, stride=2, padding=1, dilation=2)),
        ((1, 2, 6, 7), dict(kernel_size=(1, 2), stride=(3, 1), padding=(2, 0))),
    ],
)
def test_volume_and_gradients(device, shape, settings):
    maps = (torch.randn(shape, device=device, requires_grad=True) for _ in range(2))
    assert_matches(ops.Correlation(**settings), lambda *pair: by_rolling(*pair, **settings), *maps)


@only_on("cpu")
def test_the_peak_lies_at_the_motion(device):
    first = F.normalize(torch.randn(1, 32, 12, 12), dim=1)
    volume = ops.Correlation(max_displacement=3)(first, first.roll((2, -1), (2, 3)))
    assert volume[0, :, :, 5, 5].argmax() == (3 + 2) * 7 + (3 - 1)


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (1, 0, 3, 4), (1, 2, 0, 4), (1, 2, 3, 0)])
def test_empty_maps(device, shape):
    maps = torch.ones(shape, device=device, requires_grad=True)
    volume = ops.Correlation()(maps, maps)
    assert volume.shape == (shape[0], 3, 3, *shape[2:])
    assert not volume.any()
    assert torch.autograd.grad(volume.sum(), maps)[0].shape == shape


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (dict(max_displacement=-1), "max_displacement must"),
        (dict(dilation_patch=0), "dilation_patch must"),
        (dict(stride=0), "stride must"),
        (dict(padding=-1), "padding must"),
        (dict(kernel_size=3, dilation=2), "spans 5 of 4"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ValueError, match=cause):
        ops.Correlation(**settings)(*torch.ones(2, 1, 1, 4, 4))


def test_maps_of_two_shapes_are_refused():
    with pytest.raises(ValueError, match=r"input2 must have the shape \(1, 2, 3, 4\)"):
        ops.Correlation()(torch.ones(1, 2, 3, 4), torch.ones(1, 2, 3, 5))
