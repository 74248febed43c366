import math

import numpy as np
import pytest
import torch
import torchvision
from op_testing import (
    assert_close,
    assert_matches,
    hostile_rois,
    only_on,
    random_rois,
    varied_maps,
)

from mmfoundation.ops import RoIAlign, roi_align
from mmfoundation.ops._op import OPS

both_modes = pytest.mark.parametrize("mode", ["avg", "max"])


@pytest.mark.parametrize("channels", [1, 3, 16, 21, 132])
@pytest.mark.parametrize(("size", "ratio", "aligned"), [(7, 0, True), ((3, 9), 2, True), ((1, 2), 0, False)])
def test_average_matches_torchvision(device, channels, size, ratio, aligned):
    maps = torch.randn(3, channels, 19, 23, dtype=torch.float64, device=device, requires_grad=True)
    assert_matches(
        lambda x, r: roi_align(x, r, size, 0.7, ratio, "avg", aligned),
        lambda x, r: torchvision.ops.roi_align(x, r, size, 0.7, ratio, aligned),
        maps,
        random_rois(9, 2).to(maps),
    )


@pytest.mark.parametrize("channels", [2, 18])
def test_maximum_is_the_largest_of_torchvisions_samples(device, channels):
    maps = torch.randn(2, channels, 9, 11, dtype=torch.float64, device=device, requires_grad=True)
    assert_matches(
        lambda x, r: roi_align(x, r, (2, 3), 0.3, 3, "max"),
        lambda x, r: torch.max_pool2d(torchvision.ops.roi_align(x, r, (6, 9), 0.3, 1, True), 3),
        maps,
        random_rois(8, 2).to(maps),
    )


def test_bins_wider_than_the_listed_taps(device):
    maps = torch.randn(1, 16, 50, 70, device=device).contiguous(memory_format=torch.channels_last)
    rois = torch.tensor([[0, -30.0, 2, 90, 45], [0, 3, 3, 9, 49]], device=device)
    oracle = lambda x, r: torchvision.ops.roi_align(x, r, 2, aligned=True)  # noqa: E731
    assert_matches(lambda x, r: roi_align(x, r, 2), oracle, maps.requires_grad_(), rois)


@pytest.mark.parametrize("seed", range(16))
def test_matches_the_reference_on_hostile_rois(device, cuda_kernels, seed):
    maps, rois = varied_maps(seed, device), hostile_rois(cuda_kernels)
    settings = 3, 2, 0.8, [0, 0, 1, 3, 20][seed % 5], seed // 4 % 2 == 1, seed % 7 < 4
    assert_matches(OPS["roi_align"], OPS["roi_align"].reference, maps, rois.to(device), *settings)


@both_modes
@pytest.mark.parametrize(
    "row", [[1, 0, 0, 3, 3], [-1, 0, 0, 3, 3], [math.nan, 0, 0, 3, 3], [0, 0, math.inf, 3, 3]]
)
def test_a_bad_roi_is_refused_or_on_cuda_gives_zeros(device, cuda_kernels, mode, row):
    maps, rois = torch.ones(1, 16, 3, 3, device=device), torch.tensor([[0.0, 0, 0, 3, 3], row], device=device)
    if cuda_kernels:
        assert roi_align(maps, rois, 1, pool_mode=mode)[:, :, 0, 0].round().tolist() == [[1] * 16, [0] * 16]
    else:
        with pytest.raises(ValueError, match=r"roi 1 (has the batch index|must be finite)"):
            roi_align(maps, rois, 1, pool_mode=mode)


def test_a_diverged_roi_needs_no_more_memory_and_an_inverted_one_is_zero(device):
    rois = torch.tensor([[0, 0, 0, 1e5, 1e5], [0, 2, 2, 0, 0]], device=device)
    pooled = roi_align(torch.ones(1, 1, 9, 9, device=device), rois, 7)
    assert pooled[0, 0, 0, 0].item() == pytest.approx((10 / 14286) ** 2, rel=1e-3)
    assert pooled.count_nonzero() == 1


