import functools
import math
import os

import numpy as np
import pytest
import torch
from op_testing import FLOATS, assert_close, only_on, sprinkled
from polygon_testing import (
    RELATIONS,
    SETTINGS,
    box_overlaps_of,
    by_reference,
    exactly,
    hard_pairs,
    overlaps_of,
    quads_of,
    random_quads,
    random_rotated,
    shapely_iou,
    shapes_of,
)

from mmfoundation.ops import box_iou_quadri, box_iou_rotated, diff_iou_rotated_2d

HARD_PAIRS = int(os.environ.get("MMFOUNDATION_HARD_PAIRS", 20_000))
SHAPES = pytest.mark.parametrize(
    ("function", "random"),
    [(box_iou_rotated, random_rotated), (box_iou_quadri, random_quads)],
    ids=["boxes", "quads"],
)


@functools.cache
def hard_case(setting):
    torch.manual_seed(0)
    a, b = hard_pairs(HARD_PAIRS // len(SETTINGS) // len(RELATIONS), setting)
    return a, b, *box_overlaps_of(a, b)


def diagonal(function, a, b, **options):
    """What `aligned` gives, from the kernels for all pairs."""
    return torch.cat(
        [function(*each, **options).diagonal() for each in zip(a.split(64), b.split(64), strict=True)]
    )


def assert_within(got, wanted, error):
    assert got.min() >= 0
    assert got.max() <= 1
    assert (got.cpu() - wanted).abs().max() <= error


@pytest.mark.unsanitized
@pytest.mark.parametrize("setting", SETTINGS)
def test_the_oracle_agrees_with_exact_rationals(setting):
    a, b = hard_pairs(5, setting)
    for rounded, exact in zip(box_overlaps_of(a, b), box_overlaps_of(a, b, exactly), strict=True):
        assert (rounded - exact).abs().max() < 1e-6


@only_on("cpu", "baseline", "simt", "cuda")
@pytest.mark.parametrize("setting", SETTINGS)
def test_hard_pairs(device, cuda_kernels, setting):
    a, b, iou, iof = hard_case(setting)
    a, b = a.to(device), b.to(device)
    got = box_iou_rotated(a, b, aligned=True)
    assert_within(got, iou, 1e-5)
    assert_within(box_iou_rotated(a, b, "iof", aligned=True), iof, 1e-5)
    assert torch.equal(got, box_iou_rotated(b, a, aligned=True))
    assert torch.equal(got, diff_iou_rotated_2d(a, b))
    step = 10 if cuda_kernels else 1
    assert torch.equal(got[::step], diagonal(box_iou_rotated, a[::step], b[::step]))


@pytest.mark.unsanitized
@pytest.mark.parametrize("setting", SETTINGS)
def test_hard_pairs_in_the_reference(monkeypatch, setting):
    by_reference(monkeypatch)
    a, b, iou, iof = hard_case(setting)
    assert_within(box_iou_rotated(a, b, aligned=True), iou, 1e-5)
    assert_within(box_iou_rotated(a, b, "iof", aligned=True), iof, 1e-5)


@only_on("cpu", "simt", "cuda")
@pytest.mark.parametrize("setting", ["in an image", "scaled by 1e-5", "near 500,000"])
def test_hard_pairs_as_corners(device, setting):
    relations = [name for name in RELATIONS if name != "one collapsed"]  # Rounding would twist those.
    a, b = (quads_of(each) for each in hard_pairs(HARD_PAIRS // 100, setting, relations))
    first, second = (each.double().view(-1, 4, 2).numpy() for each in (a, b))
    wanted = overlaps_of(second - first[:, :1], first - first[:, :1])[0]
    got = box_iou_quadri(a.to(device), b.to(device), aligned=True)
    assert_within(got, wanted, 1e-5)
    assert torch.equal(got, box_iou_quadri(b.to(device), a.to(device), aligned=True))


@SHAPES
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (37, 61), (700, 3), (2, 2100)])
def test_all_pairs_match_shapely(device, function, random, rows, columns):
    a, b = random(rows, 60).double(), random(columns, 60).double()
    got, wanted = function(a.to(device), b.to(device)), shapely_iou(shapes_of(a)[:, None], shapes_of(b))
    assert_close(got, wanted)
    assert torch.equal(got.cpu() == 0, wanted == 0)
    assert torch.equal(got, function(b.to(device), a.to(device)).T)


@only_on("cpu", "simt", "cuda")
def test_when_every_pair_overlaps(device):
    a, b = (random_rotated(count, extent=0.5) for count in (5, 1100))
    wanted = box_overlaps_of(a.repeat_interleave(1100, 0), b.repeat(5, 1))[0]
    assert wanted.min() > 0
    assert_close(box_iou_rotated(a.to(device), b.to(device)).flatten(), wanted)


@only_on("cpu")
def test_threads_change_no_bit(device, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    a, b = random_rotated(50), random_rotated(2500)
    runs = []
    for threads in (1, 4):
        torch.set_num_threads(threads)
        runs.append(box_iou_rotated(a, b))
    assert torch.equal(*runs)


def test_known_values(device):
    def iou(a, b, function=box_iou_rotated, **options):
        return function(torch.tensor([a], device=device), torch.tensor([b], device=device), **options).item()

    assert iou([505.0, 683, 289, 27, -0.98], [505.0, 683, 290, 27, -0.98]) == pytest.approx(289 / 290)
    assert iou([0.0, 0, 2, 2, 0], [0.0, 0, 2, 2, math.pi / 4]) == pytest.approx(0.5**0.5)
    assert iou([0.0, 0, 2, 2, 0], [2.0, 1, 2, 2, 0]) == 0
    assert iou([0.0, 0, 1, 2, 1], [0.0, 0, 9, 9, 0], mode="iof") == 1
    # A positive angle takes the long side towards greater x and y.
    assert iou([3.0, 3, 1, 1, 0], [0.0, 0, 20, 2, math.pi / 4], mode="iof") == 1
    assert iou([3.0, -3, 1, 1, 0], [0.0, 0, 20, 2, math.pi / 4], mode="iof", clockwise=False) == 1
    dart, square = [0.0, 0, 4, 0, 1, 1, 0, 4], [0.0, 0, 4, 0, 4, 4, 0, 4]
    assert iou(dart, square, box_iou_quadri) == 0.25


@pytest.mark.parametrize("reference", [False, True])
@only_on("cpu", "simt")
def test_the_order_of_convex_corners_does_not_matter(device, monkeypatch, reference):
    if reference:
        by_reference(monkeypatch)
    quads = quads_of(random_rotated(60))
    orders = torch.rand(60, 4, 1).argsort(1)
    shuffled = quads.view(-1, 4, 2).take_along_dim(orders, 1).flatten(1)
    assert_close(box_iou_quadri(shuffled, quads), shapely_iou(shapes_of(quads)[:, None], shapes_of(quads)))


@SHAPES
@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_hostile_values(device, monkeypatch, function, random, mode):
    rows = sprinkled(random(60, 40))
    got = function(rows.to(device), rows.to(device), mode).cpu()
    assert got.min() >= 0
    assert got.max() <= 1
    broken = ~rows.isfinite().all(1) | ((rows[:, 2:4] <= 0).any(1) & (rows.size(1) == 5))
    assert broken.any()
    assert not got[broken].any()
    assert not got[:, broken].any()
    by_reference(monkeypatch)
    sane = ~(rows.abs() > 1e6).any(1) | broken
    assert_close(got[sane][:, sane], function(rows, rows, mode)[sane][:, sane])


@pytest.mark.parametrize("first", FLOATS, ids=str)
@only_on("cpu", "simt", "cuda")
def test_mixed_dtypes_round_only_the_result(device, first):
    a, b = random_rotated(9, 30, 600).to(device, first), random_rotated(9, 30, 600).to(device)
    got = box_iou_rotated(a, b)
    assert got.dtype == first
    assert_close(got, box_iou_rotated(a.double(), b.double()))


@SHAPES
def test_empty_lists(device, function, random):
    some, none = random(3).to(device), torch.tensor([], device=device)
    assert function(some, none).shape == (3, 0)
    assert function(some[:0], some).shape == (0, 3)
    assert function(none, none, aligned=True).shape == (0,)


@pytest.mark.parametrize("clockwise", [True, False])
def test_a_column_of_scores_is_ignored(clockwise):
    boxes = random_rotated(9, 30)
    dets = torch.cat([boxes, torch.rand(9, 1)], 1).requires_grad_()
    got = box_iou_rotated(dets, boxes, clockwise=clockwise).numpy()
    np.testing.assert_array_equal(got, box_iou_rotated(boxes, boxes, clockwise=clockwise))


@pytest.mark.unsanitized
def test_compiles():
    boxes = random_rotated(9, 30)
    compiled = torch.compile(box_iou_rotated, fullgraph=True, backend="eager")
    assert torch.equal(
        compiled(boxes, boxes, clockwise=False), box_iou_rotated(boxes, boxes, clockwise=False)
    )


def test_errors():
    boxes = random_rotated(3)
    with pytest.raises(ValueError, match=r"bboxes1 must have the shape \(N, 5\), but got \(3, 4\)"):
        box_iou_rotated(boxes[:, :4], boxes)
    with pytest.raises(ValueError, match=r"bboxes2 must have the shape \(N, 8\)"):
        box_iou_quadri(quads_of(boxes), boxes)
    with pytest.raises(ValueError, match=r"second list must have the shape \(3, 5\)"):
        box_iou_rotated(boxes, boxes[:2], aligned=True)
    with pytest.raises(ValueError, match="mode must be"):
        box_iou_rotated(boxes, boxes, "giou")
    with pytest.raises(TypeError, match="bboxes2 must have the dtype"):
        box_iou_rotated(boxes, boxes.long())
