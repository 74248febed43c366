import copy
import itertools
import math
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from mmfoundation.cnn import ACTIVATION_LAYERS, ConvModule, DepthwiseSeparableConvModule

GN = dict(type="GN", num_groups=2)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 4, 6, 7)


@pytest.mark.parametrize("order", list(itertools.permutations(["conv", "norm", "act"])))
def test_steps_run_in_order(x, order):
    block = ConvModule(4, 6, 3, 2, 1, norm_cfg=GN, inplace=False, order=order)
    steps = dict(
        conv=lambda x: F.conv2d(x, block.conv.weight, None, 2, 1),
        norm=lambda x: F.group_norm(x, 2),
        act=F.relu,
    )
    first, second, third = (steps[name] for name in order)
    assert_close(block(x), third(second(first(x))))
    assert_close(block(x, activate=False, norm=False), steps["conv"](x))


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({}, "conv.weight conv.bias"),
        (dict(norm_cfg=GN, act_cfg=dict(type="PReLU")), "conv.weight gn.weight gn.bias activate.weight"),
        (dict(with_spectral_norm=True), "conv.bias conv.weight_orig conv.weight_u conv.weight_v"),
        (dict(conv_cfg=dict(type="ConvAWS"), bias=False), "conv.weight conv.weight_gamma conv.weight_beta"),
    ],
)
def test_state_dict_keys(options, keys):
    assert list(ConvModule(4, 4, 1, **options).state_dict()) == keys.split()


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("padding", [1, (1, 2)])
def test_padding_modes_match_torch(x, mode, padding):
    block = ConvModule(4, 4, 3, padding=padding, padding_mode=mode, act_cfg=None)
    plain = nn.Conv2d(4, 4, 3, padding=padding, padding_mode=mode)
    plain.load_state_dict(block.conv.state_dict())
    assert_close(block(x), plain(x))


@pytest.mark.parametrize("name", sorted(ACTIVATION_LAYERS.module_dict))
def test_every_activation_trains(x, name):
    block = ConvModule(4, 4, 1, act_cfg=dict(type=name))
    block(x).sum().backward()
    assert block.conv.weight.grad.any()
    assert getattr(block.activate, "inplace", True)


@pytest.mark.parametrize(("act_cfg", "gain"), [(None, 2), (dict(type="LeakyReLU", negative_slope=1), 1)])
def test_initial_weights_suit_the_activation(x, act_cfg, gain):
    weight = ConvModule(32, 128, 3, act_cfg=act_cfg).conv.weight
    assert weight.std().item() == pytest.approx(math.sqrt(gain / (128 * 9)), rel=0.02)


def test_a_convolution_with_its_own_init_is_left_alone():
    class Zeroed(nn.Conv2d):
        def init_weights(self):
            nn.init.zeros_(self.weight)

        reset_parameters = init_weights

    assert not ConvModule(4, 4, 1, conv_cfg=dict(type=Zeroed)).conv.weight.any()


def test_mistakes_are_reported():
    with pytest.warns(UserWarning, match="Unnecessary conv bias"):
        ConvModule(4, 4, 1, bias=True, norm_cfg=dict(type="BN"))
    with pytest.raises(ValueError, match="order"):
        ConvModule(4, 4, 1, order=("conv", "act"))
    with pytest.raises(TypeError, match="groups"):
        DepthwiseSeparableConvModule(4, 4, 3, groups=2)


def test_copies_pickles_and_compiles(x):
    block = ConvModule(4, 4, 3, norm_cfg=dict(type="BN"), conv_cfg=dict(type="Conv2dAdaptivePadding")).eval()
    compiled = torch.compile(block, fullgraph=True, backend="eager")
    for twin in copy.deepcopy(block), pickle.loads(pickle.dumps(block)), compiled:
        assert_close(twin(x), block(x))


def test_depthwise_separable(x):
    block = DepthwiseSeparableConvModule(4, 6, 3, 2, 1, norm_cfg=GN, dw_norm_cfg=None, pw_act_cfg=None)
    spatial, mixing = block.depthwise_conv.conv, block.pointwise_conv.conv
    hidden = F.conv2d(x, spatial.weight, spatial.bias, 2, 1, groups=4).relu()
    assert_close(block(x), F.group_norm(F.conv2d(hidden, mixing.weight), 2))
