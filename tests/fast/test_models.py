"""Models under the switch, beside the same models without it."""

import copy
import io
import pickle
import random

import onnx
import pytest
import torch
from torch import fx, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from mmfoundation.cnn import ConvModule, ResNet
from mmfoundation.fast import _calls, _winograd
from mmfoundation.fast._layouts import takes_any_layout


@pytest.fixture
def switch(monkeypatch):
    return lambda: monkeypatch.setattr(nn.Module, "__call__", _calls._call)


def block(**options):
    layer = ConvModule(32, 32, 3, padding=1, norm_cfg=dict(type="BN"), act_cfg=dict(type="Tanh"), **options)
    for tensor in layer.bn.running_mean, layer.bn.running_var, layer.bn.weight, layer.bn.bias:
        nn.init.uniform_(tensor, 0.5, 1.5)
    return layer


class Two(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = block(), block()

    def forward(self, x):
        return self.second(self.first(x)) + x


class Viewing(Two):
    def forward(self, x):
        return self.second(self.first(x)).view(len(x), -1)


def flattened(x):
    return x.view(-1)


class ViewingInAHelper(Two):
    def forward(self, x):
        return flattened(self.first(x))


class Dropping(Two):
    def forward(self, x):
        return self.second(F.dropout(self.first(x), 0.5))


class Stashing(Two):
    def forward(self, x):
        self.kept = self.first(x)
        return self.second(self.kept)


class WithoutTheNorm(Two):
    def forward(self, x):
        return self.second(self.first(x, norm=False), False)


class Sometimes(nn.Module):
    """Its forward changes after the first call."""

    def __init__(self):
        super().__init__()
        layer = block()
        self.conv, self.bn, self.has_norm = layer.conv, layer.bn, True

    def forward(self, x):
        x = self.conv(x)
        return self.bn(x) if self.has_norm else x


class Drawing(Sometimes):
    def forward(self, x):
        return self.bn(self.conv(x)) * torch.rand(()).item() * random.random()


class Recomputing(Two):
    is_reentrant = False

    def forward(self, x):
        return checkpoint(self.second, self.first(x), use_reentrant=self.is_reentrant)


class RecomputingReentrantly(Recomputing):
    is_reentrant = True


def maps():
    return torch.randn(2, 32, 18, 20, generator=torch.Generator().manual_seed(1))


def step(model, x):
    torch.manual_seed(2)
    random.seed(2)
    model, x = copy.deepcopy(model), x.clone().requires_grad_()
    output = model(x)
    output.view(-1).cos().sum().backward()
    return dict(
        output=output,
        input=x.grad,
        **model.state_dict(),
        **{f"{name}.grad": each.grad for name, each in model.named_parameters() if each.grad is not None},
    )


def assert_close(got, wanted):
    assert got.stride() == wanted.stride()
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-4 * wanted.abs().max().item())


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "kind",
    [
        Two,
        Viewing,
        ViewingInAHelper,
        Dropping,
        Stashing,
        Drawing,
        WithoutTheNorm,
        Recomputing,
        RecomputingReentrantly,
    ],
)
def test_outputs_gradients_and_state_keep_their_values_and_strides(switch, kind, training):
    model = kind().train(training)
    wanted = step(model, maps())
    switch()
    got = step(model, maps())
    assert got.keys() == wanted.keys()
    for name in wanted:
        assert_close(got[name], wanted[name])


@pytest.mark.parametrize("side", [40, 160])
def test_a_resnet_with_frozen_norms_on_small_and_large_maps(switch, side):
    model = ResNet(18, out_indices=[3]).train()
    x, last = torch.randn(1, 3, side, side), model.layer4[1].conv2.weight

    def run():
        output = model(x)
        return output, *torch.autograd.grad(output.square().sum(), last)

    wanted = run()
    switch()
    for got, each in zip(run(), wanted, strict=True):
        torch.testing.assert_close(got, each, rtol=0, atol=1e-3 * each.abs().max().item())


def test_a_plain_model_takes_every_speed_up(switch, monkeypatch):
    model, layouts = Two().eval(), []
    convolve = _winograd.convolve
    monkeypatch.setattr(
        _winograd, "convolve", lambda x, *rest: layouts.append(x.stride(1)) or convolve(x, *rest)
    )
    monkeypatch.setattr(F, "batch_norm", None)
    switch()
    model(maps())
    assert layouts == [1, 1]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_which_code_is_given_channels_last():
    assert all(map(takes_any_layout, [Two(), Recomputing(), ResNet(18), ResNet(50, with_cp=True)]))
    unfit = Viewing(), ViewingInAHelper(), Dropping(), Stashing(), nn.Sequential(Two(), nn.Dropout())
    assert not any(map(takes_any_layout, [*unfit, torch.jit.script(nn.Flatten())]))


def test_hooks_see_what_they_always_saw(switch):
    model, seen = Two().eval(), []
    for layer in model.first.conv, model.second.bn, model.second:
        layer.register_forward_hook(lambda layer, inputs, output: seen.extend([*inputs, output]))
    model(maps())
    switch()
    model(maps())
    for got, wanted in zip(seen[6:], seen[:6], strict=True):
        assert_close(got, wanted)


def test_changes_to_a_model_take_effect_at_once(switch):
    model, x = Sometimes().eval(), maps()
    switch()
    model(x)
    model.conv.weight.data.mul_(2)  # As EMA writes.
    model.bn.running_mean.add_(1)
    assert_close(model(x), model.bn.forward(model.conv.forward(x)))
    model.has_norm = False
    assert_close(model(x), model.conv.forward(x))


def test_a_model_is_pickled_as_it_was(switch):
    model = Two().eval()
    before = [sorted(vars(layer)) for layer in model.modules()]
    switch()
    model(maps())
    assert [sorted(vars(layer)) for layer in pickle.loads(pickle.dumps(model)).modules()] == before


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "capture",
    [
        lambda model, x: fx.symbolic_trace(nn.Sequential(model.first.conv, model.first.bn)),
        lambda model, x: torch.jit.trace(model, x),
        lambda model, x: torch.export.export(model, (x,)).module(),
        lambda model, x: torch.compile(model, backend="eager", fullgraph=True),
    ],
    ids=["fx", "jit", "export", "compile"],
)
def test_tracers_get_the_model_as_written(switch, capture):
    model, x = Two().eval(), maps()
    wanted = capture(model, x)(x)
    torch.compiler.reset()
    switch()
    assert_close(capture(model, x)(x), wanted)


@pytest.mark.filterwarnings("ignore")
def test_an_onnx_file_is_the_same(switch):
    model, files = Two().eval(), [io.BytesIO(), io.BytesIO()]
    torch.onnx.export(model, (maps(),), files[0], dynamo=False)
    switch()
    torch.onnx.export(model, (maps(),), files[1], dynamo=False)
    operators = [
        [node.op_type for node in onnx.load_from_string(each.getvalue()).graph.node] for each in files
    ]
    assert operators[0] == operators[1]


def test_autocast_and_other_dtypes_run_as_they_did(switch):
    model, x = Two().eval(), maps()

    def run():
        with torch.autocast("cpu"):
            return model(x), copy.deepcopy(model).double()(x.double())

    wanted = run()
    switch()
    assert all(map(torch.equal, run(), wanted))
