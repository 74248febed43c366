"""What `roi_pool` and `deform_roi_pool` have in common with `roi_align`."""

import math

import pytest
import torch
from op_testing import only_on, random_rois, with_gradients

from mmfoundation.ops import deform_roi_pool, roi_pool


def moved_pool(maps, rois, size):
    return deform_roi_pool(maps, rois, maps.new_full((len(rois), 2, size, size), 0.5), size)


pytestmark = pytest.mark.parametrize("pool", [roi_pool, moved_pool])


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("row", [[1, 0, 0, 3, 3], [-1, 0, 0, 3, 3], [0, 0, math.nan, 3, 3]])
def test_a_bad_roi_is_refused_or_on_cuda_gives_zeros(device, cuda_kernels, pool, channels, row):
    maps = torch.ones(1, channels, 3, 3, device=device)
    rois = torch.tensor([[0.0, 0, 0, 3, 3], row], device=device)
    if cuda_kernels:
        assert pool(maps, rois, 1).flatten(1).round().tolist() == [[1] * channels, [0] * channels]
    else:
        with pytest.raises(ValueError, match=r"roi 1 (has the batch index|must be finite)"):
            pool(maps, rois, 1)


@pytest.mark.parametrize(("batch", "channels", "count"), [(2, 16, 0), (0, 16, 0), (2, 0, 3)])
def test_empty_inputs(device, pool, batch, channels, count):
    maps = torch.ones(batch, channels, 5, 5, device=device, requires_grad=True)
    pooled, grad = with_gradients(pool, maps, random_rois(count, 2).to(device), 2)
    assert pooled.shape == (count, channels, 2, 2)
    assert torch.equal(grad, torch.zeros_like(maps))


@only_on("cpu", "simt", "cuda")
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.unsanitized
def test_more_than_two_billion_elements(device, pool, memory_format):
    maps = torch.empty(33, 64, 1024, 1024, dtype=torch.half, device=device, memory_format=memory_format)
    maps[32, :, :5, :5] = 1  # On the CPU, pages that are never touched take no memory.
    assert pool(maps, torch.tensor([[32.0, 1, 1, 3, 3]], device=device), 1).flatten().tolist() == [1] * 64
