import itertools
import math

import pytest
import torch
import torchvision
from op_testing import (
    assert_close,
    assert_matches,
    hostile_rois,
    random_rois,
    sprinkled,
    varied_maps,
)

from mmfoundation.ops import RoIPool, roi_pool
from mmfoundation.ops._op import OPS


def by_definition(maps, rois, size, scale):
    def overlapped(low, high, index, bins):
        start, length = low * scale, (high + 1 - low) * scale / bins
        edges = math.floor(start + index * length), math.ceil(start + (index + 1) * length)
        return slice(*(max(edge, 0) for edge in edges))

    bins = []
    for (image, x1, y1, x2, y2), y, x in itertools.product(rois.tolist(), *map(range, size)):
        pixels = maps[int(image), :, overlapped(y1, y2, y, size[0]), overlapped(x1, x2, x, size[1])]
        bins.append(pixels.flatten(1).max(1).values if pixels.numel() else maps.new_zeros(maps.size(1)))
    return torch.stack(bins).view(len(rois), *size, -1).permute(0, 3, 1, 2)


@pytest.mark.parametrize(("channels", "size"), [(1, (7, 7)), (16, (1, 2)), (21, (3, 2)), (132, (8, 9))])
def test_matches_the_definition_and_the_first_of_equals_wins(device, channels, size):
    maps = torch.randint(-9, 3, (3, channels, 13, 17), device=device).float().requires_grad_()
    rois = random_rois(4, 2, 20).to(device)
    assert_matches(RoIPool(size, 0.7), lambda x, r: by_definition(x, r, size, 0.7), maps, rois)


def test_agrees_with_torchvision_only_where_no_corner_needs_rounding(device):
    maps = torch.randn(2, 16, 30, 30, device=device, requires_grad=True)
    rois = random_rois(20, 2).to(device)
    assert_matches(RoIPool(4), torchvision.ops.RoIPool(4, 1), maps, rois.round())
    assert not torch.equal(roi_pool(maps, rois, 4).cpu(), torchvision.ops.roi_pool(maps.cpu(), rois.cpu(), 4))


def test_edges_on_whole_numbers_round_as_in_the_reference(device):
    maps = torch.arange(300.0, device=device).view(1, 1, 1, -1).requires_grad_()
    rois = torch.tensor(
        [[0.0, x, 0, x + width, 0] for x in (-20, 0, 3) for width in range(20, 70)], device=device
    )
    assert_matches(OPS["roi_pool"], OPS["roi_pool"].reference, maps, rois, 1, 7, 1.0)


@pytest.mark.parametrize("seed", range(16))
def test_matches_the_reference_on_hostile_values(device, cuda_kernels, seed):
    maps, rois = varied_maps(seed, device), hostile_rois(cuda_kernels).to(device)
    maps.data.copy_(sprinkled(maps, [math.nan, math.inf, -math.inf, -math.inf]))
    assert_matches(OPS["roi_pool"], OPS["roi_pool"].reference, maps, rois, 3, 2, 0.8)


def test_a_maximum_has_no_floor_and_an_inverted_roi_is_zero(device):
    maps = torch.tensor([[[[-math.inf, -math.inf]], [[1, math.nan]]]], device=device)
    pooled = roi_pool(maps, torch.tensor([[0.0, 0, 0, 1, 0], [0, 1.5, 0, 0.4, 0]], device=device), 1)
    assert_close(pooled.flatten(), torch.tensor([-math.inf, math.nan, 0, 0]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(rois=torch.ones(2, 4)), r"rois must have the shape \(R, 5\)"),
        (dict(input=torch.ones(()).expand(1, 1, 2**16, 2**15)), "height times the width"),
        (dict(output_size=(2, 0)), "output_size"),
        (dict(spatial_scale=-1), "spatial_scale"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        roi_pool(**dict(input=torch.ones(1, 1, 4, 4), rois=torch.zeros(1, 5), output_size=2) | change)
