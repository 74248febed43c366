import pytest
import torch
from torch import nn

from mmfoundation.config import ConfigDict
from mmfoundation.ops import ModulatedDeformConv2dPack
from mmfoundation.parallel import MMDataParallel
from mmfoundation.runner import OPTIMIZERS, DefaultOptimizerConstructor, build_optimizer

SGD = dict(type="SGD", lr=1.0, weight_decay=1.0)


def network():
    model = nn.ModuleDict(
        dict(
            conv=nn.Conv2d(2, 2, 1),
            norm=nn.BatchNorm2d(2),
            depthwise=nn.Conv2d(2, 2, 1, groups=2),
            dcn=ModulatedDeformConv2dPack(2, 2, 1),
            frozen=nn.Linear(2, 2).requires_grad_(False),
        )
    )
    model.register_parameter("scale", nn.Parameter(torch.ones(1)))
    return model


def settings(model, **rules):
    groups = build_optimizer(model, ConfigDict(SGD, paramwise_cfg=rules)).param_groups
    names = {param: name for name, param in model.named_parameters()}
    assert [group["params"] for group in groups] == [[param] for param in names]  # checkpoints rely on it
    return {names[group["params"][0]]: (group["lr"], group["weight_decay"]) for group in groups}


def test_without_rules_there_is_one_group_and_the_config_is_untouched():
    model, cfg = network(), dict(SGD, constructor="DefaultOptimizerConstructor")
    (group,) = build_optimizer(MMDataParallel(model), cfg).param_groups
    assert group["params"] == list(model.parameters())
    assert cfg == dict(SGD, constructor="DefaultOptimizerConstructor")
    assert OPTIMIZERS.get("AdamW") is torch.optim.AdamW


def test_each_rule_reaches_its_parameters():
    rules = dict(bias_lr_mult=2, bias_decay_mult=3, norm_decay_mult=4, dwconv_decay_mult=5)
    found = settings(network(), dcn_offset_lr_mult=6, **rules)
    assert {name: pair for name, pair in found.items() if pair != (1, 1)} == {
        "conv.bias": (2, 3),
        "norm.weight": (1, 4),
        "norm.bias": (1, 4),
        "depthwise.weight": (1, 5),
        "depthwise.bias": (2, 5),
        "dcn.bias": (2, 3),
        "dcn.conv_offset.weight": (6, 1),
        "dcn.conv_offset.bias": (6, 1),
    }


def test_the_longest_custom_key_wins_then_the_first_in_the_alphabet():
    custom = {
        "conv": dict(lr_mult=2),
        "bias": dict(lr_mult=3),
        "conv_offset": dict(decay_mult=4),
        ".scale": dict(lr_mult=5),
    }
    found = settings(network(), custom_keys=custom, norm_decay_mult=0)
    assert found["conv.weight"] == (2, 1)
    assert found["conv.bias"] == found["norm.bias"] == (3, 1)
    assert found["dcn.conv_offset.bias"] == (1, 4)
    assert found["norm.weight"] == (1, 0)
    assert found["scale"] == (5, 1)


@pytest.mark.parametrize("trains", [True, False])
def test_a_shared_parameter_is_listed_once(trains):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)).requires_grad_(trains)
    model[1].weight = model[0].weight
    with pytest.warns(UserWarning, match=r"1\.weight is shared"):
        assert len(settings(model, bypass_duplicate=True)) == 3


def test_a_child_named_module_is_no_wrapper():
    model = nn.ModuleDict(dict(module=nn.Linear(1, 1), head=nn.Linear(1, 1)))
    assert len(build_optimizer(model, SGD).param_groups[0]["params"]) == 4


def test_the_learning_rate_may_be_left_to_the_optimizer():
    cfg = dict(type="Adam", weight_decay=0.1, paramwise_cfg=dict(bias_decay_mult=0))
    groups = build_optimizer(nn.Linear(1, 1), cfg).param_groups
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(1e-3, 0.1), (1e-3, 0)]


@pytest.mark.parametrize(
    ("rules", "error", "message"),
    [
        ([], TypeError, "paramwise_cfg must be a dict"),
        (dict(custom_keys=dict(head=0.1)), TypeError, "dicts of factors"),
        (dict(norm_decay_mult=0), ValueError, "norm_decay_mult multiplies weight_decay"),
        (dict(custom_keys=dict(head=dict(lr_mult=2))), ValueError, "lr_mult multiplies lr"),
    ],
)
def test_bad_rules_are_named(rules, error, message):
    with pytest.raises(error, match=message):
        DefaultOptimizerConstructor(dict(type="SGD"), rules)


def test_a_misspelt_rule_is_reported():
    with pytest.warns(UserWarning, match="no rule norm_decay_multi"):
        DefaultOptimizerConstructor(SGD, dict(norm_decay_multi=0))


def test_adam_takes_an_integer_among_its_betas():
    optimizer = build_optimizer(nn.Linear(1, 1), dict(type="Adam", betas=(0, 0.99)))
    assert optimizer.defaults["betas"] == (0, 0.99)
