import pytest
import torch
from torch.testing import assert_close
from torchvision import models

from mmfoundation.cnn import VGG, AlexNet, BaseModule, ResNet

TWO_STAGES = dict(num_stages=2, dilations=(1, 1), out_indices=(1,))


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def shapes(model):
    return {key: value.shape for key, value in model.state_dict().items()}


@pytest.mark.parametrize(
    ("name", "build"),
    [("alexnet", lambda: AlexNet(1000)), ("vgg16_bn", lambda: VGG(16, True, 1000))]
    + [(f"vgg{depth}", lambda depth=depth: VGG(depth, num_classes=1000)) for depth in (11, 13, 19)],
)
def test_classifiers_have_torchvisions_layers(name, build):
    with torch.device("meta"):
        ours, theirs = build(), models.get_model(name)
        output = ours(torch.empty(2, 3, 224, 224))
    assert (output[-1] if isinstance(output, tuple) else output).shape == (2, 1000)
    assert repr([ours.features, ours.classifier]) == repr([theirs.features, theirs.classifier])


@pytest.mark.parametrize("depth", [18, 34, 50, 101, 152])
def test_resnets_have_torchvisions_keys(depth):
    with torch.device("meta"):
        ours, theirs = ResNet(depth), models.get_model(f"resnet{depth}")
    del theirs.fc
    assert shapes(ours) == shapes(theirs)


@pytest.mark.parametrize("depth", [18, 50])
def test_a_resnet_loads_a_checkpoint_and_computes_as_torchvision(depth, tmp_path):
    theirs = torch.nn.Sequential()
    for name, layer in list(models.get_model(f"resnet{depth}").named_children())[:6]:
        theirs.add_module(name, layer)
    x = torch.randn(2, 3, 33, 40)
    theirs(x)
    torch.save(theirs.state_dict(), tmp_path / "weights.pth")
    ours = ResNet(depth, strides=(1, 2), **TWO_STAGES)
    ours.init_weights(tmp_path / "weights.pth")
    assert_close(ours.eval()(x), theirs.eval()(x))


def test_the_caffe_style_strides_first():
    block = ResNet(50, strides=(1, 2), style="caffe", **TWO_STAGES).layer2[0]
    assert (block.conv1.stride, block.conv2.stride) == ((2, 2), (1, 1))


@pytest.mark.parametrize("depth", [18, 50])
def test_recomputing_keeps_the_gradients(depth):
    gradients, calls = [], []
    for with_cp in (False, True):
        torch.manual_seed(0)
        model = ResNet(depth, strides=(1, 2), with_cp=with_cp, **TWO_STAGES).train()
        model.layer1[0].conv1.register_forward_hook(lambda *_, flag=with_cp: calls.append(flag))
        gradients.append(torch.autograd.grad(model(torch.randn(1, 3, 16, 16)).sum(), [*model.parameters()]))
    assert_close(*gradients)
    assert calls == [False, True, True]


def test_vgg_returns_the_chosen_stages():
    model = VGG(
        11, num_stages=3, dilations=(1, 2, 1), out_indices=(0, 2), ceil_mode=True, with_last_pool=False
    )
    x = torch.randn(1, 3, 9, 9)
    first, last = model(x)
    assert (first.shape, last.shape) == ((1, 64, 5, 5), (1, 256, 3, 3))
    assert_close(last, model.features(x))


def test_train_keeps_frozen_parts_fixed():
    def learning(model, level):
        return {name.split(".")[level] for name, weight in model.named_parameters() if weight.requires_grad}

    resnet = ResNet(18, strides=(1, 2), frozen_stages=1, bn_eval=False, **TWO_STAGES).train()
    assert learning(resnet, 0) == {"layer2"}
    assert [resnet.bn1.training, resnet.layer1.training, resnet.layer2[0].bn1.training] == [
        False,
        False,
        True,
    ]
    vgg = VGG(11, True, frozen_stages=1, bn_frozen=True, **TWO_STAGES).train()
    assert learning(vgg, 1) == {"4"}
    assert not vgg.features[5].training


def test_vgg_mixes_with_base_module_as_in_ssd():
    class Detector(VGG, BaseModule):
        def init_weights(self):
            super(VGG, self).init_weights()

    model = Detector(11, **TWO_STAGES)
    VGG.init_weights(model)
    assert model.features[3].weight.std().item() == pytest.approx((2 / (128 * 9)) ** 0.5, rel=0.05)
    model.init_cfg = dict(type="Constant", val=3, layer="Conv2d")
    model.init_weights()
    assert (model.features[3].weight == 3).all()


@pytest.mark.parametrize("kind", [VGG, ResNet])
@pytest.mark.parametrize(
    "setting",
    [dict(depth=7), dict(num_stages=6), dict(dilations=(1,)), dict(out_indices=(6,)), dict(frozen_stages=6)],
)
def test_bad_settings_are_named(kind, setting):
    with pytest.raises((KeyError, ValueError), match=next(iter(setting))):
        kind(**{"depth": min(kind.arch_settings), **setting})
