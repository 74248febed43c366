import copy
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close

from mmfoundation.checkpoint import NotYetLoadedTensor, incremental_save, lazy_load, save_checkpoint
from mmfoundation.checkpoint.records import Source

SAMPLES = Path(__file__).with_name("samples")


class Tagged(torch.Tensor):
    pass


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.pth"


def many_kinds():
    base = torch.arange(24.0).reshape(4, 6)
    return {
        "base": base,
        "transposed": base.t(),
        "slice": base[1:, ::2],
        "expanded": torch.ones(1).expand(3, 2),
        1: torch.tensor(7),
        (2, None): torch.empty(0, 3),
        "parameter": nn.Parameter(torch.ones(2, dtype=torch.bfloat16)),
        "frozen": nn.Parameter(torch.ones(2), requires_grad=False),
        "leaf": torch.ones(2, requires_grad=True),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "bool": torch.tensor([True, False]),
    }


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0, check_stride=True)
    assert (type(actual), actual.requires_grad) == (type(expected), expected.requires_grad)


def shares_memory(a, b):
    return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()


@pytest.mark.parametrize("as_zip", [True, False])
def test_every_kind_of_tensor_loads_when_asked(path, as_zip):
    saved = many_kinds()
    torch.save(saved, path, _use_new_zipfile_serialization=as_zip)
    with (
        patch.object(Source, "read", autospec=True, side_effect=Source.read) as read,
        lazy_load(path) as state,
    ):
        for key, tensor in saved.items():
            assert "NotYetLoadedTensor" in str(state[key]) == f"{state[key]}"
            assert (state[key].shape, state[key].dtype) == (tensor.shape, tensor.dtype)
            assert (state[key].numel(), state[key].requires_grad) == (tensor.numel(), tensor.requires_grad)
        assert not read.called
        for key, tensor in saved.items():
            assert_same(state[key]._load_tensor(), tensor)
        assert shares_memory(state["base"]._load_tensor(), state["slice"]._load_tensor())


def test_slice_of_a_large_storage_reads_only_itself(path):
    flat = torch.arange(2.0**19)
    torch.save(flat[1000:1020:2], path)
    with lazy_load(path) as lazy:
        loaded = lazy._load_tensor()
    assert_same(loaded, flat[1000:1020:2])
    assert loaded.untyped_storage().nbytes() == 19 * 4


@pytest.mark.filterwarnings("ignore:.*(quantiz|[sS]parse|TypedStorage)")
def test_rarer_kinds_and_plain_data(path):
    saved = {
        "sparse": nn.Parameter(torch.eye(3).to_sparse()),
        "quantized": torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8),
        "float8": torch.ones(2).to(torch.float8_e5m2),
        "best": np.float64(0.5),
    }
    torch.save(saved, path)
    with lazy_load(path) as state:
        assert_close(state | {"float8": state["float8"]._load_tensor()}, saved)


def test_subclass_is_kept_only_if_vouched_for(path):
    tagged = torch.ones(2).as_subclass(Tagged)
    tagged.tag = "mine"
    torch.save([tagged, nn.Parameter(tagged)], path)
    with lazy_load(path) as state:
        for lazy in state:
            assert type(lazy._load_tensor()) is torch.Tensor
            assert lazy.tolist() == [1, 1]
    with torch.serialization.safe_globals([Tagged]), lazy_load(path) as state:
        assert (type(state[0]._load_tensor()), state[0]._load_tensor().tag) == (Tagged, "mine")


@pytest.mark.parametrize("as_zip", [True, False])
def test_no_code_runs(path, monkeypatch, as_zip):
    monkeypatch.setenv("MMFOUNDATION_TRUST_CHECKPOINTS", "1")
    for value in MakesFolder(path.with_name("ran")), nn.ReLU(), os.mkdir:
        torch.save({"x": value}, path, _use_new_zipfile_serialization=as_zip)
        with pytest.raises(pickle.UnpicklingError, match=r"a\.pth.*(mkdir|ReLU)"), lazy_load(path):
            pass
    assert not path.with_name("ran").exists()


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_modules_take_the_state_as_it_is(path, suffix):
    source, target = (nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)) for _ in range(2))
    source(torch.randn(2, 2, 2, 2))
    save_checkpoint(source, path.with_suffix(suffix))
    with lazy_load(path.with_suffix(suffix)) as checkpoint:
        assert isinstance(checkpoint["state_dict"]["0.weight"], NotYetLoadedTensor)
        target.load_state_dict(checkpoint["state_dict"])
    assert_close(target.state_dict(), source.state_dict())


def test_operations_give_real_tensors(path):
    torch.save(torch.ones(2), path)
    with lazy_load(path) as lazy:
        for result in lazy * 1, torch.cat([lazy]), lazy.to("cpu"), lazy[:], lazy.data, copy.deepcopy(lazy):
            assert_same(result, torch.ones(2))
        assert_same(pickle.loads(pickle.dumps(lazy)), torch.ones(2))
        with pytest.raises(TypeError, match="in place"):
            lazy.mul_(2)
        with pytest.raises(TypeError, match="in place"):
            lazy[0] = 2
    with pytest.raises(ValueError, match="inside the `with` block"):
        lazy._load_tensor()


