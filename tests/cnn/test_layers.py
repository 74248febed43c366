import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from mmfoundation import cnn
from mmfoundation.cnn.bricks import conv
from mmfoundation.registry import Registry


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("cfg", "oracle"),
    [
        (dict(type="HSigmoid"), F.hardsigmoid),
        (dict(type="HSigmoid", bias=1, divisor=2), lambda x: (F.hardtanh(x) + 1) / 2),
        (dict(type="HSwish"), lambda x: x * F.relu6(x + 3) / 6),
        (dict(type="Swish"), lambda x: x / (1 + (-x).exp())),
        (dict(type="Clip", min=0, max=6), F.relu6),
        (dict(type="LeakyReLU", negative_slope=0.5), lambda x: x.maximum(x / 2)),
        (dict(type=nn.Softplus), lambda x: x.exp().log1p()),
    ],
)
def test_activations(cfg, oracle):
    x = torch.linspace(-8, 8, 33)
    assert_close(cnn.build_activation_layer(cfg)(x), oracle(x))


@pytest.mark.parametrize(
    "build",
    [
        cnn.build_activation_layer,
        cnn.build_conv_layer,
        cnn.build_padding_layer,
        cnn.build_plugin_layer,
        cnn.build_upsample_layer,
        lambda cfg: cnn.build_norm_layer(cfg, 4),
    ],
)
def test_builders_explain_bad_configs(build):
    with pytest.raises(TypeError, match="must be a dict"):
        build("BN")
    with pytest.raises(KeyError, match="needs a 'type'"):
        build({})
    with pytest.raises(KeyError, match="Nope is not in"):
        build(dict(type="Nope"))


def test_errors_suggest_a_name_and_show_the_config():
    with pytest.raises(KeyError, match="Did you mean Conv2d"):
        cnn.build_conv_layer(dict(type="conv2D"), 1, 1, 1)
    with pytest.raises(ValueError, match="'groups': 3"):
        cnn.build_conv_layer(dict(type="Conv", groups=3), 4, 4, 1)


def test_builders_import_lazy_entries(monkeypatch):
    monkeypatch.setattr(conv, "CONV_LAYERS", Registry("conv layer"))
    conv.CONV_LAYERS.register_lazy("Late", "torch.nn:Conv1d")
    assert cnn.build_conv_layer(dict(type="Late", stride=2), 1, 1, 3).stride == (2,)


class FrozenBatchNorm(nn.Identity):
    pass


class Abbreviated(nn.Identity):
    _abbr_ = "short"


@pytest.mark.parametrize(
    ("cfg", "name", "kind"),
    [
        (dict(type="BN"), "bn1", nn.BatchNorm2d),
        (dict(type="SyncBN"), "bn1", nn.SyncBatchNorm),
        (dict(type="IN1d"), "in1", nn.InstanceNorm1d),
        (dict(type="LN"), "ln1", nn.LayerNorm),
        (dict(type="GN", num_groups=2), "gn1", nn.GroupNorm),
        (dict(type=FrozenBatchNorm), "bn1", FrozenBatchNorm),
        (dict(type=Abbreviated), "short1", Abbreviated),
        (dict(type=nn.RMSNorm), "norm_layer1", nn.RMSNorm),
    ],
)
def test_norms(cfg, name, kind):
    found, layer = cnn.build_norm_layer(dict(cfg, requires_grad=False), 6, postfix=1)
    assert (found, type(layer)) == (name, kind)
    assert all(p.shape == (6,) and not p.requires_grad for p in layer.parameters())


def test_is_norm():
    layers = [nn.BatchNorm1d(1), nn.InstanceNorm2d(1), nn.GroupNorm(1, 1), nn.LayerNorm(1), nn.ReLU()]
    assert [cnn.is_norm(layer, exclude=nn.GroupNorm) for layer in layers] == [True, True, False, True, False]
    with pytest.raises(TypeError, match="exclude"):
        cnn.is_norm(layers[0], exclude="BN")


def test_plugin_names():
    assert (
        cnn.build_plugin_layer(dict(type=type("SEBlock2dV2", (nn.Identity,), {})), 3)[0] == "se_block2d_v23"
    )
    name, layer = cnn.build_plugin_layer(
        dict(type="ConvModule", kernel_size=1), in_channels=2, out_channels=5
    )
    assert (name, layer.out_channels) == ("conv_block", 5)


def test_upsampling():
    x = torch.randn(1, 2, 3, 3)
    for mode in "nearest", "bilinear":
        layer = cnn.build_upsample_layer(dict(type=mode, scale_factor=2))
        assert_close(layer(x), F.interpolate(x, scale_factor=2, mode=mode))
    assert cnn.build_upsample_layer(dict(type="deconv", stride=2), 2, 5, 2)(x).shape == (1, 5, 6, 6)
    shuffle = cnn.build_upsample_layer(dict(type="pixel_shuffle"), 2, 5, 2, 3)
    assert_close(F.pixel_unshuffle(shuffle(x), 2), shuffle.upsample_conv(x))


def test_scale_learns():
    scale = cnn.Scale(2)
    (output := scale(torch.tensor(3.0))).backward()
    assert (output, scale.scale.grad) == (6, 3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_drop_path_drops_whole_samples(dtype):
    layer, x = cnn.build_dropout(dict(type="DropPath", drop_prob=0.2)), torch.ones(20_000, 2, dtype=dtype)
    output = layer(x)
    assert output.dtype == dtype
    assert output.float().unique(dim=0).tolist() == [[0, 0], [1.25, 1.25]]
    assert output.float().mean().item() == pytest.approx(1, abs=0.01)
    assert layer.eval()(x) is x
    assert not cnn.DropPath(1)(x).any()


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_weight_standardisation(memory_format):
    layer, x = cnn.ConvWS2d(2, 3, 3, 2, 1, eps=0.1).to(memory_format=memory_format), torch.randn(1, 2, 5, 5)
    filters = torch.stack([(w - w.mean()) / (w.std() + 0.1) for w in layer.weight])
    assert_close(layer(x), F.conv2d(x, filters, layer.bias, 2, 1))


def test_adaptive_standardisation_takes_over_a_plain_convolution():
    plain, adapted, reloaded = nn.Conv2d(2, 3, 3), cnn.ConvAWS2d(2, 3, 3), cnn.ConvAWS2d(2, 3, 3)
    x = torch.randn(1, 2, 5, 5)
    adapted.load_state_dict(plain.state_dict())
    assert_close(adapted(x), plain(x))

    adapted.weight.data.add_(1)  # Standardisation cancels this, unless the buffers are derived again.
    reloaded.load_state_dict(adapted.state_dict())
    assert_close(reloaded(x), plain(x))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_adaptive_padding_is_same_padding():
    x = torch.randn(1, 1, 7, 10)
    layer = cnn.Conv2dAdaptivePadding(1, 1, (4, 3), dilation=(1, 2))
    assert_close(layer(x), F.conv2d(x, layer.weight, layer.bias, padding="same", dilation=(1, 2)))
    for kernel in range(1, 6):
        for stride in range(1, 5):
            output = cnn.Conv2dAdaptivePadding(1, 1, kernel, stride)(x)
            assert output.shape[2:] == (math.ceil(7 / stride), math.ceil(10 / stride))
