import random

import pytest
import torch
from layer_testing import LayerContract, placed
from op_testing import (
    FLOATS,
    assert_close,
    assert_matches,
    only_on,
    random_boxes,
    relaid,
    sprinkled,
    with_gradients,
)
from torch.nn import functional as F

from mmfoundation.ops import SimpleRoIAlign, point_sample, rel_roi_point_to_rel_img_point
from mmfoundation.ops._bilinear import sample_padded


class TestPointSample(LayerContract):
    def example(self):
        return (
            point_sample,
            torch.randn(2, 3, 5, 6, requires_grad=True),
            torch.rand(2, 7, 2, requires_grad=True),
        )


class TestPointSampleOnKernels(LayerContract):
    def example(self):
        return point_sample, torch.randn(2, 8, 5, 6, requires_grad=True), torch.rand(2, 7, 2)


class TestSimpleRoIAlign(LayerContract):
    def example(self):
        rois = torch.tensor([[1, 1.5, 2, 9, 8], [0, -3, 0, 20, 7]])
        return SimpleRoIAlign(3, 0.5, aligned=False), torch.randn(2, 3, 5, 6, requires_grad=True), rois


@only_on("cpu", "cuda")
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("shape", [(2, 9, 2), (2, 3, 4, 2)])
def test_points_are_sampled_bilinearly(device, shape, align_corners):
    def in_pixels(maps, points, align_corners):
        size = torch.tensor([6, 5])
        x, y = (points * (size - 1) if align_corners else points * size - 0.5).unbind(-1)
        return sample_padded(maps, y, x)

    maps, points = torch.randn(2, 3, 5, 6).requires_grad_(), (1.6 * torch.rand(shape) - 0.3).requires_grad_()
    assert_matches(point_sample, in_pixels, *placed([maps, points], device), align_corners)


@pytest.mark.parametrize("seed", range(12))
def test_kernels_equal_grid_sample_and_give_zero_at_hostile_points(device, seed):
    def by_grid_sample(maps, points, align_corners):
        grid = 2 * points.double().nan_to_num(-1e3).clamp(-1e3, 1e3) - 1
        samples = F.grid_sample(maps.double(), grid, align_corners=align_corners)
        return samples.where(points.isfinite().all(3)[:, None], 0).to(maps.dtype)

    pick = random.Random(seed).choice
    maps = torch.randn(pick([1, 2]), pick([8, 20, 132]), pick([1, 4]), pick([1, 3, 11])).to(
        device, pick(FLOATS)
    )
    maps = relaid(maps, pick(["reversed", "gaps", "shifted", "channels_last"])).requires_grad_()
    points = sprinkled(1.6 * torch.rand(len(maps), pick([2, 9]), pick([1, 33]), 2) - 0.3)
    assert_matches(point_sample, by_grid_sample, maps, points.to(device, pick(FLOATS)), pick([False, True]))


@only_on("cpu", "simt")
@pytest.mark.unsanitized
def test_offsets_past_32_bits(device):
    near, points = torch.randn(2, 8, 2, 3).half(), torch.rand(2, 5, 2)
    far = torch.empty_strided(near.shape, (2**31 + 8, 6, 3, 1), dtype=near.dtype).copy_(near)
    assert torch.equal(point_sample(far, points), point_sample(near, points))


@only_on("cpu", "cuda")
def test_points_are_not_rounded_to_the_dtype_of_the_maps(device):
    maps = (torch.arange(4000, device=device) == 3001).view(1, 1, 1, -1).bfloat16()
    point = torch.tensor([[[3001.5 / 4000, 0.5]]], device=device)
    assert_close(point_sample(maps, point), torch.ones(1, 1, 1))
    assert point_sample(maps, point + 1e-4, mode="nearest", padding_mode="border").item() == 1


@only_on("cpu", "cuda")
@pytest.mark.parametrize(("batch", "channels", "count"), [(0, 8, 5), (2, 0, 5), (2, 3, 0)])
def test_empty_inputs(device, batch, channels, count):
    maps = torch.zeros(batch, channels, 4, 4, device=device, requires_grad=True)
    output, grad = with_gradients(point_sample, maps, torch.rand(batch, count, 2, device=device))
    assert (output.shape, grad.shape) == ((batch, channels, count), maps.shape)
    output, grad = with_gradients(SimpleRoIAlign(3, 1), maps, torch.zeros(0, 5, device=device))
    assert (output.shape, grad.shape) == ((0, channels, 3, 3), maps.shape)


@only_on("cpu", "cuda")
@pytest.mark.parametrize("img", [(10, 20), torch.Size([10, 20]), torch.zeros(1, 1, 10, 20)], ids=type)
@pytest.mark.parametrize("columns", [4, 5])
def test_points_in_regions_become_points_in_the_map(device, img, columns):
    rois = torch.tensor([[1, 4, 2, 12, 18]], device=device).half()[:, -columns:]
    points = torch.tensor([[[0, 0], [0.5, 1]]], device=device, requires_grad=True)
    convert = torch.compile(rel_roi_point_to_rel_img_point, fullgraph=True, backend="eager")
    for got in (function(rois, points, img, 0.5) for function in (rel_roi_point_to_rel_img_point, convert)):
        assert (got.dtype, got.requires_grad) == (torch.float32, False)
        assert_close(got, torch.tensor([[[0.1, 0.1], [0.2, 0.9]]]))
    assert rel_roi_point_to_rel_img_point(rois[:0], points[:0], img).shape == (0, 2, 2)


@only_on("cpu", "cuda")
@pytest.mark.parametrize("aligned", [False, True])
def test_simple_roi_align_samples_the_middles_of_bins_in_the_order_of_the_rois(device, aligned):
    def by_points(maps, rois):
        middles = (F.affine_grid(torch.eye(2, 3)[None], [1, 1, 3, 4], False) + 1) / 2
        points = rel_roi_point_to_rel_img_point(rois, middles.view(1, 12, 2).expand(9, -1, -1), maps, 0.25)
        return point_sample(maps[rois[:, 0].long()], points.view(9, 3, 4, 2), not aligned)

    rois = torch.cat([torch.randint(3, (9, 1)), random_boxes(9, extent=50) - 15], 1)
    rois[0, 1:] = torch.tensor([20, 18, 3, 2])
    maps = torch.randn(3, 6, 7, 9, requires_grad=True)
    assert_matches(SimpleRoIAlign((3, 4), 0.25, aligned), by_points, *placed([maps, rois], device))


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"points must have the shape \(2, P, 2\), but got \(1, 5, 2\)"):
        point_sample(torch.zeros(2, 1, 3, 3), torch.zeros(1, 5, 2))
    with pytest.raises(ValueError, match=r"rel_roi_points must have the shape \(3, P, 2\)"):
        rel_roi_point_to_rel_img_point(torch.zeros(3, 5), torch.zeros(2, 1, 2), (4, 4))
    with pytest.raises(ValueError, match="img must be"):
        rel_roi_point_to_rel_img_point(torch.zeros(3, 5), torch.zeros(3, 1, 2), (4, 4, 3))
