import logging
import math

import pytest
import torch
from torch import nn

from mmfoundation import cnn
from mmfoundation.cnn import MODELS, BaseModule, ModuleDict, ModuleList, Sequential, initialize
from mmfoundation.cnn.utils._init_log import init_logger
from mmfoundation.registry import Registry


def constant(val, layer="Linear", **options):
    return dict(type="Constant", val=val, layer=layer, **options)


def value(tensor):
    return tensor.unique().item()


class Net(BaseModule):
    def __init__(self, init_cfg=None, child_cfg=None):
        super().__init__(init_cfg)
        self.conv = nn.Conv1d(2, 2, 1)
        self.fc = nn.Linear(2, 2)
        self.child = Sequential(nn.Linear(2, 2), init_cfg=child_cfg)


@pytest.mark.parametrize(
    ("kind", "function", "options", "mean", "std", "bounded"),
    [
        ("Normal", cnn.normal_init, dict(mean=1, std=0.1), 1, 0.1, False),
        ("Uniform", cnn.uniform_init, dict(a=1, b=3), 2, 2 / math.sqrt(12), True),
        ("TruncNormal", cnn.trunc_normal_init, dict(a=-1, b=1), 0, 0.5396, True),
        ("Xavier", cnn.xavier_init, dict(gain=2), 0, 2 * math.sqrt(2 / 500), False),
        ("Xavier", cnn.xavier_init, dict(distribution="uniform"), 0, math.sqrt(2 / 500), True),
        ("Kaiming", cnn.kaiming_init, {}, 0, math.sqrt(2 / 400), False),
        (
            "Kaiming",
            cnn.kaiming_init,
            dict(mode="fan_in", distribution="uniform"),
            0,
            math.sqrt(2 / 100),
            True,
        ),
        ("Caffe2Xavier", cnn.caffe2_xavier_init, {}, 0, math.sqrt(1 / 100), True),
    ],
)
def test_distributions(kind, function, options, mean, std, bounded):
    by_config, by_function = nn.Linear(100, 400), nn.Linear(100, 400)
    torch.manual_seed(0)
    initialize(by_config, dict(type=kind, layer="Linear", bias=0.5, **options))
    torch.manual_seed(0)
    function(by_function, bias=0.5, **options)

    torch.testing.assert_close(by_config.state_dict(), by_function.state_dict())
    scores = (by_config.weight.detach() - mean) / std
    assert (scores.mean().item(), scores.std().item()) == pytest.approx((0, 1), abs=0.02)
    assert (scores.abs().max() < 2) == bounded
    assert value(by_config.bias) == 0.5


def test_bias_from_a_prior_probability():
    layer = nn.Linear(1, 1)
    initialize(layer, constant(0, bias_prob=0.01))
    assert layer.bias.sigmoid().item() == pytest.approx(0.01)


def test_layer_matches_a_class_or_its_direct_base():
    model = nn.Sequential(cnn.ConvWS2d(1, 1, 1), nn.BatchNorm2d(1), nn.Linear(1, 1), nn.GroupNorm(1, 1))
    initialize(model, [constant(2, ["Conv2d", "_BatchNorm"]), constant(3)])
    assert [value(layer.weight) for layer in model] == [2, 2, 3, 1]


def test_overrides():
    cfg = constant(1, "Conv1d", override=[dict(name="fc"), dict(name="child", type="Constant", val=3)])
    net = Net()
    initialize(net, cfg)
    assert [value(layer.weight) for layer in (net.conv, net.fc, net.child[0])] == [1, 1, 3]
    assert cfg["override"][0] == dict(name="fc")


@pytest.mark.parametrize(
    ("cfg", "error", "message"),
    [
        ("Constant", TypeError, "init_cfg must be a dict"),
        (constant(1, layer=nn.Linear), TypeError, "class name"),
        (constant(1, bias="0"), TypeError, "numbers"),
        (constant(1, bias_prob=1.0), ValueError, "between 0 and 1"),
        (constant(1, override="fc"), TypeError, "override must be"),
        (constant(1, override=dict(type="Normal")), ValueError, "'name'"),
        (constant(1, override=dict(name="fc", val=2)), ValueError, "'type'"),
        (constant(1, override=dict(name="head")), RuntimeError, "no 'head'.*conv, fc, child"),
        (dict(type="Xavier", layer="Linear", distribution="flat"), ValueError, "'flat'"),
    ],
)
def test_bad_configs_are_explained(cfg, error, message):
    with pytest.raises(error, match=message):
        initialize(Net(), cfg)


def test_a_childs_config_wins_and_runs_once():
    net = Net(constant(1), constant(2))
    assert not net.is_init
    net.init_weights()
    assert (value(net.fc.weight), value(net.child[0].weight), net.is_init) == (1, 2, True)

    cnn.constant_init(net.fc, 5)
    with pytest.warns(UserWarning, match="more than once"):
        net.init_weights()
    assert value(net.fc.weight) == 5


@pytest.mark.parametrize(
    "wrap",
    [
        lambda net, cfg: Sequential(net, init_cfg=cfg),
        lambda net, cfg: ModuleList([net], cfg),
        lambda net, cfg: ModuleDict(dict(net=net), cfg),
    ],
)
def test_containers_pass_init_weights_on(wrap):
    net = Net(constant(2))
    container = wrap(net, constant(1, "Conv1d"))
    container.init_weights()
    assert (value(net.conv.weight), value(net.fc.weight)) == (1, 2)
    assert "init_cfg=" in repr(container).splitlines()[-1]


@pytest.fixture
def pretrained(tmp_path):
    weights = {key: torch.full_like(tensor, 7) for key, tensor in Net().state_dict().items()}
    torch.save(dict(state_dict=weights), tmp_path / "net.pth")
    return dict(type="Pretrained", checkpoint=str(tmp_path / "net.pth"))


def test_children_never_overwrite_a_checkpoint(pretrained):
    for cfg, conv in (pretrained, 7), ([constant(1), pretrained, constant(3, "Conv1d")], 3):
        net = Net(cfg, child_cfg=constant(2))
        net.init_weights()
        assert [value(layer.weight) for layer in (net.conv, net.fc, net.child[0])] == [conv, 7, 7]


def test_pretrained_with_a_prefix(pretrained):
    net = Net(child_cfg=dict(pretrained, prefix="child."))
    net.init_weights()
    assert value(net.child[0].weight) == 7
    assert (net.fc.weight != 7).all()


def test_the_debug_log_says_what_set_each_parameter(caplog):
    with caplog.at_level(logging.DEBUG, init_logger().name):
        Net(constant(1), constant(2)).init_weights()
    lines = caplog.messages[-1].splitlines()
    assert "conv.weight (2, 2, 1): the constructor" in lines
    assert f"fc.weight (2, 2): {constant(1)}" in lines
    assert f"child.0.weight (2, 2): {constant(2)}" in lines


def test_a_list_of_model_configs_builds_a_sequential():
    models = Registry("model", MODELS.build_func)
    models.register_module(module=Net)
    model = models.build([dict(type="Net", init_cfg=constant(1)), dict(type="Net", init_cfg=constant(2))])
    model.init_weights()
    assert [value(net.fc.weight) for net in model] == [1, 2]
