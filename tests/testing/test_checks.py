"""Each check notices the fault that it is there to find. tests/ops shows that sound ops pass."""

import itertools

import pytest
import torch

from mmfoundation import testing
from mmfoundation.ops.kit import declared_ops

OP = declared_ops()["corner_pool"]
FORWARD, BACKWARD, REFERENCE = OP.forward, OP.backward, OP.reference
CALLS = itertools.count()


def changing_its_input(kernels, x, *settings):
    output = FORWARD(kernels, x, *settings)
    x.data.add_(1)
    return output


def off_by(error):
    return "forward", lambda kernels, x, *settings: FORWARD(kernels, x, *settings) + error(x)


FAULTS = [
    (testing.check_reference, *off_by(lambda x: x.dtype == torch.bfloat16), "differs.* in torch.bfloat16"),
    (testing.check_reference, "backward", lambda *args: [2 * BACKWARD(*args)[0]], "differs"),
    (testing.check_strides, *off_by(lambda x: x.storage_offset()), "layout 'shifted'"),
    (testing.check_strides, "forward", changing_its_input, "changes its inputs"),
    (testing.check_threads, *off_by(lambda x: 1e-6 * torch.get_num_threads()), "threads"),
    (testing.check_determinism, *off_by(lambda x: 1e-6 * next(CALLS)), "deterministic"),
    (testing.check_autocast, "autocast", ("x",), "autocast rule"),
    (testing.check_gradient, "backward", lambda *args: [2 * BACKWARD(*args)[0]], "Jacobian mismatch"),
    (testing.check_registration, "forward", lambda *args: FORWARD(*args)[:1], "opcheck"),
    (testing.check_compile, *off_by(lambda x: next(CALLS)), "when compiled"),
    (testing.check_op, *off_by(lambda x: 1), "differs"),
]


@pytest.mark.parametrize(("check", "method", "faulty", "message"), FAULTS)
@pytest.mark.parametrize("seed", range(3))
def test_a_fault_is_found(monkeypatch, check, method, faulty, message, seed):
    torch.manual_seed(seed)
    monkeypatch.setattr(OP, method, faulty)
    with pytest.raises(Exception, match=message):
        check(OP)


def nudged(tensor):
    """One element is off by a thousandth."""
    return tensor + 1e-3 * (torch.arange(tensor.numel()) == 5).view(tensor.shape)


@pytest.mark.parametrize(
    "faulty",
    [
        lambda x, *settings: REFERENCE(x.detach() * x, *settings),
        lambda x, *settings: REFERENCE(x, *settings) + nudged(0 * x.detach()) * (x - x.detach()) ** 2,
    ],
)
def test_a_wrong_second_derivative_is_found_on_any_seed(monkeypatch, faulty):
    monkeypatch.setattr(OP, "reference", faulty)
    for seed in range(20):
        torch.manual_seed(seed)
        with pytest.raises(RuntimeError, match="Jacobian mismatch"):
            testing.check_second_derivatives(OP)


def test_one_slightly_wrong_element_of_a_gradient_is_found(monkeypatch):
    monkeypatch.setattr(OP, "backward", lambda *args: [nudged(BACKWARD(*args)[0])])
    with pytest.raises(RuntimeError, match="Jacobian mismatch for x"):
        testing.check_gradient(OP)


@pytest.mark.parametrize("dtype", list(testing.TOLERANCE), ids=str)
def test_small_values_are_held_to_their_own_scale(dtype):
    small = torch.tensor([1e-4, -2e-4], dtype=torch.float64)
    testing.assert_close(small.to(dtype), small)
    with pytest.raises(AssertionError):
        testing.assert_close((1.1 * small).to(dtype), small)


def test_an_op_that_takes_anything_is_found(monkeypatch):
    testing.check_refusals(OP)
    monkeypatch.setattr(OP, "check", lambda x, *settings: torch.is_tensor(x) or int(x))
    monkeypatch.setattr(OP, "forward", lambda kernels, x, *settings: x.real.clone())
    with pytest.raises(AssertionError, match="accepts a complex tensor"):
        testing.check_refusals(OP)


@pytest.mark.parametrize("got", [torch.ones(2), torch.tensor([[1, 1]]), torch.tensor([1, 2])])
def test_another_dtype_shape_or_integer_is_not_the_same(got):
    with pytest.raises(AssertionError):
        testing.assert_same([got], [torch.tensor([1, 1])])


def test_checks_leave_torchs_state_as_it_was():
    def state():
        deterministic = torch.are_deterministic_algorithms_enabled()
        return torch.get_rng_state().tolist(), torch.get_num_threads(), deterministic

    before = state()
    testing.check_threads(OP)
    testing.check_determinism(OP)
    testing.check_gradient(OP)
    testing.check_second_derivatives(OP)
    assert state() == before
