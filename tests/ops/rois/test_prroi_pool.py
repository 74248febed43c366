import pytest
import torch
from op_testing import assert_close, assert_matches, hostile_rois, random_rois, with_gradients
from torch.nn import functional as F

from mmfoundation import ops


def by_quadrature(maps, rois, size, scale):
    """Between whole coordinates the surface is bilinear, so the midpoint of each piece gives its mean."""

    def pieces(start, stop, bins, pixels):
        edges = start + (stop - start) * torch.linspace(0, 1, bins + 1, dtype=torch.float64)[:, None]
        cuts = torch.arange(-1.0, pixels + 1).double().clamp(edges[:-1], edges[1:])
        return (cuts[:, 1:] + cuts[:, :-1]) / (pixels - 1) - 1, cuts.diff() / (stop - start) * bins

    pooled = []
    for index, (x1, y1, x2, y2) in zip(rois[:, 0].long(), rois[:, 1:].double() * scale, strict=True):
        (y, heights), (x, widths) = (
            pieces(y1, y2, size[0], maps.size(2)),
            pieces(x1, x2, size[1], maps.size(3)),
        )
        grid = torch.stack(torch.meshgrid(x.flatten(), y.flatten(), indexing="xy"), 2)
        values = F.grid_sample(maps[index, None].double(), grid[None], align_corners=True)
        pooled.append(torch.einsum("ciajb,ia,jb->cij", values.view(-1, *y.shape, *x.shape), heights, widths))
    return torch.stack(pooled).to(maps.dtype)


@pytest.mark.parametrize(("channels", "size"), [(3, (2, 3)), (20, (8, 5))])
def test_means_and_both_gradients(device, channels, size):
    torch.manual_seed(channels)
    maps = torch.randn(2, channels, 9, 11, dtype=torch.float64, device=device, requires_grad=True)
    rois = random_rois(6, 2, 20, 16).to(maps).requires_grad_()
    assert_matches(ops.PrRoIPool(size, 0.5), lambda *args: by_quadrature(*args, size, 0.5), maps, rois)


def test_a_thin_region_keeps_its_digits(device):
    maps, rois = torch.randn(1, 2, 6, 6), torch.tensor([[0, 2.3, 1.2, 2.3001, 3.9]])
    assert_close(ops.prroi_pool(maps.to(device), rois.to(device), 2), by_quadrature(maps, rois, (2, 2), 1))


def test_empty_and_inverted_regions_give_zeros(device):
    maps = torch.randn(1, 2, 6, 6, device=device, requires_grad=True)
    rois = torch.tensor(
        [[0.0, 2, 1, 2, 4], [0, 4, 1, 2, 4], [0, 4, 4, 1, 1]], device=device, requires_grad=True
    )
    assert not any(each.any() for each in with_gradients(ops.PrRoIPool(2), maps, rois))
    assert [len(each) for each in with_gradients(ops.PrRoIPool(2), maps, rois[:0])] == [0, 1, 0]


@pytest.mark.parametrize("channels", [2, 16])
def test_hostile_regions_stay_within_the_values(device, cuda_kernels, channels):
    torch.manual_seed(channels)
    maps = torch.rand(2, channels, 7, 9, device=device, requires_grad=True)
    rois = hostile_rois(cuda_kernels).to(device).requires_grad_()
    pooled, grad_maps, _ = with_gradients(ops.PrRoIPool(3), maps, rois)
    assert 0 <= pooled.min() < pooled.max() <= 1
    assert grad_maps.isfinite().all()
