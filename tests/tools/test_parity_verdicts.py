"""`tools/parity` needs real mmcv. Its judge does not, and must be able to say no."""

import numpy as np
import pytest
from parity_checks.outcomes import UNEXPLAINED, Call, Cause, Refusal, verdict

ONES, REFUSAL = np.ones((2, 3), np.float32), Refusal("no")
ROUNDING, LAYOUT = Cause("rounding", 1e-5), Cause("layout", 0, any_layout=True)


@pytest.mark.parametrize(
    ("ours", "cause", "expected"),
    [
        (ONES.copy(), None, "bit-identical"),
        (np.nextafter(ONES, 2), None, UNEXPLAINED),
        (np.nextafter(ONES, 2), ROUNDING, "within 1e-05: rounding"),
        (ONES + 1e-3, ROUNDING, UNEXPLAINED),
        (ONES * np.nan, ROUNDING, UNEXPLAINED),
        (ONES.astype(float), ROUNDING, UNEXPLAINED),
        (ONES[..., None], LAYOUT, "differs: layout"),
        (ONES[..., None] + 1, LAYOUT, UNEXPLAINED),
    ],
)
def test_a_cause_covers_only_what_it_states(ours, cause, expected):
    assert verdict(Call("f", [dict(a=ONES)], None), Call("f", [dict(a=ours)], cause)) == expected


def test_refusing_what_mmcv_accepts_is_a_fault():
    assert verdict(Call("f", ONES, None), Call("f", REFUSAL, Cause("other values"))) == UNEXPLAINED
    assert verdict(Call("f", REFUSAL, None), Call("f", ONES, None)) == "only mmcv refuses"
