import pickle
import random
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from mmfoundation.parallel import DataContainer, collate


@pytest.mark.parametrize("pad_dims", [1, 2, 3])
def test_each_group_is_padded_to_its_own_largest(pad_dims):
    rng = random.Random(pad_dims)
    arrays = [
        np.random.default_rng(i).random((2, *(rng.randint(1, 6) for _ in range(pad_dims)))) for i in range(7)
    ]
    samples = [DataContainer(torch.from_numpy(a), True, -3, pad_dims=pad_dims) for a in arrays]

    groups = collate(samples, samples_per_gpu=3).data

    assert [len(group) for group in groups] == [3, 3, 1]
    for index, array in enumerate(arrays):
        start = index // 3 * 3
        expected = np.full(np.max([a.shape for a in arrays[start : start + 3]], axis=0), -3.0)
        expected[tuple(map(slice, array.shape))] = array
        np.testing.assert_array_equal(groups[index // 3][index % 3], expected)


def test_every_kind_of_field():
    samples = [
        {
            "views": [DataContainer(torch.full((1, 2, 2), i), stack=True, pad_dims=None)],
            "boxes": DataContainer(torch.ones(i, 4)),
            "meta": DataContainer({"id": i}, stack=True, cpu_only=True),
            "label": i,
            "point": np.array([i, 5.0]),
            "name": f"{i}.jpg",
        }
        for i in range(2)
    ]
    batch = collate(samples, 2)
    assert batch["views"][0].data[0].sum((1, 2, 3)).tolist() == [0, 4]
    assert [boxes.shape for boxes in batch["boxes"].data[0]] == [(0, 4), (1, 4)]
    assert batch["meta"].data == [[{"id": 0}, {"id": 1}]]
    assert batch["meta"].cpu_only
    assert batch["label"].tolist() == [0, 1]
    assert batch["point"].tolist() == [[0, 5], [1, 5]]
    assert batch["name"] == ["0.jpg", "1.jpg"]


def stacked(*shape, **options):
    return DataContainer(torch.ones(shape), stack=True, **options)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([stacked(3, 2, 2), stacked(1, 2, 2)], ValueError, r"\(3, 2, 2\), \(1, 2, 2\)"),
        ([stacked(3), stacked(4)], ValueError, "pad_dims=2"),
        ([stacked(3, pad_dims=None), stacked(4, pad_dims=None)], ValueError, "unequal shapes"),
        ([DataContainer(np.ones((1, 2, 2)), stack=True)], TypeError, "ndarray"),
        ([torch.ones(1), DataContainer(1)], TypeError, "some samples"),
        ([torch.ones(1), torch.ones(2)], ValueError, "unequal shapes"),
        ([[1, 2], [1]], ValueError, "unequal lengths"),
        ([{"a": 1}, {}], KeyError, "not in sample 1"),
        ([None, None], TypeError, "NoneType"),
    ],
)
def test_errors_name_the_field(values, error, message):
    with pytest.raises(error, match=rf"sample\['img'\].*{message}"):
        collate([{"img": value} for value in values], 2)


def test_bad_arguments():
    with pytest.raises(TypeError, match="got dict"):
        collate({"a": 1})
    with pytest.raises(ValueError, match="no samples"):
        collate([])
    with pytest.raises(ValueError, match="samples_per_gpu"):
        collate([1], 0)
    with pytest.raises(ValueError, match="pad_dims"):
        DataContainer(1, pad_dims=4)


def test_batches_come_back_from_a_worker():
    samples = [{"img": stacked(1, 2, width)} for width in (1, 3)]
    (batch,) = DataLoader(samples, batch_size=2, num_workers=1, collate_fn=collate)
    assert [group.shape for group in batch["img"].data] == [(1, 1, 2, 1), (1, 1, 2, 3)]


def test_container_describes_its_data():
    container = pickle.loads(pickle.dumps(DataContainer(torch.zeros(2, 3))))
    assert (container.size(), container.size(1), container.dim(), len(container)) == ((2, 3), 3, 2, 2)
    assert container.datatype == "torch.FloatTensor"
    assert DataContainer([1]).datatype is list
    assert repr(DataContainer([1])) == "DataContainer([1])"
    with pytest.raises(AttributeError, match="list"):
        DataContainer([1]).size()


def test_torch_pins_containers_unless_cpu_only():
    one = torch.ones(1)
    batch = {"a": DataContainer([[one]], stack=True), "meta": DataContainer(one, cpu_only=True)}
    with patch.object(torch.Tensor, "pin_memory", return_value="pinned") as pin:
        pinned = pin_memory(batch)
    assert pin.call_count == 1
    assert pinned["a"].data == [["pinned"]]
    assert pinned["a"].stack
    assert batch["a"].data[0][0] is one
