import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from mmfoundation.checkpoint import load_checkpoint, read_checkpoint, save_checkpoint
from mmfoundation.config import ConfigDict

SAMPLES = Path(__file__).with_name("samples")
both_formats = pytest.mark.parametrize("suffix", [".pth", ".safetensors"])


@pytest.mark.parametrize("name", ["format_1.pth", "format_1.safetensors", "mmcv_1.7.2_numpy_1.26.pth"])
def test_stored_samples_open(name):
    model = nn.Linear(2, 1)
    meta = load_checkpoint(model, SAMPLES / name, strict=True)["meta"]
    assert (model.weight.tolist(), model.bias.tolist()) == ([[1, 2]], [3])
    assert list(meta["CLASSES"]) == ["cat", "dog"]
    assert meta["best"] == 0.5
    assert np.array_equal(meta["palette"], [[0, 1, 2], [3, 4, 5]])
    assert meta["model"] == {"head": {"classes": 2}}
    if name.endswith(".pth"):
        assert (meta["model"].head.classes, meta["config"].lr) == (2, 0.1)


def test_newer_format_is_refused(tmp_path):
    assert read_checkpoint(SAMPLES / "format_1.pth")["meta"]["mmfoundation_format"] == 1
    torch.save({"meta": {"mmfoundation_format": 2}}, tmp_path / "a.pth")
    with pytest.raises(RuntimeError, match=r"format 2.*upgrade"):
        read_checkpoint(tmp_path / "a.pth")


def test_meta_and_optimizers_round_trip(tmp_path):
    model = nn.Linear(1, 1)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(1)).backward()
    optimizer.step()
    meta = {"best": np.float64(0.5), "c": ConfigDict(a=1)}

    save_checkpoint(model, tmp_path / "new" / "a.pth", {"adam": optimizer}, meta)
    checkpoint = read_checkpoint(tmp_path / "new" / "a.pth")

    assert list(meta) == ["best", "c"]
    for key, value in meta.items():
        assert (checkpoint["meta"][key], type(checkpoint["meta"][key])) == (value, type(value))
    torch.testing.assert_close(checkpoint["optimizer"]["adam"]["state"], optimizer.state_dict()["state"])


def test_safetensors_with_tied_and_strided_weights(tmp_path):
    model = nn.Sequential(nn.Conv2d(2, 2, 2), nn.Conv2d(2, 2, 2)).to(memory_format=torch.channels_last)
    model[1].bias = model[0].bias
    path = tmp_path / "a.SafeTensors"
    save_checkpoint(model, path)
    torch.testing.assert_close(safetensors.torch.load_file(path), dict(model.state_dict()))
    assert read_checkpoint(path)["state_dict"]._metadata == model.state_dict()._metadata


def test_safetensors_from_elsewhere_under_any_name(tmp_path):
    source, target = nn.Linear(2, 2), nn.Linear(2, 2)
    safetensors.torch.save_file(source.state_dict(), tmp_path / "weights.bin")
    load_checkpoint(target, tmp_path / "weights.bin", strict=True)
    assert torch.equal(target.weight, source.weight)


def test_safetensors_refuses_what_it_would_lose(tmp_path):
    model, path = nn.Linear(1, 1), tmp_path / "a.safetensors"
    with pytest.raises(ValueError, match="optimizer"):
        save_checkpoint(model, path, torch.optim.SGD(model.parameters()))
    with pytest.raises(TypeError, match="set"):
        save_checkpoint(model, path, meta={"seen": {1}})
    assert not list(tmp_path.iterdir())


@both_formats
@pytest.mark.parametrize("location", ["meta", torch.device("meta"), {"cpu": "meta"}, "callable"])
def test_map_location(suffix, location):
    if location == "callable":
        location = lambda storage, _: torch.UntypedStorage(storage.nbytes(), device="meta")  # noqa: E731
    assert read_checkpoint(SAMPLES / f"format_1{suffix}", location)["state_dict"]["bias"].is_meta


def test_weights_from_a_gpu_open_without_one(tmp_path):
    with patch("torch.serialization.location_tag", return_value="cuda:0"):
        torch.save({"w": torch.ones(1)}, tmp_path / "a.pth")
    with patch("torch.cuda.is_available", return_value=False):
        assert read_checkpoint(tmp_path / "a.pth")["w"].is_cpu


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("kind", ["zip", "legacy", "safetensors"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.2, 0.5, 0.99])
def test_truncated_file_is_named(tmp_path, kind, kept):
    path, state = tmp_path / "cut.pth", nn.Linear(10, 10).state_dict()
    if kind == "safetensors":
        safetensors.torch.save_file(state, path)
    else:
        torch.save(state, path, _use_new_zipfile_serialization=kind == "zip")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(RuntimeError, match=r"cut\.pth.*incomplete"):
        read_checkpoint(path)


def test_file_of_zeros_is_called_corrupt(tmp_path):
    (tmp_path / "a.pth").write_bytes(bytes(20_000))
    with pytest.raises(RuntimeError, match="corrupt"):
        read_checkpoint(tmp_path / "a.pth")


def test_other_mistakes_are_not_blamed_on_the_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.pth"):
        read_checkpoint(tmp_path / "absent.pth")
    with pytest.raises(RuntimeError, match=r"^Expected one of"):
        read_checkpoint(SAMPLES / "format_1.pth", "gpu")
    with pytest.raises(TypeError, match="meta must be a dict"):
        save_checkpoint(nn.Identity(), tmp_path / "a.pth", meta=[1])
    torch.save([1], tmp_path / "list.pth")
    with pytest.raises(RuntimeError, match=r"list\.pth holds a list"):
        load_checkpoint(nn.Identity(), tmp_path / "list.pth")


KILLED_WHILE_SAVING = """
import os, signal, sys, torch
from mmfoundation.checkpoint import save_checkpoint

real_save = torch.save

def save_and_die(value, file):
    real_save(value, file)
    if "state_dict" in value:
        file.truncate(file.tell() // 2)
        os.kill(os.getpid(), signal.SIGKILL)

torch.save = save_and_die
save_checkpoint(torch.nn.Linear(50, 50), sys.argv[1])
"""


def test_kill_during_save_leaves_the_old_file(tmp_path):
    model, path = nn.Linear(50, 50), tmp_path / "a.pth"
    save_checkpoint(model, path)
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, path]).returncode == -signal.SIGKILL
    assert torch.equal(read_checkpoint(path)["state_dict"]["weight"], model.weight)


@both_formats
def test_saving_needs_no_symlinks(tmp_path, suffix):
    with patch("os.symlink", side_effect=OSError):
        save_checkpoint(nn.Linear(1, 1), tmp_path / f"a{suffix}")
    assert [path.name for path in tmp_path.iterdir()] == [f"a{suffix}"]
