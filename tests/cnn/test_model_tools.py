import copy
import io

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torchvision import models

from mmfoundation import cnn
from mmfoundation.cnn.bricks.transformer import MultiheadAttention

BN = dict(type="BN")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def batch_norms(model):
    return [layer for layer in model.modules() if isinstance(layer, nn.modules.batchnorm._NormBase)]


def trained(model):
    for norm in batch_norms(model):
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            if values is not None:
                nn.init.uniform_(values, 0.5, 1.5)
    return model.double()


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.bn, self.conv, self.wiring = nn.BatchNorm2d(3), nn.Conv2d(3, 3, 1), wiring

    def forward(self, x):
        self.last_input = x
        return self.wiring(self, x)


class Rectified(nn.Conv2d):
    def forward(self, x):
        return super().forward(x).relu()


def sharing_a_conv():
    first, second = (cnn.ConvModule(3, 3, 1, norm_cfg=BN) for _ in range(2))
    second.conv = first.conv
    return nn.Sequential(first, second)


FUSED = {
    "ConvModule": lambda: cnn.ConvModule(3, 6, 3, groups=3, norm_cfg=dict(type="SyncBN")),
    "pads itself": lambda: cnn.ConvModule(
        3, 4, 3, 2, conv_cfg=dict(type="Conv2dAdaptivePadding"), norm_cfg=BN
    ),
    "no affine": lambda: nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4, affine=False)),
    "1d": lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(3, 4, 1), nn.BatchNorm1d(4)),
    "declared out of order": lambda: Wired(lambda m, x: m.bn(m.conv(x))),
    "bottlenecks": lambda: cnn.ResNet(50, 1, (1,), (1,), (0,), with_cp=True),
}
LEFT = {
    "activation between": lambda: cnn.ConvModule(3, 3, 1, norm_cfg=BN, order=("conv", "act", "norm")),
    "norm first": lambda: cnn.ConvModule(3, 3, 1, norm_cfg=BN, order=("norm", "conv", "act")),
    "standardised": lambda: cnn.ConvModule(3, 3, 3, conv_cfg=dict(type="ConvWS"), norm_cfg=BN),
    "activates itself": lambda: nn.Sequential(Rectified(3, 3, 1), nn.BatchNorm2d(3)),
    "spectral norm": lambda: cnn.ConvModule(3, 3, 1, norm_cfg=BN, with_spectral_norm=True),
    "no statistics": lambda: cnn.ConvModule(3, 3, 1, norm_cfg=dict(BN, track_running_stats=False)),
    "output used twice": lambda: Wired(lambda m, x: m.bn(y := m.conv(x)) + y),
    "norm used twice": lambda: Wired(lambda m, x: m.bn(m.conv(m.bn(x)))),
    "weight read": lambda: Wired(lambda m, x: m.bn(m.conv(x)) * m.conv.weight.sum()),
    "untraceable": lambda: Wired(lambda m, x: m.bn(m.conv(x)) if x.dim() == 4 else x),
    "shared": sharing_a_conv,
}


@pytest.mark.parametrize("case", [*FUSED, *LEFT])
def test_fusing_keeps_the_output(case):
    model, x = trained((FUSED | LEFT)[case]()), torch.randn(2, 3, 9, 9, dtype=torch.float64)
    original = copy.deepcopy(model).eval()
    assert cnn.fuse_conv_bn(model) is model
    assert not hasattr(model, "last_input")
    assert len(batch_norms(model)) == (0 if case in FUSED else len(batch_norms(original)))
    assert_close(model.eval()(x), original(x))


@pytest.mark.parametrize("kind", ["SyncBN", "MMSyncBN"])
@pytest.mark.parametrize("training", [False, True])
def test_reverting_keeps_tensors_mode_and_sharing(kind, training):
    sync = trained(cnn.build_norm_layer(dict(type=kind, eps=0.1, momentum=0.3), 3)[1]).train(training)
    oracle = nn.BatchNorm3d(3, eps=0.1, momentum=0.3).double().train(training)
    oracle.load_state_dict(sync.state_dict())
    model = cnn.revert_sync_batchnorm(nn.Sequential(sync, nn.Sequential(sync)))
    plain, x = model[0], torch.randn(2, 3, 2, 2, 2, dtype=torch.float64)
    assert plain is model[1][0]
    assert plain.weight is sync.weight
    assert type(plain) is type(cnn.revert_sync_batchnorm(sync)) is not type(sync)
    assert_close(plain(x), oracle(x))
    assert_close(plain.state_dict(), oracle.state_dict())


