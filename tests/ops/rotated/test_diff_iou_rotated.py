import math

import pytest
import torch
from op_testing import assert_close, assert_matches, only_on, sprinkled
from polygon_testing import SETTINGS, box_overlaps_of, by_reference, hard_pairs, random_rotated

from mmfoundation.ops import diff_iou_rotated_2d, diff_iou_rotated_3d
from mmfoundation.ops._op import OPS

EITHER = pytest.mark.parametrize("reference", [False, True], ids=["kernels", "reference"])


def in_3d(boxes, z, depth):
    return torch.cat([boxes, torch.stack([z, depth], 1)], 1)[:, [0, 1, 5, 2, 3, 6, 4]]


def oracle(a, b):
    if a.size(1) == 5:
        return box_overlaps_of(a, b)[0]
    area = box_overlaps_of(a[:, [0, 1, 3, 4, 6]], b[:, [0, 1, 3, 4, 6]])[1] * a[:, 3] * a[:, 4]
    top = torch.minimum(a[:, 2] + a[:, 5] / 2, b[:, 2] + b[:, 5] / 2)
    shared = area * (top - torch.maximum(a[:, 2] - a[:, 5] / 2, b[:, 2] - b[:, 5] / 2)).clamp(min=0)
    return shared / (a[:, 3:6].prod(1) + b[:, 3:6].prod(1) - shared)


def central_differences(a, b, step=1e-7):
    """At a kink, these are the mean of the slopes on either side."""
    both, length = torch.cat([a, b], 1), a.size(1)
    steps = step * torch.eye(2 * length, dtype=torch.float64)[:, None]
    above, below = (oracle(*(both + way * steps).flatten(0, 1).split(length, 1)) for way in (1, -1))
    return ((above - below) / (2 * step)).view(2 * length, -1).T


def value_and_slopes(a, b, device):
    leaves = [each.to(device).detach().requires_grad_() for each in (a, b)]
    iou = (diff_iou_rotated_2d if a.size(1) == 5 else diff_iou_rotated_3d)(*leaves)
    return iou.detach().cpu(), torch.cat(torch.autograd.grad(iou.sum(), leaves), 1).cpu()


@pytest.mark.parametrize("dimensions", [2, 3])
def test_values_and_gradients_match_the_oracle(device, dimensions):
    a, b = (random_rotated(70, 25).double() for _ in range(2))
    if dimensions == 3:
        a, b = (in_3d(each, 2 * torch.rand(70), 0.5 + torch.rand(70)) for each in (a, b))
    iou, slopes = value_and_slopes(a, b, device)
    assert_close(iou, oracle(a, b))
    assert (slopes - central_differences(a, b)).abs().max() < 1e-6


@EITHER
@only_on("cpu", "simt")
@pytest.mark.parametrize("angle", [0, math.pi / 2, 0.5, -2.2])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_gradients_where_edges_coincide(device, monkeypatch, reference, angle, dimensions):
    if reference:
        by_reference(monkeypatch)
    x, y = math.cos(angle), math.sin(angle)
    equal = [[0, 0, 4, 2, angle], [0, 0, 4, 2, angle + math.pi], [0, 0, 2, 4, angle + math.pi / 2]]
    wider, slid, flush = [0, 0, 5, 2, angle], [x, y, 4, 2, angle], [x, y, 2, 1, angle]
    b = torch.tensor([*equal, wider, slid, flush], dtype=torch.float64)
    a = b[:1].repeat(len(b), 1)
    if dimensions == 3:
        a = in_3d(a, torch.zeros(6), torch.full((6,), 2))
        b = in_3d(b, torch.tensor([0, 0, 0, 0.5, 0, -0.5]), torch.tensor([2, 2, 2, 1, 3, 1]))
    iou, slopes = value_and_slopes(a, b, device)
    assert_close(iou, oracle(a, b))
    assert slopes[:3].abs().max() < 1e-12
    assert (slopes - central_differences(a, b)).abs().max() < 1e-6


@only_on("cpu", "simt", "cuda")
@pytest.mark.parametrize("setting", SETTINGS)
def test_gradients_of_hard_pairs_are_bounded(device, setting):
    a, b = hard_pairs(100, setting)
    iou, slopes = value_and_slopes(a, b, device)
    assert slopes.isfinite().all()
    assert not slopes[iou == 0].any()
    # Moving a box changes the shared area by at most its outline's length times the step.
    steepest = 2 * (a[:, 2] + a[:, 3]) / (a[:, 2] * a[:, 3])
    assert (slopes[:, :4].abs() <= 1.01 * steepest[:, None]).all()


@pytest.mark.parametrize("length", [5, 7])
def test_hostile_values(device, length):
    boxes = in_3d(random_rotated(200, 20), torch.rand(200), 1 + torch.rand(200))
    boxes = boxes if length == 7 else boxes[:, [0, 1, 3, 4, 6]]
    a, b = sprinkled(boxes, [math.nan, math.inf, -math.inf, 0.0, -3.0]).to(device).requires_grad_().split(100)
    op = OPS["diff_iou_rotated"]
    assert_matches(op, op.reference, a, b)
    assert all(each.isfinite().all() for each in value_and_slopes(a, b, device))


def test_descent_fits_a_box():
    target = torch.tensor([[[5.0, 5, 8, 3, 0.6]]])
    box = torch.tensor([[[4.0, 6, 5, 5, 0.3]]], requires_grad=True)
    optimizer = torch.optim.Rprop([box], lr=0.05)
    for _ in range(150):
        optimizer.zero_grad()
        (-diff_iou_rotated_2d(box, target)).sum().backward()
        optimizer.step()
    assert diff_iou_rotated_2d(box, target) > 0.95


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 0)])
def test_shapes_and_mixed_dtypes(device, shape):
    a, b = (
        torch.rand(*shape, 5, dtype=dtype, device=device).requires_grad_()
        for dtype in (torch.half, torch.float)
    )
    iou = diff_iou_rotated_2d(a, b)
    iou.sum().backward()
    assert (iou.shape, iou.dtype, a.grad.dtype, b.grad.dtype) == (shape, torch.half, torch.half, torch.float)


def test_errors():
    with pytest.raises(ValueError, match=r"box3d1 must have the shape \(1, 2, 7\)"):
        diff_iou_rotated_3d(torch.rand(1, 2, 5), torch.rand(1, 2, 5))
    with pytest.raises(ValueError, match=r"box2 must have the shape \(1, 2, 5\), but got \(2, 1, 5\)"):
        diff_iou_rotated_2d(torch.rand(1, 2, 5), torch.rand(2, 1, 5))
