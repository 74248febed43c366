"""What the kit offers beyond the needs of our own ops, on a package of made-up ones."""

import sys
import types
from pathlib import Path

import pytest
import torch
from simt_build import locked_folder
from torch import Tensor

from mmfoundation import testing
from mmfoundation.extension import compiling
from mmfoundation.extension.libraries import Sources
from mmfoundation.ops._op import OPS
from mmfoundation.ops.kit import Op, check_tensor

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def declare(tmp_path_factory):
    """Makes an op of the package `toy` from a class with some of its methods."""
    package = sys.modules["toy"] = types.ModuleType("toy")
    package.__path__ = [str(tmp_path_factory.mktemp("toy"))]
    sources = Sources.of("toy", Path(__file__).with_name("toy_kernels"), ())
    with locked_folder("toy") as folder:
        compiling.install(
            [sources.host_library("cpu", "cpu.cpp", "-O1")], folder, Path(package.__path__[0], "lib")
        )

    class Toy(Op):
        package = "toy"
        check = staticmethod(lambda x, *_: check_tensor("x", x, ["N"]))
        example = staticmethod(lambda device: (torch.randn(9, device=device),))

        def fake(self, *args):
            return self.reference(*args)

        def forward(self, kernels, *args):
            return self.reference(*args)

    def declare(methods):
        op = type(methods.__name__, (methods, Toy), dict(name=methods.__name__.lower()))()
        del OPS[f"toy.{op.name}"]  # Or `doctor` would try it in later tests.
        if not op.libraries.chosen:
            op.libraries.chosen["cpu"] = op.libraries.load("cpu")
        return op

    yield declare
    del sys.modules["toy"]


def test_bools_bytes_lists_and_outputs_of_the_kernels_own_size(declare):
    @declare
    class Compress:
        check = staticmethod(lambda *_: None)
        forward = staticmethod(lambda kernels, *args: kernels.compress(*args))

        @staticmethod
        def reference(x: Tensor, mask: Tensor, shifts: list[int]) -> tuple[Tensor, Tensor]:
            return x[mask] + sum(shifts), (x[mask, None] + sum(shifts)) % 2 == 0

    x = torch.tensor([250, 1, 2, 7], dtype=torch.uint8)
    values, even = Compress(x, x != 1, [3, 5])
    assert (values.tolist(), even.tolist()) == ([2, 10, 15], [[True], [True], [False]])
    testing.assert_same(Compress(x, x == 0, []), Compress.reference(x, x == 0, []))
    with pytest.raises(ValueError, match="wrong dtype"):
        Compress(x, x, [])


def test_scratch_that_cannot_be_had_is_torchs_error(declare):
    @declare
    class Greedy:
        forward = staticmethod(lambda kernels, x: kernels.take_scratch(x, 1 << 60))

        @staticmethod
        def reference(x: Tensor) -> Tensor:
            return x.clone()

    with pytest.raises(torch.OutOfMemoryError, match=f"out of memory.*{1 << 60}"):
        Greedy(torch.ones(1))


def test_a_fault_that_needs_threads_is_found_on_a_small_example(declare):
    @declare
    class RunningSum:
        @staticmethod
        def reference(x: Tensor) -> Tensor:
            return x.cumsum(0)

        @staticmethod
        def forward(kernels, x):
            kernels.faulty_running_sum(x, output := torch.empty_like(x))
            return output

    testing.check_reference(RunningSum, dtypes=[torch.float32])
    with pytest.raises(AssertionError, match="threads"):
        testing.check_threads(RunningSum)


