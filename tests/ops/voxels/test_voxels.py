"""Voxels against dicts of points."""

import numpy as np
import pytest
import torch
from op_testing import assert_matches, sprinkled

from mmfoundation import ops

SIZE, RANGE, SIDES = [0.3, 0.7, 1.0], [-1.2, -2, -1, 1.2, 2, 1], [8, 6, 2]


@np.errstate(all="ignore")
def cell_of(point):
    cell = np.floor((point[:3].numpy() - np.float32(RANGE[:3])) / np.float32(SIZE))
    return tuple(map(int, cell[::-1])) if ((cell >= 0) & (cell < SIDES)).all() else (-1, -1, -1)


@pytest.mark.parametrize(("count", "width", "limit"), [(0, 4, 9), (400, 4, 1000), (400, 5, 20), (9, 3, 0)])
def test_voxelization(device, count, width, limit):
    points = sprinkled(torch.randn(count, width).round(decimals=1), share=0.03)  # Many lie on a border.
    cells, voxels = [*map(cell_of, points)], {}
    assert ops.voxelization(points.to(device), SIZE, RANGE, -1).tolist() == [*map(list, cells)]
    for cell, point in zip(cells, points, strict=True):
        if cell[0] >= 0 and (cell in voxels or len(voxels) < limit):
            voxels.setdefault(cell, []).append(point)
    wanted = torch.zeros(len(voxels), 3, width)
    for voxel, members in zip(wanted, voxels.values(), strict=True):
        voxel[: len(members)] = torch.stack(members[:3])
    filled, coordinates, counts = ops.Voxelization(SIZE, RANGE, 3, (1, limit)).eval()(points.to(device))
    torch.testing.assert_close(filled.cpu(), wanted, rtol=0, atol=0, equal_nan=True)
    assert coordinates.tolist() == [*map(list, voxels)]
    assert counts.tolist() == [min(len(members), 3) for members in voxels.values()]


def test_a_huge_grid_takes_no_memory(device):
    points = torch.tensor([[1.0, 2, 3], [5e5, 6e5, 7e5], [1.5, 2, 3]], device=device)
    _, cells, counts = ops.voxelization(points, [1] * 3, [0] * 3 + [1e6] * 3)
    assert (cells.tolist(), counts.tolist()) == ([[3, 2, 1], [700000, 600000, 500000]], [2, 1])


@pytest.mark.parametrize("size", [[0, 1, 1], [1e-9, 1, 1], [-1, 1, 1], [1, 1]])
def test_a_grid_that_cannot_be(size):
    with pytest.raises(ValueError, match="must"):
        ops.voxelization(torch.zeros(1, 3), size, RANGE)


@pytest.mark.parametrize("reduction", ["max", "mean", "sum"])
def test_scatter(device, reduction):
    def loops(features, cells):
        distinct = torch.tensor(sorted({cell for cell in map(tuple, cells.tolist()) if min(cell) >= 0}))
        rows = [getattr(features[(cells == cell).all(1)], reduction)(0) for cell in distinct]
        return torch.stack([each.values if reduction == "max" else each for each in rows]), distinct.int()

    features = (torch.randn(300, 3, device=device) - 2).round().requires_grad_()
    cells = torch.randint(-1, 2, (300, 4), dtype=torch.int32, device=device)
    assert_matches(lambda *args: ops.dynamic_scatter(*args, reduction), loops, features, cells)


@pytest.mark.parametrize("count", [0, 3])
def test_scatter_with_no_voxel(device, count):
    features = torch.ones(count, 2, device=device, requires_grad=True)
    reduced, cells = ops.DynamicScatter(SIZE, RANGE, False)(
        features, torch.full((count, 4), -1, device=device)
    )
    assert (reduced.shape, cells.shape) == ((0, 2), (0, 4))
    assert torch.autograd.grad(reduced.sum(), features)[0].tolist() == [[0, 0]] * count
