"""convex_iou, convex_giou, min_area_polygons and points_in_polygons, as kernels and as references."""

import math

import numpy as np
import pytest
import shapely
import torch
from op_testing import assert_close, only_on, sprinkled
from polygon_testing import (
    area_of,
    by_reference,
    quads_of,
    random_quads,
    random_rotated,
    shapely_iou,
    shapes_of,
)

from mmfoundation.ops import convex_giou, convex_iou, min_area_polygons, points_in_polygons

pytestmark = only_on("cpu", "baseline", "simt", "reference", "cuda")
SQUARE = [[0.0, 0, 4, 0, 4, 4, 0, 4]]


@pytest.fixture(autouse=True)
def _reference(backend, monkeypatch):
    if backend == "reference":
        by_reference(monkeypatch)


def random_sets(count):
    return (8 * torch.randn(count, 9, 2) + 30 * torch.rand(count, 1, 2)).flatten(1).double()


def awkward_sets(count):
    """Points on a coarse lattice, so many repeat or lie in a line. Most lattices are turned."""
    lattice = torch.view_as_complex(torch.randint(3, (count, 9, 2)).double())
    lattice[::7] = lattice[::7].real
    lattice[::20] = 1
    turns = torch.polar(torch.tensor(9.0).double(), torch.randint(8, (count, 1)).double() * math.pi / 6)
    return torch.view_as_real(lattice * turns).flatten(1)


def hulls_of(*rows):
    points = torch.cat(rows, 1).double().unflatten(1, (-1, 2)).numpy()
    return shapely.convex_hull(
        shapely.multipoints(points.round(11))
    )  # It fails on some noise in the last bit.


def shapely_giou(sets, quads):
    hulls, targets = hulls_of(sets), shapes_of(quads)
    filled = shapely.area(shapely.union(hulls, targets)) / shapely.area(hulls_of(sets, quads))
    return shapely_iou(hulls, targets) + torch.from_numpy(filled) - 1


@pytest.mark.parametrize("make", [random_sets, awkward_sets])
def test_convex_iou_and_giou_match_shapely(device, make):
    sets, quads = make(100), random_quads(100, 30).double()
    got = convex_iou(sets.to(device), quads[:9].to(device))
    assert_close(got, shapely_iou(hulls_of(sets)[:, None], shapes_of(quads[:9])))
    gious, slopes = convex_giou(sets.to(device), quads.to(device))
    assert_close(gious, shapely_giou(sets, quads))
    assert slopes.abs().max() < 1


def test_the_giou_derivative_matches_differences(device):
    sets, quads = random_sets(12), random_quads(12, 30).double()
    steps = 1e-4 * torch.eye(18, dtype=torch.float64)[:, None]
    above, below = (shapely_giou((sets + way * steps).flatten(0, 1), quads.repeat(18, 1)) for way in (1, -1))
    wanted = ((above - below) / 2e-4).view(18, -1).T
    assert (convex_giou(sets.to(device), quads.to(device))[1].cpu() - wanted).abs().max() < 1e-6


def test_points_on_the_target_fit_it_exactly(device):
    quads = quads_of(random_rotated(50)).double() + 5e5
    corners = quads.view(-1, 4, 2)
    sets = torch.cat([corners, (corners + corners.roll(1, 1)) / 2, corners[:, :1]], 1).flatten(1).to(device)
    gious, slopes = convex_giou(sets, quads.to(device))
    assert_close(gious, torch.ones(50))
    assert_close(convex_iou(sets, quads.to(device)).diagonal(), torch.ones(50))
    assert slopes.isfinite().all()


def test_points_in_one_place_are_drawn_to_the_target(device):
    gious, slopes = convex_giou(
        torch.tensor([[8.0, 2] * 9], device=device), torch.tensor(SQUARE, device=device)
    )
    assert gious.item() == pytest.approx(16 / 24 - 1)
    assert_close(slopes.view(9, 2).sum(0), torch.tensor([-2 * 16 / 24**2, 0]))


