"""The classes that offer an op as an autograd function, and subclasses that replace parts of them."""

import pytest
import torch
from deploy_testing import Model, onnx_runner
from torch.testing import assert_close
from torchvision.ops import deform_conv2d

from mmfoundation.ops.deformable.deform_conv import DeformConv2dFunction


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    return [torch.randn(shape, requires_grad=True) for shape in [(1, 2, 5, 5), (1, 8, 4, 4), (3, 2, 2, 2)]]


def gradients(output, inputs):
    return torch.autograd.grad(output.square().sum(), inputs)


def test_a_backward_of_its_own_can_build_on_the_inherited_one(inputs):
    class Damped(DeformConv2dFunction):
        @staticmethod
        def backward(ctx, grad):
            of_input, of_offset, *others = DeformConv2dFunction.backward(ctx, grad)
            return of_input, 0.1 * of_offset, *others

    got, plain = Damped.apply(*inputs, stride=1), deform_conv2d(*inputs)
    assert_close(got, plain)
    of_input, of_offset, of_weight = gradients(plain, inputs)
    assert_close(gradients(got, inputs), (of_input, 0.1 * of_offset, of_weight), atol=1e-4, rtol=1e-4)


def test_another_function_can_call_forward_and_backward(inputs):
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, offset, weight):
            return DeformConv2dFunction.forward(ctx, 2 * x, offset, weight)

        @staticmethod
        def backward(ctx, grad):
            of_input, *others = DeformConv2dFunction.backward(ctx, grad)
            return 2 * of_input, *others

    got, wanted = Doubled.apply(*inputs), deform_conv2d(2 * inputs[0], *inputs[1:])
    assert_close(got, wanted)
    assert_close(gradients(got, inputs), gradients(wanted, inputs), atol=1e-4, rtol=1e-4)


def test_a_forward_of_its_own_runs_and_cannot_borrow_the_gradient(inputs):
    class Other(DeformConv2dFunction):
        @staticmethod
        def forward(ctx, x):
            return x + 1

    output = Other.apply(inputs[0])
    assert_close(output, inputs[0] + 1)
    with pytest.raises(RuntimeError, match="needs its own `backward`"):
        output.sum().backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_symbolic_of_its_own_is_exported_and_gets_every_argument(inputs, tmp_path):
    class Undeformed(DeformConv2dFunction):
        @staticmethod
        def symbolic(graph, x, offset, weight, stride, padding, dilation, groups, deform_groups, bias, step):
            return graph.op("Conv", x, weight, group_i=groups)

    x, offset, weight = (each.detach() for each in inputs)
    model = Model(lambda x: Undeformed.apply(x, offset, weight))
    torch.onnx.export(model, ([x],), tmp_path / "model.onnx", dynamo=False)
    assert_close(onnx_runner(tmp_path / "model.onnx")(x), [torch.conv2d(x, weight)])


def test_apply_compiles_as_one_graph(inputs):
    compiled = torch.compile(lambda *args: DeformConv2dFunction.apply(*args), fullgraph=True, backend="eager")
    assert_close(compiled(*inputs), deform_conv2d(*inputs))