def count(model, shape, **options):
    return cnn.get_model_complexity_info(model, shape, False, False, **options)


def test_resnet_50_costs_what_torchvision_publishes():
    with torch.device("meta"):
        model = models.resnet50()
    published = models.ResNet50_Weights.DEFAULT.meta
    flops, params = count(model, (3, 224, 224))
    assert (round(flops / 1e9, 3), params) == (published["_ops"], published["num_params"])
    assert cnn.get_model_complexity_info(model, (3, 224, 224), False) == ("4.09 GFLOPs", "25.56 M")


@pytest.mark.parametrize("ours", [False, True])
def test_attention_counts_its_projections_and_products(ours):
    layer = (MultiheadAttention if ours else nn.MultiheadAttention)(16, 2, batch_first=True)

    def inputs(shape):
        return dict.fromkeys(["query", "key", "value"], torch.ones(3, *shape))

    assert count(layer, (10, 16), input_constructor=inputs)[0] == 3 * (4 * 10 * 16 * 16 + 2 * 10 * 10 * 16)


def test_torchs_encoder_layer_is_counted_despite_its_fused_path():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    assert count(layer, (10, 16))[0] == 10 * 16 * (4 * 16 + 2 * 10 + 2 * 32)


@pytest.mark.parametrize(("kind", "gates"), [(nn.LSTM, 4), (nn.GRU, 3), (nn.RNN, 1)])
def test_recurrent_layers_count_their_products(kind, gates):
    assert count(kind(8, 6, batch_first=True, bidirectional=True), (5, 8))[0] == 2 * 5 * gates * 6 * (8 + 6)
    assert torch.backends.mkldnn.enabled


def test_bilinear_and_vector_products_count():
    pairs = dict(input1=torch.ones(2, 3), input2=torch.ones(2, 4))
    assert count(nn.Bilinear(3, 4, 5), (1,), input_constructor=lambda _: pairs)[0] == 2 * 3 * 4 * 5
    assert count(Wired(lambda _, x: x[0] @ x[0, 0] @ x[0, :, 0]), (3, 4))[0] == 3 * 4 + 3


def test_a_deformable_convolution_counts_with_its_offsets():
    layer = cnn.build_conv_layer(dict(type="DCNv2"), 4, 6, 3, padding=1)
    assert count(layer, (4, 5, 5))[0] == 5 * 5 * 4 * 9 * (6 + 27)


def test_the_table_sums_containers_and_frozen_weights_stay_frozen():
    class Queries(nn.Module):
        def __init__(self):
            super().__init__()
            self.queries = nn.Parameter(torch.ones(1, 4))
            self.heads = nn.ModuleList([nn.Linear(4, 1, bias=False), nn.Linear(4, 3).requires_grad_(False)])

        def forward(self, x):
            return [head(self.queries.expand_as(x)) for head in self.heads]

    model, text = Queries(), io.StringIO()
    assert cnn.get_model_complexity_info(model, (4,), as_strings=False, ost=text) == (16, 8)
    rows = [line.split() for line in text.getvalue().splitlines()[1:]]
    assert [(row[0], row[2]) for row in rows] == [
        ("8", "100.0%"),
        ("4", "100.0%"),
        ("4", "25.0%"),
        ("0", "75.0%"),
    ]
    assert [parameter.requires_grad for parameter in model.parameters()] == [True, True, False, False]


def test_a_failed_count_leaves_the_model_trainable():
    model = nn.Linear(4, 2)
    with pytest.raises(RuntimeError, match="shapes"):
        count(model, (5,))
    assert model.weight.requires_grad


def test_a_model_without_weights_is_free(capsys):
    assert cnn.get_model_complexity_info(nn.ReLU(), (3,)) == ("0.0 GFLOPs", "0")
    assert "ReLU" in capsys.readouterr().out
