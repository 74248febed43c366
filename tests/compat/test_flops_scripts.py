"""The forks' `get_flops.py`, which add attention's share to the count by hand."""

import sys
from types import ModuleType

import pytest
from mmcv.cnn.bricks import Conv2d
from torch import nn

from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.general import GENERAL
from mmfoundation.compat.runtime.flops import count_by_layers

SCRIPT = """
import mmdet_custom
from mmcv.cnn import get_model_complexity_info
from mmcv.cnn.utils.flops_counter import flops_to_string

model = {}()
flops, params = get_model_complexity_info(model, (10, 4), as_strings=False)
printed = flops_to_string(flops + 10 * 10 * 4, units=None)
"""


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.queries = nn.Linear(4, 4)

    def forward(self, tokens):
        return self.queries(tokens) @ tokens.mT


@pytest.mark.parametrize(
    ("builder", "package"), [("build_detector", "mmdet_custom"), ("build_segmentor", "mmseg_custom")]
)
def test_attention_counts_once_and_the_models_of_the_task_are_imported(monkeypatch, builder, package):
    monkeypatch.setitem(sys.modules, package, ModuleType(package))
    repaired, names = apply_repairs(SCRIPT.format(builder), GENERAL).after.text, {builder: Attention}
    exec(repaired, names)
    assert (names["printed"], names["params"]) == (f"{10 * 4 * 4 + 10 * 10 * 4}.0 FLOPs", 20)
    assert package in names
    assert not apply_repairs(repaired, GENERAL).counts


def test_a_script_that_adds_nothing_keeps_the_full_count():
    assert not apply_repairs(SCRIPT.format("build").replace("flops_to_string", "str"), GENERAL).counts


@pytest.mark.parametrize(  # as mmcv 1.7.1 counts them
    ("layer", "flops"),
    [
        (nn.Conv2d(4, 6, 3, 2, groups=2), 1026),
        (Conv2d(4, 2, 1, bias=False), 512),
        (nn.ConvTranspose2d(4, 6, 2, 2), 7680),
        (nn.Linear(8, 3), 768),
        (nn.BatchNorm2d(4, affine=False), 256),
        (nn.LayerNorm(8), 512),
        (nn.ReLU(), 256),
        (nn.GELU(), 0),
        (nn.MaxPool2d(2), 256),
        (nn.Upsample(scale_factor=2), 1024),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_kind_of_layer(layer, flops):
    assert count_by_layers(layer, (4, 8, 8), as_strings=False)[0] == flops
    assert not layer._forward_hooks
