import functools
import math

import pytest
import torch
from op_testing import FLOATS, assert_matches, only_on, relaid, sprinkled

from mmfoundation.ops import chamfer_distance
from mmfoundation.ops._op import OPS


def with_cdist(first, second):
    squares = torch.cdist(
        first.double(), second.double(), compute_mode="donot_use_mm_for_euclid_dist"
    ).square()
    (from_first, nearest1), (from_second, nearest2) = squares.min(2), squares.min(1)
    return from_first, from_second, nearest1, nearest2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("n", "m", "axes"), [(1, 1, 2), (40, 40, 2), (7, 300, 3)])
def test_matches_cdist(device, dtype, n, m, axes):
    first, second = (relaid(torch.randn(3, size, axes).to(device, dtype), "reversed") for size in (n, m))
    for got, wanted in zip(chamfer_distance(first, second)[2:], with_cdist(first, second)[2:], strict=True):
        assert got.dtype == torch.int32
        assert got.tolist() == wanted.tolist()
    assert_matches(
        lambda a, b: torch.cat(chamfer_distance(a, b)[:2], 1),
        lambda a, b: torch.cat(with_cdist(a, b)[:2], 1).to(torch.promote_types(dtype, torch.float32)),
        first.requires_grad_(),
        second.requires_grad_(),
    )


def test_the_first_of_equals_wins_however_far_and_nan_is_never_nearest(device):
    first = torch.tensor([[[3e5, 0]]], device=device)
    second = torch.tensor([[[math.nan, 0], [-9, 0], [0, 1], [0, -1]]], device=device)
    from_first, from_second, nearest, _ = chamfer_distance(first, second)
    assert (nearest.item(), from_first.item()) == (2, pytest.approx(9e10))
    assert from_second.isnan().tolist() == [[True, False, False, False]]


def test_near_points_far_from_the_origin_keep_their_precision(device):
    first = torch.tensor([[[500_000.25, 4_100_000.0]]], device=device)
    second = first.double() + torch.tensor([[[0.002, 0], [0, 0.001]]], device=device)
    from_first, _, nearest, _ = chamfer_distance(first, second)
    assert (nearest.item(), from_first.item()) == (1, pytest.approx(1e-6, rel=1e-4))


@pytest.mark.parametrize("axes", [2, 3])
def test_matches_the_reference_on_hostile_points(device, axes):
    first, second = (
        sprinkled(torch.randint(5, (20, size, axes)).float(), [math.nan, math.inf, -1e30], 0.3)
        for size in (11, 5)
    )
    op = OPS["chamfer_nearest_points"]
    assert op(first.to(device), second.to(device)).tolist() == op.reference(first, second).tolist()


@only_on("cpu")
def test_threads_share_the_points(device, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    first, second = torch.randn(2, 2, 515, 2, dtype=torch.float64)
    assert chamfer_distance(first, second)[2].tolist() == with_cdist(first, second)[2].tolist()


@pytest.mark.parametrize(("batch", "n", "m"), [(0, 3, 4), (2, 0, 4), (2, 3, 0), (2, 0, 0)])
def test_an_empty_set_is_infinitely_far(device, batch, n, m):
    results = chamfer_distance(torch.ones(batch, n, 2, device=device), torch.ones(batch, m, 2, device=device))
    for result, size, value in zip(results, (n, m, n, m), (math.inf, math.inf, -1, -1), strict=True):
        assert result.shape == (batch, size)
        assert result.eq(value).all()


@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_compiles(device):
    compiled = torch.compile(chamfer_distance, fullgraph=True, backend="aot_eager")
    first, second = torch.randn(2, 2, 9, 2, device=device)
    torch.testing.assert_close(compiled(first, second), chamfer_distance(first, second))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((5, 2), (5, 2), r"xyz1 must have the shape \(B, N, D\)"),
        ((1, 5, 4), (1, 5, 4), "must be one of 2, 3, but got 4"),
        ((1, 5, 2), (2, 5, 2), r"xyz2 must have the shape \(1, M, 2\)"),
    ],
)
def test_bad_shapes_are_named(first, second, message):
    with pytest.raises(ValueError, match=message):
        chamfer_distance(torch.ones(first), torch.ones(second))
