import itertools
import math

import pytest
import torch
from op_testing import assert_close, assert_matches, only_on, sample_at, sprinkled, with_gradients

from mmfoundation import ops


def sample_by_sample(maps, beziers, height, width, scale, ratio, aligned):
    pooled = maps.new_zeros(len(beziers), maps.size(1), height, width)
    for r, i, j in itertools.product(range(len(beziers)), range(height), range(width)):
        points, u, v = beziers[r, 1:].view(8, 2) * scale, j / width, i / height
        weights = [math.comb(3, k) * u**k * (1 - u) ** (3 - k) for k in range(4)]
        centre = (
            sum(w * ((1 - v) * points[k] + v * points[7 - k]) for k, w in enumerate(weights)) - aligned / 2
        )
        extent = torch.maximum((points[0] - points[3]).abs(), (points[4] - points[7]).abs())
        positions = []
        for middle, length, bins in zip(centre.tolist(), extent.tolist(), (width, height), strict=True):
            side = max(length, 1 - aligned) / bins
            count = ratio or math.ceil(side)
            positions.append([middle + side * ((k + 0.5) / count - 0.5) for k in range(count)])
        samples = [sample_at(maps[int(beziers[r, 0])], y, x) for x, y in itertools.product(*positions)]
        pooled[r, :, i, j] = sum(samples) / max(len(samples), 1)
    return pooled


@pytest.mark.parametrize(("channels", "ratio", "aligned"), [(3, 0, True), (16, 2, False), (20, 0, False)])
def test_bins_and_gradient(device, channels, ratio, aligned):
    torch.manual_seed(channels)
    maps = torch.randn(2, channels, 7, 9, dtype=torch.float64, device=device, requires_grad=True)
    beziers = torch.cat([torch.tensor([[1], [0]]), 26 * torch.rand(2, 16) - 5], 1).to(maps)
    layer = ops.BezierAlign((2, 3), 0.5, ratio, aligned)
    assert_matches(layer, lambda *args: sample_by_sample(*args, 2, 3, 0.5, ratio, aligned), maps, beziers)


def test_level_text_is_cropped_but_only_with_a_sampling_ratio(device):
    maps = torch.randn(1, 2, 8, 12, device=device)
    beziers = torch.tensor([[0.0, 2, 1, 4, 1, 6, 1, 8, 1, 8, 5, 6, 5, 4, 5, 2, 5]], device=device)
    assert_close(ops.bezier_align(maps, beziers, (4, 6), 1, 1, False), maps[:, :, 1:5, 2:8])
    assert not ops.bezier_align(maps, beziers, (4, 6)).any()
    assert ops.bezier_align(maps, beziers[:0], (4, 6)).shape == (0, 2, 4, 6)


@pytest.mark.parametrize("channels", [2, 16])
def test_hostile_curves_stay_within_the_values(device, cuda_kernels, channels):
    torch.manual_seed(channels)
    maps, beziers = torch.rand(2, channels, 7, 9, device=device, requires_grad=True), 8 * torch.rand(12, 17)
    beziers = sprinkled(beziers) if cuda_kernels else sprinkled(beziers).nan_to_num()
    beziers[:, 0] = torch.arange(12) % (3 if cuda_kernels else 2)
    pooled, grad = with_gradients(ops.BezierAlign(2, 1, 0), maps, beziers.to(device))
    assert 0 <= pooled.min() < pooled.max() <= 1
    assert grad.isfinite().all()


@only_on("cpu")
def test_a_curve_on_no_image_is_refused(device):
    with pytest.raises(ValueError, match="batch index 1"):
        ops.bezier_align(torch.ones(1, 1, 4, 4), torch.ones(1, 17), 2)
