from unittest.mock import patch

import pytest
import torch
from torch import nn

from mmfoundation.cli import main
from mmfoundation.cnn import MODELS
from mmfoundation.profiling import profile_model
from mmfoundation.registry import Registry

TOOLBOX = Registry("models", parent=MODELS, scope="profile_test")


class Costs(nn.Module):
    """Moves a shared clock on, and then calls its layers."""

    now = 0

    def __init__(self, seconds, *layers):
        super().__init__()
        self.seconds, self.layers = seconds, nn.ModuleList(layers)

    def forward(self, x):
        Costs.now += self.seconds
        return [layer(x) for layer in self.layers]


@TOOLBOX.register_module()
class ProfiledDetector(nn.Module):
    def __init__(self, pretrained=None):
        super().__init__()
        assert pretrained is None
        self.conv = nn.Conv2d(3, 1000, 1, bias=False)

    def forward_dummy(self, img):
        return self.conv(img)


def test_time_goes_to_the_layer_that_spent_it():
    twice = Costs(2)
    model = Costs(1, Costs(5, twice), twice, nn.Linear(3, 7))
    with patch("mmfoundation.profiling.meters.clock", lambda _: Costs.now):
        profile = profile_model(model, torch.ones(4, 3), 3)
    assert list(profile.layer_seconds.items()) == [
        ("layers.0 (Costs)", 5),
        ("layers.0.layers.0 (Costs)", 4),
        ("the model (Costs)", 1),
        ("layers.2 (Linear)", 0),
    ]
    assert (profile.images_per_second, profile.flops, profile.weight_bytes) == (4 / 10, 21, 4 * 28)
    assert profile.report(1).endswith(f"5000.00 ms  50.0%  {'#' * 20}  layers.0 (Costs)")
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


@pytest.fixture
def command(tmp_path):
    def command(text, *options):
        (tmp_path / "a.py").write_text(text)
        return main(["profile", str(tmp_path / "a.py"), "--steps", "1", *options])

    return command


@pytest.mark.parametrize(
    ("text", "options", "shape"),
    [
        ("test_pipeline = [dict(img_scale=(60, 30))]", "", [1, 3, 32, 64]),
        ("data_cfg = dict(image_size=[24, 40])", "--batch-size 2 --dtype bfloat16", [2, 3, 40, 24]),
        ("", "--shape 3 50 20", [1, 3, 50, 20]),
    ],
)
def test_command(command, capsys, text, options, shape):
    assert (
        command(f"model = dict(type='ProfiledDetector', pretrained='a.pth')\n{text}", *options.split()) == 0
    )
    printed = capsys.readouterr().out
    assert f"ProfiledDetector.forward_dummy of {shape}" in printed
    assert f"GFLOPs an image  {3000 * shape[2] * shape[3] / 1e9:.3f}\n" in printed
    assert "conv (Conv2d)" in printed


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("lr = 1", "", "needs `model"),
        ("model = dict(type='Absent')", "", "building Absent on cpu: ValueError: no registry has Absent"),
        ("model = dict(type='ProfiledDetector')", "--shape 4 8 8", "samples of --shape 4 8 8"),
        ("", "--batch-size 0", "must be positive"),
    ],
)
def test_command_names_the_cause(command, capsys, text, options, cause):
    assert command(text, *options.split()) == 1
    assert cause in capsys.readouterr().err