@pytest.mark.parametrize("make", [random_sets, awkward_sets])
def test_min_area_polygons(device, make):
    sets = make(200)
    corners = min_area_polygons(sets.to(device)).cpu().view(-1, 4, 2)
    smallest = shapely.area(shapely.oriented_envelope(hulls_of(sets)))
    np.testing.assert_allclose(-area_of(corners.numpy()), smallest, atol=1e-7)
    width, height = corners[:, 0] - corners[:, 1], corners[:, 2] - corners[:, 1]
    assert_close(corners[:, 3], corners[:, 0] + height)
    assert (width * height).sum(1).abs().max() < 1e-9
    assert width.min() > -1e-9
    outlines = shapely.convex_hull(shapely.multipoints(corners.numpy().round(11)))
    assert shapely.distance(outlines[:, None], shapely.points(sets.view(-1, 9, 2).numpy())).max() < 1e-9


def test_the_order_of_a_rectangles_corners(device):
    sets = torch.tensor([[1.0, 1, 5, 1, 5, 3, 1, 3] + [2, 2] * 5], device=device)
    assert min_area_polygons(sets).tolist() == [[5, 1, 1, 1, 1, 3, 5, 3]]


@pytest.mark.parametrize("offset", [0, 500_000])
def test_points_in_polygons_matches_shapely(device, offset):
    lattice = torch.cartesian_prod(torch.arange(20.0), torch.arange(20.0)) + offset
    quads = random_quads(60, 20, 20).round() + offset  # So many points lie on an outline.
    quads = quads[shapely.is_valid(shapes_of(quads))]
    wanted = shapely.contains_xy(shapes_of(quads), *lattice.T[..., None].numpy())
    got = points_in_polygons(lattice.to(device), quads.to(device, torch.float64))
    assert got.dtype == torch.float32
    assert got.tolist() == wanted.tolist()


def test_hostile_values(device):
    sets, quads = (
        sprinkled(each.float(), share=0.05).to(device) for each in (random_sets(99), random_quads(99, 30))
    )
    bad_sets, bad_quads = (~each.isfinite().all(1) for each in (sets, quads))
    iou = convex_iou(sets, quads)
    assert iou.min() >= 0
    assert iou.max() <= 1
    assert not iou[bad_sets].any()
    assert not iou[:, bad_quads].any()
    gious, slopes = convex_giou(sets, quads)
    assert gious.abs().max() <= 1
    assert slopes.isfinite().all()
    assert (gious[bad_sets | bad_quads] == -1).all()
    assert not slopes[bad_sets | bad_quads].any()
    assert torch.equal(min_area_polygons(sets).isnan().all(1), bad_sets)
    inside = points_in_polygons(sets.view(-1, 2), quads)
    assert not inside[:, bad_quads].any()
    assert not inside[~sets.view(-1, 2).isfinite().all(1)].any()


def test_empty_lists_and_inputs_with_gradients(device):
    sets, quads = torch.rand(1, 18, device=device, requires_grad=True), torch.tensor(SQUARE, device=device)
    assert (convex_iou(sets[:0], quads).shape, convex_iou(sets, quads[:0]).shape) == ((0, 1), (1, 0))
    assert [each.shape for each in convex_giou(sets[:0], quads[:0])] == [(0,), (0, 18)]
    assert min_area_polygons(sets[:0]).shape == (0, 8)
    assert points_in_polygons(sets[:0, :2], quads).shape == (0, 1)
    assert not any(each.requires_grad for each in (*convex_giou(sets, quads), min_area_polygons(sets)))
    with pytest.raises(ValueError, match=r"polygons must have the shape \(1, 8\)"):
        convex_giou(sets, quads[:0])
    with pytest.raises(ValueError, match=r"pointsets must have the shape \(N, 18\)"):
        convex_iou(quads, quads)
