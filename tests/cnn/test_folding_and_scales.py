import pytest
import torch
from torch import nn
from torch.testing import assert_close

from mmfoundation.cnn import ConvModule, fuse_conv_bn
from mmfoundation.cnn.bricks import LayerScale
from mmfoundation.cnn.bricks.transformer import FFN


@pytest.mark.parametrize(
    ("options", "folds"),
    [
        (dict(), True),
        (dict(bias=True, groups=2, padding_mode="reflect", padding=1), True),
        (dict(norm_cfg=dict(type="BN", affine=False)), True),
        (dict(norm_cfg=dict(type="BN", track_running_stats=False)), False),
        (dict(norm_cfg=dict(type="GN", num_groups=2)), False),
        (dict(conv_cfg=dict(type="ConvWS")), False),
        (dict(conv_cfg=dict(type="deconv")), False),
        (dict(order=("conv", "act", "norm")), False),
    ],
)
@pytest.mark.filterwarnings("ignore:Unnecessary conv bias")
def test_folding_a_frozen_norm_changes_neither_outputs_nor_gradients(options, folds):
    torch.manual_seed(0)
    block = ConvModule(4, 6, 3, **{"norm_cfg": dict(type="BN"), **options}, efficient_conv_bn_eval=True)
    x = torch.randn(2, 4, 5, 5, dtype=torch.float64, requires_grad=True)
    for parameter in block.double().parameters():
        nn.init.normal_(parameter)
    norm_calls = []
    block.norm.register_forward_hook(lambda *_: norm_calls.append(block.training))

    def run():
        y = block(x)
        return y, torch.autograd.grad(y.square().sum(), [x, *block.parameters()])

    run()
    block.eval()
    folded = run()
    assert norm_calls == ([True] if folds else [True, False])
    block.turn_on_efficient_conv_bn_eval(False)
    assert_close(folded, run())


def test_a_block_around_existing_layers():
    conv, norm, x = nn.Conv1d(2, 3, 3, padding=1), nn.BatchNorm1d(3), torch.randn(4, 2, 5)
    norm(conv(x))
    expected, state = norm.eval()(conv(x)), torch.get_rng_state()
    block = ConvModule.create_from_conv_bn(conv, norm)
    assert torch.equal(state, torch.get_rng_state())
    assert (block.conv, block.norm, block.out_channels, block.padding) == (conv, norm, 3, (1,))
    assert_close(block(x), expected)
    assert_close(block(x, norm=False), conv(x))
    assert_close(fuse_conv_bn(block)(x), expected)


def test_layer_scale():
    for data_format, shape in ("channels_last", (1, 1, 2)), ("channels_first", (1, 2, 1)):
        layer, x = LayerScale(2, True, data_format, scale=3), torch.ones(2, 2, 2)
        with torch.no_grad():
            layer.weight[1] = 5
            assert layer(x) is x
        assert_close(x, torch.tensor([3.0, 5]).view(shape).expand(2, 2, 2))
    with pytest.raises(ValueError, match="data_format"):
        LayerScale(2, data_format="NCHW")


def test_ffn_scales_its_update():
    ffn, x = FFN(4, 8, layer_scale_init_value=0.25), torch.randn(3, 4)
    assert "gamma2.weight" in ffn.state_dict()
    assert_close(ffn(x), x + ffn.layers(x) / 4)
