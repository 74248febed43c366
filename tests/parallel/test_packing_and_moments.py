import math
import pickle
import statistics
from collections import OrderedDict, namedtuple

import pytest
import torch

from mmfoundation.parallel import (
    DUMMY,
    DataContainer,
    RunningMoments,
    is_dummy,
    pack_args_kwargs,
    unpack_args_kwargs,
)
from mmfoundation.utils import find_multiple, nested_compare, nested_flatten

Pair = namedtuple("Pair", "left right")


def test_call_is_restored_with_each_tensor_listed_once():
    a, twin = torch.ones(2), torch.ones(2)
    lookalikes = [0, 1, None, "__T0", b"__T0", {0: 0}, pack_args_kwargs(a)[1], torch.Size([2])]
    args, kwargs = (
        (a, [twin, Pair(a, DUMMY)], *lookalikes),
        {"args": OrderedDict(z=a, y=()), "structure": twin},
    )
    flat, structure = pack_args_kwargs(*args, **kwargs)
    assert list(map(id, flat)) == [id(a), id(twin), id(DUMMY)]
    restored = unpack_args_kwargs(flat, structure)
    assert nested_compare(restored, (args, kwargs))
    assert list(map(id, nested_flatten(restored))) == list(map(id, nested_flatten((args, kwargs))))
    with pytest.raises(ValueError, match="has 3 tensors, got 2"):
        unpack_args_kwargs(flat[1:], structure)


def test_data_containers_take_other_tensors_after_pickling():
    image = torch.ones(2)
    flat, structure = pack_args_kwargs(
        DataContainer([image], True, 7, pad_dims=1), DataContainer("a", cpu_only=True)
    )
    (field, meta), _ = unpack_args_kwargs([flat[0] * 2], pickle.loads(pickle.dumps(structure)))
    assert (field.data[0].tolist(), field.stack, field.padding_value, field.pad_dims) == ([2, 2], True, 7, 1)
    assert (meta.data, meta.cpu_only, field.cpu_only) == ("a", True, False)


def test_dummy():
    assert [is_dummy(value) for value in (DUMMY, DUMMY.half(), torch.zeros(()), None)] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.int64])
def test_moments_around_a_large_mean(dtype):
    values = (
        1e6 + 3 * torch.randn(2000, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    ).to(dtype)
    moments = RunningMoments()
    for batch in values.split([2, 998, 7, 993]):
        exact = statistics.mean(batch.tolist()), statistics.stdev(batch.tolist())
        assert [float(figure) for figure in moments.update(batch)] == pytest.approx(exact, rel=0, abs=1e-8)
    exact = statistics.mean(values.tolist()), statistics.stdev(values.tolist())
    assert (float(moments.mean), float(moments.std)) == pytest.approx(exact, rel=0, abs=1e-8)


def test_too_few_values_and_bad_ones():
    moments = RunningMoments()
    assert all(map(math.isnan, [*moments.update([]), moments.mean, moments.update([1.0])[1]]))
    for bad in math.nan, math.inf:
        with pytest.raises(ValueError, match="NaN or infinity"):
            moments.update([2, bad])
    moments.update(torch.tensor([[3.0]], requires_grad=True))
    assert (moments.count, moments.mean, moments.std) == (2, 2, math.sqrt(2))


def test_nested_helpers():
    assert list(nested_flatten({"b": [1, ("text",)], "a": {2: None, "x": 3}})) == [3, None, 1, "text"]
    assert nested_compare({"a": [1, 2], "b": 3}, {"b": "x", "a": [None, torch.ones(3)]})
    for other in [1], ([1],), [[1, 2]], [[1], 2], [(1,)], [{0: 1}], 1:
        assert not nested_compare([[1]], other)
    assert not nested_compare({"a": 1}, {"b": 1})


def test_find_multiple():
    for n in range(-9, 20):
        assert find_multiple(n, 7) == next(m for m in range(n, n + 7) if m % 7 == 0)
    with pytest.raises(ValueError, match="positive"):
        find_multiple(1, 0)
