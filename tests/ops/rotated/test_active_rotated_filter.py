import pytest
import torch
from op_testing import FLOATS, assert_matches, only_on, relaid

from mmfoundation.ops import active_rotated_filter

pytestmark = pytest.mark.unsanitized


def quarter_turns(orientations, side):
    """Indices that turn a filter anticlockwise, and move it on by one orientation each time."""
    places = torch.arange(1, orientations * side**2 + 1, dtype=torch.int32).view(orientations, side, side)
    return torch.stack([places.rot90(-k, (1, 2)).roll(-k, 0) for k in range(4)], 3)


def with_rot90(filters, _indices):
    return torch.stack([filters.rot90(k, (3, 4)).roll(k, 2) for k in range(4)], 1).flatten(2, 3).flatten(0, 1)


@only_on("cpu", "cuda")
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    "shape", [(2, 3, 4, 3, 3), (1, 2, 1, 5, 5), (3, 1, 4, 1, 1), (0, 2, 1, 3, 3), (2, 0, 1, 3, 3)]
)
def test_quarter_turns_match_rot90(device, dtype, shape):
    filters = relaid(torch.randn(shape).to(device, dtype), "reversed").requires_grad_()
    assert_matches(active_rotated_filter, with_rot90, filters, quarter_turns(*shape[2:4]).to(device))


@only_on("cpu", "cuda")
def test_compiles_and_then_only_the_order_of_the_indices_counts(device):
    compiled = torch.compile(active_rotated_filter, fullgraph=True, backend="aot_eager")
    filters = torch.randn(2, 3, 2, 3, 3, device=device, requires_grad=True)
    assert_matches(compiled, with_rot90, filters, 1000 * quarter_turns(2, 3).to(device) - 5000)


@pytest.mark.parametrize(
    ("indices", "error", "message"),
    [
        (quarter_turns(1, 3) - 1, ValueError, r"each of 1 to 9 once, but number 0 holds \[0, 1,"),
        (quarter_turns(1, 3).clamp(min=2), ValueError, r"holds \[2, 2, 3,"),
        (quarter_turns(2, 3), ValueError, r"indices must have the shape \(1, 3, 3, rotations\)"),
        (quarter_turns(1, 3).float(), TypeError, "indices must have the dtype"),
    ],
)
def test_bad_indices_are_named(indices, error, message):
    with pytest.raises(error, match=message):
        active_rotated_filter(torch.ones(2, 2, 1, 3, 3), indices)
