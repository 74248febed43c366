import pytest
import safetensors.torch
import torch
from torch import nn
from torch.testing import assert_close

from mmfoundation.checkpoint import save_checkpoint
from mmfoundation.cli import main


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model that has been saved, with its optimizer, to run.pth."""
    monkeypatch.chdir(tmp_path)
    model = nn.ModuleDict({"backbone": nn.Linear(4, 3), "head": nn.BatchNorm1d(3)})
    save_checkpoint(model, "run.pth", torch.optim.SGD(model.parameters()), {"epoch": 3})
    return model


def command(line):
    return main(["checkpoint", *line.split()])


def test_show(model, capsys):
    assert command("show run.pth") == 0
    shown = capsys.readouterr().out
    assert "    epoch: 3\n" in shown
    assert "    backbone.*: 2 tensors, 15 values, 60.0B\n" in shown
    assert "weight" not in shown.partition("optimizer")[0]
    command("show run.pth --key state_dict")
    assert "    weight: float32 [3, 4]\n" in capsys.readouterr().out


def test_strip_in_place_then_convert_there_and_back(model):
    for line in "strip run.pth run.pth", "convert run.pth a.safetensors", "convert a.safetensors back.pth":
        assert command(line) == 0
    assert_close(safetensors.torch.load_file("a.safetensors"), dict(model.state_dict()))
    for checkpoint in torch.load("run.pth"), torch.load("back.pth"):
        assert (list(checkpoint), checkpoint["meta"]["epoch"]) == (["meta", "state_dict"], 3)
        assert_close(checkpoint["state_dict"], model.state_dict())
        assert checkpoint["state_dict"]._metadata == model.state_dict()._metadata


def test_bare_weights_of_every_dtype(model):
    dtypes = "bool uint8 uint16 int8 int64 float16 bfloat16 float64 complex64 float8_e4m3fn float8_e5m2"
    weights = {name: torch.arange(15.0).to(getattr(torch, name)).reshape(3, 5) for name in dtypes.split()}
    weights |= {"empty": torch.ones(0, 2), "scalar": torch.tensor(2.0), "view": weights["int64"][1:].t()}
    torch.save({"model": weights, "epoch": 1}, "other.pth")
    assert command("convert other.pth a.safetensors --key model") == 0
    assert command("convert a.safetensors b.pth") == 0
    for loaded in safetensors.torch.load_file("a.safetensors"), torch.load("b.pth"):
        assert_close(loaded, weights, rtol=0, atol=0)


def test_errors_name_their_cause_and_write_nothing(model, tmp_path, capsys, monkeypatch):
    (tmp_path / "cut.pth").write_bytes((tmp_path / "run.pth").read_bytes()[:900])
    torch.save({"state_dict": {}, "optimizer": nn.ReLU()}, "code.pth")
    torch.save({1: torch.ones(1)}, "keys.pth")
    for line, cause in [
        ("convert run.pth out.safetensors", "use `strip`"),
        ("convert keys.pth out.safetensors", "named 1"),
        ("convert run.pth out.pth --key model", "there are: ['meta', 'state_dict', 'optimizer']"),
        ("show cut.pth", "cut.pth (900 bytes) is incomplete"),
        ("show absent.pth", "absent.pth"),
        ("strip code.pth out.pth", "ReLU. If you trust the file, set MMFOUNDATION_TRUST_CHECKPOINTS=1"),
    ]:
        assert command(line) == 1
        assert cause in capsys.readouterr().err
    assert not list(tmp_path.glob("out.*"))
    monkeypatch.setenv("MMFOUNDATION_TRUST_CHECKPOINTS", "1")
    assert command("strip code.pth out.pth") == 0
    assert torch.load("out.pth") == {"state_dict": {}}
