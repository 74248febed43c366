"""`load_checkpoint` on files that count as large."""

import io
import os
import pickle
import re
import sys
from pathlib import Path
from unittest.mock import Mock, patch

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from mmfoundation.checkpoint import load_checkpoint, mapped, save_checkpoint

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(mapped, "_LARGE_FILE_BYTES", 0)


def net():
    return nn.Sequential(nn.Linear(100, 100), nn.BatchNorm1d(100), nn.Linear(100, 100))


def mapping_of(tensor):
    """The name of the file that a tensor is mapped from, and how many kB of it are in memory."""
    pattern = r"^(\w+)-(\w+) (?:\S+ ){4}(.*)\n(?:.*\n)*?Rss: +(\d+)"
    for start, end, name, resident in re.findall(pattern, Path("/proc/self/smaps").read_text(), re.M):
        if int(start, 16) <= tensor.data_ptr() < int(end, 16):
            return name.strip(), int(resident)


@on_linux
@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_nothing_stays_in_memory_and_nothing_needs_the_file(tmp_path, suffix, weights_only):
    source, target, path = net(), net(), tmp_path / f"a{suffix}"
    save_checkpoint(source, path)
    state = load_checkpoint(target, path, strict=True, weights_only=weights_only)["state_dict"]
    name, resident = mapping_of(state["0.weight"])
    assert name.endswith("(deleted)")
    assert resident == 0

    torch.save(state, path)  # truncates the file, and only then reads the tensors
    for weights in target.state_dict(), torch.load(io.BytesIO(path.read_bytes())), state:
        assert_close(weights, source.state_dict())
    path.unlink()
    target[0].weight.data.zero_()
    assert type(state["0.weight"]) is torch.Tensor
    assert_close(state, source.state_dict())


def test_optimizer_resumes_from_what_is_returned(tmp_path):
    def step(model, optimizer):
        optimizer.zero_grad()
        model(torch.eye(100)).square().sum().backward()
        optimizer.step()

    source, target = net(), net()
    first, second = (torch.optim.Adam(model.parameters()) for model in (source, target))
    step(source, first)
    save_checkpoint(source, tmp_path / "a.pth", first)
    second.load_state_dict(load_checkpoint(target, tmp_path / "a.pth")["optimizer"])
    step(source, first)
    step(target, second)
    assert_close(target.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_hook_may_change_later_weights_in_place(tmp_path):
    source, target = net(), net()
    save_checkpoint(source, tmp_path / "a.pth")
    target.register_load_state_dict_pre_hook(lambda _, state, *__: state["2.weight"].numpy().fill(3))
    load_checkpoint(target, tmp_path / "a.pth")
    assert (target[2].weight == 3).all()


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_map_location(tmp_path, suffix):
    save_checkpoint(net(), tmp_path / f"a{suffix}")
    assert load_checkpoint(nn.Identity(), tmp_path / f"a{suffix}", "meta")["state_dict"]["0.weight"].is_meta


def test_other_files_behave_as_small_ones_do(tmp_path):
    source, target, path = net(), net(), tmp_path / "a.pth"
    torch.save(source.state_dict(), path, _use_new_zipfile_serialization=False)
    assert_close(load_checkpoint(target, path), source.state_dict())
    torch.save({"state_dict": {}, "layer": nn.ReLU()}, path)
    with pytest.raises(pickle.UnpicklingError, match="ReLU"):
        load_checkpoint(target, path)
    assert isinstance(load_checkpoint(target, path, weights_only=False)["layer"], nn.ReLU)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(RuntimeError, match=r"a\.pth.*incomplete"):
        load_checkpoint(target, path)


def test_full_disk_means_reading_into_memory(tmp_path):
    source, target = net(), net()
    save_checkpoint(source, tmp_path / "a.pth")
    with patch("shutil.disk_usage", return_value=Mock(free=0)), pytest.warns(UserWarning, match="TMPDIR"):
        load_checkpoint(target, tmp_path / "a.pth")
    assert_close(target.state_dict(), source.state_dict())


@on_linux
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_a_forked_childs_write_is_its_own(tmp_path, suffix):
    source = net()
    save_checkpoint(source, tmp_path / f"a{suffix}")
    weight = load_checkpoint(net(), tmp_path / f"a{suffix}")["state_dict"]["0.weight"]
    if (child := os.fork()) == 0:
        weight.numpy().fill(7)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert_close(weight, source[0].weight)