def test_file_that_changes_while_open(path):
    torch.save(torch.ones(2), path)
    with lazy_load(path) as lazy:
        save_checkpoint(nn.Identity(), path)  # another file takes its name
        assert lazy.tolist() == [1, 1]
    torch.save(torch.ones(2), path)
    with lazy_load(path) as lazy:
        torch.save(torch.zeros(200), path)
        with pytest.raises(OSError, match=r"a\.pth was overwritten"):
            lazy._load_tensor()


@pytest.mark.parametrize("kind", ["zip", "legacy", "safetensors"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.2, 0.5, 0.99])
def test_truncated_file_is_named(path, kind, kept):
    state = nn.Linear(10, 10).state_dict()
    if kind == "safetensors":
        safetensors.torch.save_file(state, path)
    else:
        torch.save(state, path, _use_new_zipfile_serialization=kind == "zip")
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(RuntimeError, match=r"a\.pth.*incomplete"), lazy_load(path):
        pass


def test_compressed_archive_is_not_misread(path):
    torch.save(torch.zeros(100), plain := path.with_name("plain.pth"))
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    with pytest.raises(ValueError, match=r"a\.pth.*compressed"), lazy_load(path):
        pass


@pytest.mark.parametrize("name", ["format_1.pth", "format_1.safetensors", "mmcv_1.7.2_numpy_1.26.pth"])
def test_stored_samples_open(name):
    with lazy_load(SAMPLES / name) as checkpoint:
        assert (checkpoint["state_dict"]["weight"].tolist(), checkpoint["meta"]["best"]) == ([[1, 2]], 0.5)


@pytest.mark.filterwarnings("ignore:Validating sparse")
@pytest.mark.parametrize("mmap", [False, True])
def test_torch_reads_an_incremental_file(path, mmap):
    saved = many_kinds() | {"sparse": torch.eye(2).to_sparse(), "uint16": torch.ones(2, dtype=torch.uint16)}
    with incremental_save(path) as out:
        early = {key: out.store_early(tensor) for key, tensor in saved.items()}
        out.save({"early": early, "late": saved, "twice": [early["base"]] * 2})
    loaded = torch.load(path, mmap=mmap)
    for key, tensor in saved.items():
        assert_same(loaded["late"][key], tensor)
        assert_close(loaded["early"][key], tensor)
        assert (type(loaded["early"][key]), loaded["early"][key].requires_grad) == (
            type(tensor),
            tensor.requires_grad,
        )
    assert shares_memory(loaded["late"]["base"], loaded["late"]["slice"])
    assert shares_memory(*loaded["twice"])
    assert loaded["early"]["slice"].untyped_storage().nbytes() == saved["slice"].nbytes
    assert loaded["early"]["base"].data_ptr() % 64 == 0


def test_store_early_writes_at_once(path):
    buffer = torch.empty(3)
    with incremental_save(path) as out:
        out.save([out.store_early(buffer.fill_(value)) for value in range(3)])
    assert [tensor[0] for tensor in torch.load(path)] == [0, 1, 2]


def test_lazy_tensors_stream_into_their_own_file(path):
    saved = many_kinds()
    torch.save(saved, path)
    with lazy_load(path) as state, incremental_save(path) as out:
        out.save(state | {"base": out.store_early(state["base"])})
    loaded = torch.load(path)
    for key, tensor in saved.items():
        assert_same(loaded[key], tensor)
    assert shares_memory(loaded["base"], loaded["transposed"])


def test_mistakes_leave_the_old_file(path):
    with incremental_save(path) as out:
        out.save([foreign := out.store_early(torch.ones(1))])
    for mistake, error, message in [
        (lambda out: out.store_early(torch.zeros(1)), RuntimeError, "did not call save"),
        (lambda out: out.store_early([1]), TypeError, "takes a tensor"),
        (lambda out: (out.save(1), out.save(2)), RuntimeError, "has been called"),
        (lambda out: out.save(foreign), pickle.PicklingError, "same writer"),
    ]:
        with pytest.raises(error, match=message), incremental_save(path) as out:
            mistake(out)
    assert torch.load(path) == [1]
    assert list(path.parent.iterdir()) == [path]


KILLED = """
import os, signal, sys, torch
from mmfoundation.checkpoint import incremental_save

with incremental_save(sys.argv[1]) as out:
    out.store_early(torch.ones(100_000))
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_kill_leaves_the_old_file(path):
    torch.save("old", path)
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -signal.SIGKILL
    assert torch.load(path) == "old"


@pytest.mark.parametrize("keep_vars", [False, True])
def test_lazy_tensors_can_be_assigned(tmp_path, keep_vars):
    def build():
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
        model[0].bias.requires_grad_(False)
        return model

    source = build()
    torch.save(source.state_dict(keep_vars=keep_vars), tmp_path / "a.pth")
    with torch.device("meta"):
        target = build()
    with lazy_load(tmp_path / "a.pth") as state:
        target.load_state_dict(state, assign=True)
        assert type(state["0.weight"].detach()) is torch.Tensor
    ours, theirs = (model.state_dict(keep_vars=True) for model in (target, source))
    torch.testing.assert_close(ours, theirs)
    assert [(type(x), x.requires_grad) for x in ours.values()] == [
        (type(x), x.requires_grad) for x in theirs.values()
    ]
