from collections import defaultdict, namedtuple
from unittest.mock import patch

import pytest
import torch

from mmfoundation.parallel import DataContainer, _functions, collate, scatter, scatter_kwargs

Pair = namedtuple("Pair", "left right")


def make_batch(size, samples_per_gpu):
    samples = [
        {
            "img": DataContainer(torch.full((1, 2, 2), i), stack=True),
            "boxes": DataContainer(torch.ones(i, 4)),
            "meta": DataContainer({"id": i}, cpu_only=True),
            "label": i,
        }
        for i in range(size)
    ]
    return collate(samples, samples_per_gpu)


@pytest.mark.parametrize("cpu", [-1, "cpu", torch.device("cpu")])
def test_each_device_gets_its_own_samples(cpu):
    parts = scatter({**make_batch(4, 2), "mode": "train"}, [cpu, cpu])
    for part, ids in zip(parts, [[0, 1], [2, 3]], strict=True):
        assert part["img"][:, 0, 0, 0].tolist() == ids
        assert [len(boxes) for boxes in part["boxes"]] == ids
        assert part["meta"] == [{"id": i} for i in ids]
        assert part["label"].tolist() == ids
        assert part["mode"] == "train"


def test_any_device_type_is_reached_but_cpu_only_data_stays():
    batch = {"x": torch.ones(1), "y": DataContainer([[torch.ones(1)]])}
    (part,) = scatter({**batch, "z": DataContainer([[torch.ones(1)]], cpu_only=True)}, ["meta"])
    assert part["x"].is_meta
    assert part["y"][0].is_meta
    assert part["z"][0].is_cpu


def test_structure_is_kept():
    value = defaultdict(list, pair=Pair(DataContainer(["a"]), ()), empty=[], scalar=torch.tensor(3))
    (part,) = scatter(value, [-1])
    assert part == {"pair": ("a", ()), "empty": [], "scalar": 3}
    assert part["pair"].left == "a"
    assert part.default_factory is list


def test_uncollated_container_is_one_group():
    assert scatter(DataContainer({"id": 1}, cpu_only=True), [-1]) == [{"id": 1}]


def test_stacked_hwc_images_arrive_contiguous():
    image = DataContainer(torch.rand(4, 5, 3).permute(2, 0, 1), stack=True)
    assert scatter(collate([image, image], 2), [-1])[0].is_contiguous()


def test_small_batch_uses_fewer_devices():
    assert len(scatter(make_batch(1, 1), [-1, -1])) == 1


def test_samples_are_never_dropped():
    with pytest.raises(ValueError, match=r"2 groups of samples for 1 device.*samples_per_gpu"):
        scatter(make_batch(2, 1), [-1])
    with pytest.raises(ValueError, match="different numbers of devices"):
        scatter(make_batch(2, 2), [-1, -1])
    with pytest.raises(ValueError, match="at least one device"):
        scatter(1, [])


def test_gradients_flow_back_along_the_chosen_dim():
    x = torch.ones(1, 2, requires_grad=True)
    left, right = scatter(x, [-1, -1], dim=1)
    (2 * left + 3 * right).sum().backward()
    assert x.grad.tolist() == [[2, 3]]


def test_scatter_kwargs_pairs_up_arguments():
    two = DataContainer(["a", "b"])
    assert scatter_kwargs((two,), {}, [-1, -1]) == ((("a",), ("b",)), ({}, {}))
    assert scatter_kwargs((), {"x": two}, [-1, -1]) == (((), ()), ({"x": "a"}, {"x": "b"}))
    assert scatter_kwargs(None, None, [-1]) == (((),), ({},))


def test_missing_gpu_is_named():
    with (
        patch("torch.cuda.is_available", return_value=False),
        pytest.raises(RuntimeError, match="cuda:0: no CUDA GPU"),
    ):
        scatter(DataContainer([torch.ones(1)]), [0])


def test_low_level_functions_on_the_cpu():
    a, b = torch.rand(2), torch.rand(3)
    assert _functions.get_input_device(a) == _functions.get_input_device([[a], [], b]) == -1
    assert _functions.scatter(a, [-1]) is a
    assert _functions.scatter([], [-1]) == []
    assert _functions.Scatter.forward([-1], a) == (a,)
    assert _functions.Scatter.forward([-1], [a, [b]]) == (a, [b])


def test_list_items_are_shared_out_in_runs():
    output = _functions.scatter([torch.ones(1)] * 3, ["cpu", "meta"])
    assert [tensor.device.type for tensor in output] == ["cpu", "cpu", "meta"]


@pytest.mark.parametrize(("value", "name"), [(5, "int"), ([torch.ones(1), "a"], "str"), ((), "tuple")])
def test_low_level_functions_name_a_wrong_type(value, name):
    with pytest.raises(TypeError, match=name):
        _functions.get_input_device(value)
    with pytest.raises(TypeError, match=name):
        _functions.scatter(value, [-1])
    with pytest.raises(TypeError, match=name):
        _functions.Scatter.forward([-1], value)
    with pytest.raises(TypeError, match=name):
        _functions.synchronize_stream(value, [-1], [None])
