"""What holds for every declared op, tried on its own example."""

import functools

import pytest
import torch
from op_testing import FLOATS, assert_close, only_on, relaid, with_gradients
from torch.autograd import forward_ad

import mmfoundation.ops  # noqa: F401
from mmfoundation.ops import _native, _op


def each(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)


every_op = each(list(_op.OPS.values()))
with_backward = each([op for op in _op.OPS.values() if op.differentiable])


def example(op, device, dtype=torch.float32, change=lambda tensor: tensor):
    torch.manual_seed(0)
    args = list(op.example(torch.device("cpu")))
    for i, arg in enumerate(args):
        if torch.is_tensor(arg):
            arg = arg.to(device, dtype if arg.is_floating_point() else None)
            args[i] = change(arg).detach().requires_grad_(i in op.gradient_positions)
    return args


def results(op, args, function=None):
    if op.differentiable:
        return with_gradients(function or op, *args)
    outputs = (function or op)(*args)
    return [outputs] if torch.is_tensor(outputs) else list(outputs)


def assert_same(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.is_floating_point():
            assert_close(a, b)
        else:
            assert a.tolist() == b.tolist()


def assert_identical(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@every_op
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_kernels_match_the_reference(op, device, dtype):
    assert_same(results(op, example(op, device, dtype)), results(op, example(op, "cpu", dtype), op.reference))


@every_op
@pytest.mark.parametrize("layout", ["reversed", "gaps", "shifted", "channels_last"])
def test_strides_do_not_matter_and_inputs_do_not_change(op, device, layout):
    args = example(op, device, change=lambda tensor: relaid(tensor, layout))
    assert_same(results(op, args), results(op, example(op, device)))
    for after, before in zip(args, example(op, device), strict=True):
        assert torch.equal(after, before) if torch.is_tensor(after) else after == before


@every_op
@only_on("cpu")
def test_a_tensor_of_the_wrong_kind_is_refused(op, device):
    args = example(op, device)
    for i in (i for i, arg in enumerate(args) if torch.is_tensor(arg)):
        wrong = [args[i][None, None], args[i].detach().to(torch.complex64), args[i].tolist()]
        for value in [*wrong, args[i].to("meta")] if i else wrong:
            with pytest.raises((ValueError, TypeError), match="must"):
                op(*args[:i], value, *args[i + 1 :])


@every_op
@only_on("cpu", "cuda")
@pytest.mark.parametrize("layout", ["gaps", "channels_last"])
@pytest.mark.unsanitized
def test_opcheck(op, device, layout):
    torch.library.opcheck(op.operator, example(op, device, change=lambda tensor: relaid(tensor, layout)))


@every_op
@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_compiles_as_one_graph(op, device):
    torch.compiler.reset()
    compiled = torch.compile(lambda *args: op(*args), fullgraph=True, backend="aot_eager")
    assert_same(results(op, example(op, device), compiled), results(op, example(op, device)))


@every_op
@only_on("cpu")
def test_thread_count_does_not_change_a_bit(op, device, request):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    runs = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        runs.append(results(op, example(op, device)))
    assert_identical(*runs)


@every_op
def test_deterministic_mode_repeats_its_bits(op, device, request):
    wanted = results(op, example(op, device))
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)  # This also fills empty tensors with NaN.
    first, second = (results(op, example(op, device)) for _ in range(2))
    assert_identical(first, second)
    assert_same(first, wanted)


@every_op
@only_on("cpu")
def test_a_device_without_kernels_gets_the_reference_and_one_warning(op, device, monkeypatch):
    wanted = results(op, example(op, device))
    monkeypatch.setitem(_native._chosen, "cpu", None)
    monkeypatch.setattr(_op, "_warned_devices", set())
    with pytest.warns(UserWarning, match="no kernels") as caught:
        runs = [results(op, example(op, device), function) for function in (op, op.operator)]
    assert len(caught) == 1
    for run in runs:
        assert_same(run, wanted)


@every_op
@only_on("cpu", "cuda")
def test_autocast_casts_only_what_is_declared(op, device):
    args = example(op, device)
    with torch.autocast(device.type, torch.bfloat16):
        got = results(op, args)

    def cast_by_hand(*args):
        names = [argument.name for argument in op.operator._schema.arguments]
        pairs = zip(names, args, strict=True)
        return op(*(a.bfloat16() if name in op.autocast and a is not None else a for name, a in pairs))

    for a, b in zip(got, results(op, args, cast_by_hand), strict=True):
        assert a.dtype == b.dtype
        assert_close(a, b, torch.bfloat16 if op.autocast else torch.float32)


@with_backward
def test_gradcheck(op, device):
    assert torch.autograd.gradcheck(op, example(op, device, torch.float64), fast_mode=True, nondet_tol=1e-10)


@with_backward
@only_on("cpu")
@pytest.mark.unsanitized
def test_second_derivatives_are_right(op, device):
    assert torch.autograd.gradgradcheck(op, example(op, device, torch.float64), fast_mode=True)


@with_backward
def test_each_gradient_can_be_asked_for_alone(op, device):
    args = example(op, device)
    leaves = [i for i in sorted(op.gradient_positions) if args[i] is not None]
    for position, wanted in zip(leaves, results(op, args)[1:], strict=True):
        alone = [arg.detach() if i in leaves and i != position else arg for i, arg in enumerate(args)]
        assert_close(results(op, alone)[1], wanted)


@with_backward
@only_on("cpu")
def test_forward_mode_raises_rather_than_give_zero(op, device):
    first, *rest = (arg.detach() if torch.is_tensor(arg) else arg for arg in example(op, device))
    with pytest.raises(RuntimeError):
        torch.func.jvp(lambda x: op(x, *rest), (first,), (torch.ones_like(first),))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError):
        op(forward_ad.make_dual(first, torch.ones_like(first)), *rest)


@each(
    [op for op in _op.OPS.values() if op.name not in ("nms", "soft_nms")]
)  # Their sizes depend on the data.
@only_on("cuda")
@pytest.mark.unsanitized
def test_replays_from_a_cuda_graph(op, device):
    wanted = results(op, example(op, device))
    args = example(op, device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = results(op, args)
    for output in captured:
        output.detach().fill_(7)
    graph.replay()
    assert_same(captured, wanted)
