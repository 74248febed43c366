import math
import random

import pytest
import torch
from op_testing import FLOATS, assert_close, assert_matches, only_on, relaid, with_gradients
from resampling_testing import forbid_references, penalty_gradients

from mmfoundation.ops import FusedBiasLeakyReLU, bias_act, fused_bias_leakyrelu

ROOT_2 = math.sqrt(2)
FORMULAS = {
    "linear": lambda x: x,
    "relu": lambda x: ROOT_2 * x * (x > 0),
    "lrelu": lambda x: ROOT_2 * torch.where(x > 0, x, 0.2 * x),
    "tanh": lambda x: 1 - 2 / (1 + (2 * x).exp()),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
    "elu": lambda x: torch.where(x > 0, x, x.expm1()),
    "selu": lambda x: 1.0507009873554805 * torch.where(x > 0, x, 1.6732632423543772 * x.expm1()),
    "softplus": lambda x: x.exp().log1p(),
    "swish": lambda x: ROOT_2 * x / (1 + (-x).exp()),
}


@only_on("cpu", "cuda")
@pytest.mark.parametrize("use_custom_op", [True, False])
@pytest.mark.parametrize("act", FORMULAS)
def test_each_activation_with_its_own_gain_and_a_clamp(device, act, use_custom_op):
    x, bias = (torch.randn(shape, device=device).double().requires_grad_() for shape in [(2, 3, 9), (3,)])
    assert_matches(
        lambda x, bias: bias_act(x, bias, act=act, clamp=0.8, use_custom_op=use_custom_op),
        lambda x, bias: FORMULAS[act](x + bias[:, None]).clamp(-0.8, 0.8),
        x,
        bias,
    )


@pytest.mark.parametrize("seed", range(16))
def test_any_shape_dimension_and_layout(device, seed):
    pick = random.Random(seed).choice
    shape = [(37,), (3, 16), (2, 24, 3, 8), (2, 1, 1, 19), (1, 2, 1, 3, 1, 2, 5)][seed % 5]
    dim, slope, gain = pick(range(-len(shape), len(shape))), pick([0, 0.25, -0.5]), pick([2, -1])
    x = torch.randn(shape).mul(2).round().to(device, FLOATS[seed % 4])  # Many sums lie on the bend.
    x = relaid(x, pick(["channels_last", "shifted", "reversed", None])).requires_grad_()

    def oracle(x, bias):
        sums = (x.movedim(dim, -1).double() + bias).movedim(-1, dim)
        return (gain * torch.where(sums > 0, sums, slope * sums)).clamp(-2.1, 2.1).to(x.dtype)

    bias = torch.randn(shape[dim], device=device).round().requires_grad_()
    assert_matches(lambda x, bias: bias_act(x, bias, dim, "lrelu", slope, gain, 2.1), oracle, x, bias)


def test_values_that_are_not_finite(device):
    x = torch.tensor([math.nan, math.inf, -math.inf], device=device)
    assert_close(bias_act(x, act="relu"), torch.tensor([math.nan, math.inf, 0]))
    assert_close(bias_act(x, act="lrelu", clamp=3), torch.tensor([math.nan, 3, -3]))


def test_second_derivatives_run_on_the_kernels(device, monkeypatch):
    x, bias = (torch.randn(shape).double().requires_grad_() for shape in [(2, 3, 5), (3,)])
    forbid_references(monkeypatch)
    got = penalty_gradients(lambda x, bias: fused_bias_leakyrelu(x.to(device), bias.to(device)), x, bias)
    torch.testing.assert_close(
        got, penalty_gradients(lambda x, b: FORMULAS["lrelu"](x + b[:, None]), x, bias)
    )


def test_the_layer_keeps_the_dtype_of_its_input(device):
    layer = FusedBiasLeakyReLU(2, negative_slope=0.5, scale=3).to(device)
    assert layer.state_dict()["bias"].tolist() == [0, 0]
    layer.load_state_dict({"bias": torch.tensor([1.0, -3])})
    output = layer(torch.ones(1, 2, device=device, dtype=torch.float16))
    assert (output.tolist(), output.dtype) == ([[6, -3]], torch.float16)


def test_an_empty_batch(device):
    x, bias = (torch.ones(shape, device=device, requires_grad=True) for shape in [(0, 2, 3), (2,)])
    output, grad, grad_bias = with_gradients(fused_bias_leakyrelu, x, bias)
    assert (output.shape, grad.shape, grad_bias.tolist()) == (x.shape, x.shape, [0, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(act="gelu"), "act must be one of 'linear'"),
        (dict(clamp=-1), "clamp must be between 0"),
        (dict(dim=2), r"must have a dimension 2, but has the shape \(2, 3\)"),
        (dict(dim=0, act="tanh"), r"bias must have the shape \(2\)"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bias_act(torch.ones(2, 3), torch.ones(3), **options)
