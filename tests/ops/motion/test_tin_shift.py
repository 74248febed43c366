import itertools

import pytest
import torch
from op_testing import assert_matches

from mmfoundation import ops


def frame_by_frame(clips, shift):
    moved, size = torch.zeros_like(clips), clips.size(2) // shift.size(1)
    for n, t, group in itertools.product(*map(range, (*clips.shape[:2], shift.size(1)))):
        target, channels = t + int(shift[n, group]), slice(group * size, (group + 1) * size)
        if 0 <= target < clips.size(1):
            moved[n, target, channels] = clips[n, t, channels]
    return moved


@pytest.mark.parametrize("pixels", [3, 8])
@pytest.mark.parametrize(
    "shift",
    [
        torch.tensor([[1, -2, 0], [4, -5, -1]], dtype=torch.int32),
        torch.tensor([[1, 2, 255], [0, 3, 1]], dtype=torch.uint8),
        torch.tensor([[2**63 - 1, -(2**63), 2**32], [1, 1 - 2**32, -4]]),
    ],
)
def test_values_and_gradient(device, shift, pixels):
    clips = torch.randn(2, 5, 6, pixels, device=device, requires_grad=True)
    assert_matches(ops.TINShift(), frame_by_frame, clips, shift.to(device))


@pytest.mark.parametrize("shape", [(0, 2, 4, 3), (1, 0, 4, 3), (1, 2, 0, 3), (1, 2, 4, 0)])
def test_empty_clips(device, shape):
    shift = torch.ones(shape[0], 2, dtype=torch.int32, device=device)
    assert ops.tin_shift(torch.ones(shape, device=device), shift).shape == shape


@pytest.mark.parametrize(
    ("shape", "cause"), [((2, 4), "must divide"), ((2, 0), "must divide"), ((1, 3), "shape")]
)
def test_shifts_that_do_not_fit(shape, cause):
    with pytest.raises(ValueError, match=cause):
        ops.tin_shift(torch.ones(2, 3, 6, 1), torch.ones(shape, dtype=torch.int32))
