"""Features of points taken by index or by box, against plain indexing and loops."""

import cmath
import itertools
import math

import pytest
import torch
from op_testing import assert_matches, sprinkled

from mmfoundation import ops


def taken(features, indices):
    return torch.stack([own[:, places.long()] for own, places in zip(features, indices, strict=True)])


def test_gathering(device):
    features = torch.randn(2, 3, 7, device=device, requires_grad=True)
    indices, weights = torch.randint(7, (2, 20, 3), device=device), torch.rand(2, 20, 3, device=device)
    assert_matches(ops.gather_points, taken, features, indices[..., 0])
    assert_matches(ops.grouping_operation, taken, features, indices.int())
    assert_matches(
        ops.three_interpolate, lambda f, i, w: (taken(f, i) * w[:, None]).sum(3), features, indices, weights
    )


@pytest.mark.parametrize("index", [-1, 2, 2**32])
def test_an_index_that_names_no_point(device, cuda_kernels, index):
    features, indices = torch.ones(1, 1, 2, device=device), torch.tensor([[1, index]], device=device)
    if cuda_kernels:
        assert ops.gather_points(features, indices).tolist() == [[[1, 0]]]
    else:
        with pytest.raises(ValueError, match="indices must name one of the 2 points"):
            ops.gather_points(features, indices)


def test_query_and_group():
    points, features = torch.tensor([[[0.0, 0, 0], [9, 0, 0], [1, 0, 0]]]), torch.tensor([[[5.0, 6, 7]]])
    layer = ops.QueryAndGroup(2, 3, normalize_xyz=True, return_grouped_xyz=True, return_grouped_idx=True)
    grouped, positions, indices = layer(points, points[:, 2:], features)
    assert grouped[0, :, 0].tolist() == [[-0.5, 0, -0.5], [0] * 3, [0] * 3, [5, 7, 5]]
    assert (positions[0, 0, 0].tolist(), indices.tolist()) == ([0, 1, 0], [[[0, 2, 0]]])

    even = ops.QueryAndGroup(2, 200, use_xyz=False, uniform_sample=True, return_unique_cnt=True)
    grouped, distinct = even(points, points[:, 2:], features)
    assert (grouped.flatten()[:2].tolist(), distinct.tolist()) == ([5, 7], [[2]])
    assert 70 < (grouped == 7).sum() == 200 - (grouped == 5).sum() < 130
    assert ops.GroupAll()(points, None, features)[0, ::3, 0].tolist() == [[0, 9, 1], [5, 6, 7]]


def test_assigning_scores(device):
    def loops(scores, points, centres, indices):
        output = torch.zeros(2, 35, 3, 4)
        for b, n, k in itertools.product(range(2), range(3), range(4)):
            if max(neighbour := indices[b, n, k], centre := indices[b, n, 0]) < 6:
                output[b, :, n, k] = scores[b, n, k] @ (points[b, neighbour] - centres[b, centre])
        return output

    floats = [
        torch.randn(2, *shape, device=device, requires_grad=True)
        for shape in [(3, 4, 2), (6, 2, 35), (6, 2, 35)]
    ]
    assert_matches(ops.assign_score_withk, loops, *floats, torch.randint(7, (2, 3, 4), device=device))


def place_in(box, point):
    """From 0 to 1 along each of the box's axes, or None outside."""
    x, y, z, *size, yaw = box.tolist()
    turned = (complex(*point[:2].tolist()) - complex(x, y)) * cmath.rect(1, -yaw)
    place = turned.real / size[0] + 0.5, turned.imag / size[1] + 0.5, (float(point[2]) - z) / size[2]
    return place if 0 < place[0] < 1 and 0 < place[1] < 1 and 0 <= place[2] <= 1 else None


def scene():
    points = sprinkled(torch.randn(2, 90, 3), [math.nan, 1e30, -1e30], 0.03)
    boxes = torch.cat(
        [torch.randn(2, 4, 3) / 2 - 0.5, 1 + 2 * torch.rand(2, 4, 3), 9 * torch.randn(2, 4, 1)], 2
    )
    boxes[0, 1, 0] = 50
    return points, boxes


def test_points_and_their_boxes(device):
    points, boxes = scene()
    inside = [[[place_in(box, point) is not None for box in boxes[b]] for point in points[b]] for b in (0, 1)]
    assert ops.points_in_boxes_all(points.to(device), boxes.to(device)).tolist() == inside
    first = [[row.index(True) if any(row) else -1 for row in rows] for rows in inside]
    assert ops.points_in_boxes_part(points.to(device), boxes.to(device)).tolist() == first

    numbers = torch.arange(1.0, 91).expand(2, 90)[..., None]
    pooled, is_empty = ops.RoIPointPool3d(13)(points.to(device), numbers.to(device), boxes.to(device))
    for b, box in itertools.product(range(2), range(4)):
        members = [i + 1 for i in range(90) if inside[b][i][box]]
        assert pooled[b, box, :, 3].tolist() == (13 * (members or [0]))[:13]
        assert is_empty[b, box] == (not members)


def test_sides_are_outside_and_lids_inside(device):
    points = torch.tensor([[[1.0, 0, 1], [0, -1, 1], [0, 0, 0], [0, 0, 2], [0, 0, math.nan]]], device=device)
    box = torch.tensor([[[0.0, 0, 0, 2, 2, 2, 0]]], device=device)
    assert ops.points_in_boxes_part(points, box).tolist() == [[-1, -1, 0, 0, -1]]
    assert ops.points_in_boxes_part(points, box[:, :0]).tolist() == [[-1] * 5]
    assert ops.RoIAwarePool3d(1)(box[0], points[0, :0], points[0, :0]).flatten().tolist() == [0] * 3


@pytest.mark.parametrize("mode", ["max", "avg"])
def test_pooling_in_cells(device, mode):
    def loops(boxes, points, features):
        cells, output = {}, torch.zeros(4, 2, 1, 3, 33)
        for (number, box), (i, point) in itertools.product(enumerate(boxes), enumerate(points)):
            if place := place_in(box, point):
                cells.setdefault((number, int(2 * place[0]), 0, int(3 * place[2])), []).append(i)
        for cell, members in cells.items():
            rows = features[members[:3]]
            output[cell] = rows.max(0).values if mode == "max" else rows.mean(0)
        return output

    points, boxes = (each[0].to(device) for each in scene())
    features = torch.randn(90, 33, device=device).round().requires_grad_()
    assert_matches(ops.RoIAwarePool3d((2, 1, 3), 4, mode), loops, boxes, points, features)
