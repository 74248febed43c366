import argparse
import collections
import os
import pickle
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from mmfoundation.checkpoint import (
    lazy_load,
    load_checkpoint,
    read_checkpoint,
    read_state_dict,
    save_checkpoint,
)
from mmfoundation.config import ConfigDict

pytestmark = pytest.mark.filterwarnings("ignore:Detected pickle protocol")

ARRAYS = [
    np.float32(0.25),
    np.int64(-3),
    np.bool_(True),
    np.str_("猫"),
    np.str_(""),
    np.array(2.5),
    np.zeros((0, 4)),
    np.arange(6, dtype=">i2").reshape(2, 3),
    np.asfortranarray(np.arange(6.0).reshape(2, 3)),
    np.array(["cat", "giraffe"]),
    np.array([1 + 2j]),
]
PLAIN = [
    ConfigDict(a=dict(b=[1, (2, 3)])),
    argparse.Namespace(lr=0.1),
    collections.defaultdict(int, a=1),
    {b"", b"\xff", frozenset([1])},
    range(3),
    Path("a/b"),
    torch.Size([1]),
    torch.float16,
    torch.device("cpu"),
]
TENSORS = [
    torch.arange(6).view(2, 3).T,
    torch.ones(2, dtype=torch.bfloat16),
    torch.ones(2, dtype=torch.uint16),
    nn.Parameter(torch.ones(1)),
    torch.eye(2).to_sparse(),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.pth"


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("zipped", [True, False])
def test_ordinary_content_is_read(path, protocol, zipped):
    tensors = [tensor for tensor in TENSORS if zipped or tensor.dtype != torch.uint16]
    content = [ARRAYS, PLAIN, tensors, torch.__version__]
    torch.save(content, path, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    allowed = set(torch.serialization.get_safe_globals())

    arrays, plain, read_tensors, version = read_checkpoint(path)

    assert set(torch.serialization.get_safe_globals()) == allowed
    for array, expected in zip(arrays, ARRAYS, strict=True):
        np.testing.assert_array_equal(array, expected)
        assert (type(array), array.shape, array.dtype.name) == (
            type(expected),
            expected.shape,
            expected.dtype.name,
        )
    assert plain == PLAIN
    assert plain[0].a.b == [1, (2, 3)]
    assert version == str(torch.__version__)
    torch.testing.assert_close(read_tensors, tensors)


class MakesFolder:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


@pytest.mark.parametrize("zipped", [True, False])
def test_code_runs_only_on_request(path, tmp_path, zipped):
    marker = tmp_path / "ran"
    torch.save({"state_dict": {}, "x": MakesFolder(marker)}, path, _use_new_zipfile_serialization=zipped)
    readers = [read_checkpoint, read_state_dict, lambda *a, **k: load_checkpoint(nn.Identity(), *a, **k)]
    for read in readers:
        with pytest.raises(pickle.UnpicklingError, match=r"a\.pth.*mkdir.*weights_only=False"):
            read(path)
        assert not marker.exists()
        read(path, weights_only=False)
        marker.rmdir()


def test_other_ways_to_allow_a_class(path, monkeypatch):
    torch.save([np.float32(1), Fraction(1, 3)], path)
    with torch.serialization.safe_globals([Fraction]):
        assert read_checkpoint(path)[1] == Fraction(1, 3)
    with pytest.raises(pickle.UnpicklingError, match=r"fractions\.Fraction"):
        read_checkpoint(path)
    monkeypatch.setenv("MMFOUNDATION_TRUST_CHECKPOINTS", "1")
    assert read_checkpoint(path)[1] == Fraction(1, 3)


def test_saving_warns_of_meta_that_will_be_refused(path):
    with pytest.warns(UserWarning, match=r"weights_only=False.*Fraction") as caught:
        save_checkpoint(nn.Identity(), path, meta={"share": Fraction(1, 3)})
    assert caught[0].filename == __file__
    assert read_checkpoint(path, weights_only=False)["meta"]["share"] == Fraction(1, 3)


@pytest.mark.parametrize("array", [np.array([None]), np.zeros(1, "i4,f4")])
def test_object_and_structured_arrays_are_refused(path, array):
    torch.save(array, path)
    with pytest.raises(pickle.UnpicklingError, match="dtype"):
        read_checkpoint(path)


@pytest.mark.parametrize(
    "program",
    [
        b"cargparse\nNamespace\nN}Vmarked\nK\x01s\x86b.",  # BUILD: Namespace.marked = 1
        b"cargparse\nNamespace\nK\x00K\x01s.",  # SETITEM: Namespace[0] = 1
        b"cargparse\nNamespace\n(K\x00K\x01u.",  # SETITEMS: the same
    ],
)
def test_file_cannot_modify_a_class(path, program):
    path.write_bytes(pickle.PROTO + b"\2" + program)
    with pytest.raises(pickle.UnpicklingError, match="it sets"):
        read_checkpoint(path)
    assert not hasattr(argparse.Namespace, "marked")


@pytest.mark.filterwarnings("ignore:.*TorchScript archive")
def test_archives_that_bypass_the_unpickler_are_refused(path):
    torch.save({}, path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("a/constants.pkl", b"")  # the mark of TorchScript
    with pytest.raises(pickle.UnpicklingError, match="TorchScript"):
        read_checkpoint(path)


def test_a_checkpoint_of_mmengines_loads_without_it():
    checkpoint = read_checkpoint(Path(__file__).with_name("samples") / "mmengine_0.10.7.pth")
    assert checkpoint["message_hub"]["log_scalars"]["train/loss"]._log_history.tolist() == [1.5, 0.5]


@pytest.mark.parametrize("method", [argparse.Namespace._get_args, collections.Counter.total, np.ndarray.max])
def test_no_other_attribute_is_looked_up(path, method):
    torch.save(dict(method=method), path)
    with pytest.raises(pickle.UnpicklingError, match="could run code"):
        read_checkpoint(path)


def test_sparse_tensor_with_wrong_indices_is_corrupt(tmp_path):
    wrong = torch.sparse_coo_tensor([[9]], [1.0], (2,), check_invariants=False)
    torch.save([np.float64(1), wrong], tmp_path / "a.pth")  # numpy takes the file past torch's own reader
    with pytest.raises(RuntimeError, match="corrupt"):
        read_checkpoint(tmp_path / "a.pth")
    with pytest.raises(RuntimeError, match="corrupt"), lazy_load(tmp_path / "a.pth"):
        pass
