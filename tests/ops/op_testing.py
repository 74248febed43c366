"""Helpers for the ops' tests, and with them those of `mmfoundation.testing`."""

import pytest
import torch

from mmfoundation.testing import TOLERANCE as TOLERANCE
from mmfoundation.testing import assert_close as assert_close
from mmfoundation.testing import assert_matches as assert_matches
from mmfoundation.testing import relaid as relaid
from mmfoundation.testing import with_gradients as with_gradients

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
HOSTILE = [float("nan"), float("inf"), -float("inf"), 1e30, -1e30, 3e9, -3e9, 1e5, -1e5, 0.0, -0.0, 1e-30]


def only_on(*backends):
    """Narrow the `device` fixture, for a test that is slow or means nothing elsewhere."""
    params = [pytest.param(name, marks=pytest.mark.cuda) if name == "cuda" else name for name in backends]
    return pytest.mark.parametrize("backend", params, indirect=True)


def sprinkled(tensor, values=HOSTILE, share=0.1):
    """A copy in which some elements are replaced by `values`."""
    picks = torch.tensor(values)[torch.randint(len(values), tensor.shape)].to(tensor)
    return torch.where((torch.rand(tensor.shape) < share).to(tensor.device), picks, tensor)


def random_boxes(count, extent=100.0, largest=40.0):
    corners = extent * torch.rand(count, 2)
    return torch.cat([corners, corners + largest * torch.rand(count, 2)], 1)


def random_rois(count, batch, extent=40.0, largest=30.0):
    return torch.cat([torch.randint(batch, (count, 1)), random_boxes(count, extent, largest) - extent / 5], 1)


def hostile_rois(cuda_kernels):
    """RoIs on two small images: some inverted, some absurd, and where the kernels allow it, some bad."""
    rois = random_rois(12, 2, 16, 12)
    rois[:3] = rois[:3, [0, 3, 4, 1, 2]]
    if cuda_kernels:
        return sprinkled(rois)
    rois[:, 1:] = sprinkled(rois[:, 1:]).nan_to_num()
    return rois


def varied_maps(seed, device, groups=1):
    """Two small images, whose channels, size, dtype and layout all change with the seed."""
    torch.manual_seed(seed)
    shape = 2, groups * [2, 20, 32][seed % 3], *torch.randint(1, 14, (2,)).tolist()
    maps = torch.randn(shape).to(device, FLOATS[seed % 4])
    return relaid(maps, ["gaps", "channels_last", "shifted"][seed // 6 % 3]).requires_grad_()


def sample_at(image, y, x):
    """One bilinear sample of a (C, H, W) image. Up to a pixel outside, the edge's value holds."""
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return image.new_zeros(len(image))
    y, x = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
    top, left = (int(torch.as_tensor(position).detach()) for position in (y, x))
    upper, lower = image[:, top], image[:, min(top + 1, height - 1)]
    row = upper + (y - top) * (lower - upper)
    return row[:, left] + (x - left) * (row[:, min(left + 1, width - 1)] - row[:, left])