@pytest.fixture(scope="module")
def exp_and_order(declare):
    @declare
    class ExpAndOrder:
        differentiable, differentiable_backward, searches = ("x",), True, 0

        @staticmethod
        def reference(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            order = x.argsort(stable=True)
            return x.exp().contiguous(), order, x[order]

        def training_forward(self, kernels, x):
            self.searches += 1
            outputs = self.reference(x)
            return outputs, outputs[:2]

        @staticmethod
        def backward(kernels, grads, needed, byproducts, x):
            exp, order = byproducts
            return [(grads[0] * exp).index_add(0, order, grads[2])]

    return ExpAndOrder


@pytest.mark.parametrize("check", testing.OP_CHECKS)
def test_several_outputs_with_byproducts(exp_and_order, check):
    check(exp_and_order)


def test_byproducts_are_computed_once_and_only_for_training(exp_and_order):
    x, exp_and_order.searches = torch.tensor([1.0, 0], requires_grad=True), 0
    exp_and_order(x.detach())
    (torch.tensor([2.0, 3]) @ exp_and_order(x)[2]).backward()
    assert (x.grad.tolist(), exp_and_order.searches) == ([3, 2], 1)


def test_a_kept_output_that_is_overwritten_is_noticed(exp_and_order):
    exp, *_ = exp_and_order(torch.ones(1, requires_grad=True))
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        exp.mul_(2).backward()


@pytest.mark.parametrize("supplied", [False, True])
def test_several_outputs_through_the_reference(exp_and_order, monkeypatch, supplied):
    monkeypatch.setattr(exp_and_order, "_supplied", {})
    if supplied:
        exp_and_order.register_kernel("cpu", exp_and_order.reference)
    else:
        monkeypatch.setattr(exp_and_order, "differentiable_backward", False)
    testing.check_gradient(exp_and_order)
    testing.check_second_derivatives(exp_and_order)


@pytest.mark.parametrize("route", ["__call__", "operator"])
def test_a_backward_that_is_an_op_gives_second_derivatives_without_the_reference(declare, route):
    class Roll:
        differentiable, differentiable_backward = ("x",), True
        forward = staticmethod(lambda kernels, x, steps: x.roll(steps))

        @staticmethod
        def reference(x: Tensor, steps: int) -> Tensor:
            raise AssertionError("the reference was used")

        def backward(self, kernels, grad, needed, x, steps):
            return [self(grad, -steps)]

    Roll.__name__ += route.strip("_")
    x = torch.tensor([1.0, 2, 3], requires_grad=True)
    energy = getattr(declare(Roll), route)(x, 1) ** 3 @ torch.tensor([1.0, 10, 100])
    (first,) = torch.autograd.grad(energy, x, create_graph=True)
    assert torch.autograd.grad(first.sum(), x)[0].tolist() == [60, 1200, 18]


def test_tensors_in_a_list_are_watched_for_changes(declare):
    class Scaled:
        differentiable = ("x",)

        @staticmethod
        def reference(x: Tensor, factors: list[Tensor]) -> Tensor:
            return x * sum(factors)

        @staticmethod
        def backward(kernels, grad, needed, x, factors):
            return [grad * sum(factors)]

    op = declare(Scaled)
    for route in op, op.operator:
        x, factors = torch.ones(1, requires_grad=True), [torch.tensor([2.0]), torch.tensor([3.0])]
        output = route(x, factors)
        assert torch.autograd.grad(output, x, retain_graph=True)[0].item() == 5
        factors[1].add_(1)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            output.backward()
    with pytest.raises(TypeError, match="list factors as differentiable"):
        declare(type("ByFactors", (Scaled,), dict(differentiable=("factors",))))


def test_a_check_that_reads_the_data_does_not_stop_an_export(declare):
    @declare
    class Root:
        @staticmethod
        def reference(x: Tensor) -> Tensor:
            return x.sqrt()

        @staticmethod
        def check(x):
            if x.min().item() < 0:
                raise ValueError("x must not be negative")

    class Model(torch.nn.Module):
        def forward(self, x):
            return Root(x)

    assert Root(torch.ones(2, device="meta")).shape == (2,)
    exported = torch.export.export(Model(), (torch.ones(2),)).module()
    assert exported(torch.tensor([4.0, 9])).tolist() == [2, 3]
    with pytest.raises(ValueError, match="negative"):
        exported(-torch.ones(2))