def test_maximum_has_no_floor_and_passes_nan_on(device):
    maps = torch.tensor([[[[-3e4, -2e4]], [[math.nan, 1]]]], device=device)
    pooled = roi_align(maps, torch.tensor([[0.0, 0, 0, 2, 1]], device=device), 1, pool_mode="max")
    assert_close(pooled.flatten(), torch.tensor([-2e4, math.nan]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_coordinates_are_not_rounded_to_the_features_dtype(device, dtype):
    maps = (torch.arange(4000, device=device) % 2).to(dtype).view(1, 1, 1, -1)
    rois = torch.tensor([[0, 3000.25, 0, 3001.25, 1]], device=device)
    assert roi_align(maps, rois, 1).item() == 0.25


@both_modes
@pytest.mark.parametrize(("batch", "channels", "count"), [(2, 16, 0), (0, 16, 0), (2, 0, 3)])
def test_empty_inputs(device, mode, batch, channels, count):
    maps = torch.ones(batch, channels, 5, 5, device=device, requires_grad=True)
    pooled = roi_align(maps, random_rois(count, 2).to(device), (2, 3), pool_mode=mode)
    assert pooled.shape == (count, channels, 2, 3)
    assert torch.equal(torch.autograd.grad(pooled.sum(), maps)[0], torch.zeros_like(maps))


@only_on("cpu", "simt", "cuda")
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.unsanitized
def test_more_than_two_billion_elements(device, memory_format):
    maps = torch.empty(33, 64, 1024, 1024, dtype=torch.half, device=device, memory_format=memory_format)
    maps[32, :, :4, :4] = 1  # On the CPU, pages that are never touched take no memory.
    assert (
        roi_align(maps, torch.tensor([[32.0, 1, 1, 3, 3]], device=device), 1).flatten().tolist() == [1] * 64
    )


def test_an_average_does_not_hold_on_to_its_input():
    leaf = torch.randn(1, 8, 6, 6).contiguous(memory_format=torch.channels_last).requires_grad_()
    maps = leaf * 1
    pooled = roi_align(maps, torch.tensor([[0.0, 0, 0, 6, 6]]), 1)
    maps.relu_()
    assert_close(torch.autograd.grad(pooled.sum(), leaf)[0], torch.full_like(leaf, 1 / 36))


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_the_layer_compiles_with_inductor(device):
    layer = RoIAlign(3, 0.5, 2)
    compiled = torch.compile(lambda x, r: layer(x * 2, r) + 1, fullgraph=True, dynamic=True)
    for side, count in [(9, 4), (12, 6)]:
        maps = torch.randn(2, 16, side, side, device=device, requires_grad=True)
        oracle = lambda x, r: torchvision.ops.roi_align(x * 2, r, 3, 0.5, 2, True) + 1  # noqa: E731
        assert_matches(compiled, oracle, maps, random_rois(count, 2).to(device))


def test_the_layer_takes_old_keywords_and_numpy_sizes():
    with pytest.warns(DeprecationWarning, match="output_size"):
        assert RoIAlign(out_size=np.int64(7)).output_size == (7, 7)
    assert repr(RoIAlign(np.array([2, 3]))).startswith("RoIAlign(output_size=(2, 3), spatial_scale=1.0,")


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (dict(input=torch.ones(1, 4, 4)), ValueError, r"input must have the shape \(N, C, H, W\)"),
        (dict(input=torch.ones(1, 1, 0, 4)), ValueError, "height and width"),
        (dict(rois=torch.ones(2, 4)), ValueError, r"rois must have the shape \(R, 5\), but got \(2, 4\)"),
        (dict(output_size=0), ValueError, "output_size"),
        (dict(output_size=(1, 2, 3)), ValueError, "output_size"),
        (dict(output_size=2.5), TypeError, "output_size"),
        (dict(spatial_scale=math.nan), ValueError, "spatial_scale"),
        (dict(sampling_ratio=10**6), ValueError, "sampling_ratio"),
        (dict(pool_mode="sum"), ValueError, "'avg', 'max', but got 'sum'"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        roi_align(**dict(input=torch.ones(1, 1, 4, 4), rois=torch.zeros(1, 5), output_size=2) | change)
