"""What must hold for every op, tried on its own example. Each check raises if it does not."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from mmfoundation.ops.kit import FLOATS, Kernels, Op
from mmfoundation.testing._differences import compare_first_derivatives, compare_second_derivatives
from mmfoundation.testing.compare import LAYOUTS, assert_close, assert_same, example_arguments, results

__all__ = [
    "OP_CHECKS",
    "check_autocast",
    "check_compile",
    "check_determinism",
    "check_gradient",
    "check_op",
    "check_reference",
    "check_refusals",
    "check_registration",
    "check_second_derivatives",
    "check_strides",
    "check_threads",
]

Device = torch.device | str


def check_reference(op: Op, device: Device = "cpu", dtypes: Sequence[torch.dtype] = FLOATS) -> None:
    """Outputs and gradients are those of the reference on the CPU, in each floating dtype."""
    for dtype in dtypes:
        with _about(f"{op.name} differs from its reference in {dtype}"):
            wanted = results(op, example_arguments(op, "cpu", dtype), op.reference)
            assert_same(results(op, example_arguments(op, device, dtype)), wanted)


def check_strides(op: Op, device: Device = "cpu", layouts: Sequence[str] = LAYOUTS) -> None:
    """Strides and alignment do not matter, and the inputs do not change."""
    wanted = results(op, example_arguments(op, device))
    for layout in layouts:
        args = example_arguments(op, device, layout=layout)
        with _about(f"{op.name} gives other results in the layout {layout!r}"):
            assert_same(results(op, args), wanted)
        with _about(f"{op.name} changes its inputs"):
            _assert_identical(
                *(filter(torch.is_tensor, each) for each in (args, example_arguments(op, device)))
            )


def check_refusals(op: Op, device: Device = "cpu") -> None:
    """A list, a complex tensor or a tensor on another device raises ValueError or TypeError."""
    args = example_arguments(op, device)
    for i, arg in enumerate(args):
        if not torch.is_tensor(arg):
            continue
        wrong = {"a list": arg.tolist(), "a complex tensor": arg.detach().to(torch.complex64)}
        if i:
            wrong["a tensor on another device"] = arg.to("meta")
        for kind, value in wrong.items():
            try:
                op(*args[:i], value, *args[i + 1 :])
            except (ValueError, TypeError):
                continue
            raise AssertionError(f"{op.name} accepts {kind} as its argument {i}")


def check_registration(
    op: Op, device: Device = "cpu", layouts: Sequence[str] = ("gaps", "channels_last")
) -> None:
    """`torch.library.opcheck` passes: the schema, the fake kernel and the gradient fit what the op does."""
    for layout in layouts:
        torch.library.opcheck(op.operator, tuple(example_arguments(op, device, layout=layout)))


def check_compile(op: Op, device: Device = "cpu") -> None:
    """The op compiles as one graph, and gives the same. This resets torch's compiler."""
    torch.compiler.reset()
    compiled = torch.compile(lambda *args: op(*args), fullgraph=True, backend="aot_eager")
    with _about(f"{op.name} gives other results when compiled"):
        wanted = results(op, example_arguments(op, device))
        assert_same(results(op, example_arguments(op, device), compiled), wanted)


def check_threads(op: Op, device: Device = "cpu") -> None:
    """The number of threads does not change a bit. Off the CPU it has no bearing, and nothing is tried.

    The kernels' loops are cut into pieces however small the example is, as long as it gives them two steps.
    """
    if torch.device(device).type != "cpu":
        return
    runs = []
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        if isinstance(kernels := op._kernels("cpu"), Kernels):
            stack.callback(kernels.split_every_loop, False)
            kernels.split_every_loop(True)
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            runs.append(results(op, example_arguments(op, device)))
    with _about(f"{op.name} depends on the number of threads"):
        for run in runs[1:]:
            _assert_identical(run, runs[0])


def check_determinism(op: Op, device: Device = "cpu") -> None:
    """Deterministic mode repeats its bits. It fills empty tensors with NaN, so unwritten outputs show."""
    wanted = results(op, example_arguments(op, device))
    with contextlib.ExitStack() as stack:
        stack.callback(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        torch.use_deterministic_algorithms(True)
        first, second = (results(op, example_arguments(op, device)) for _ in range(2))
    with _about(f"{op.name} gives other results in deterministic mode"):
        _assert_identical(first, second)
        assert_same(first, wanted)


def check_autocast(op: Op, device: Device = "cpu") -> None:
    """Autocast casts the arguments that the op declares, and no others."""

    def cast_by_hand(*args: Any) -> Any:
        pairs = zip(op.parameters, args, strict=True)
        return op(
            *(arg.bfloat16() if name in op.autocast and arg is not None else arg for name, arg in pairs)
        )

    args = example_arguments(op, device)
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        got = results(op, args)
    with _about(f"{op.name} breaks its autocast rule"):
        for a, b in zip(got, results(op, args, cast_by_hand), strict=True):
            if a.dtype != b.dtype:
                raise AssertionError(f"expected {b.dtype}, but got {a.dtype}")
            assert_close(a, b, torch.bfloat16 if op.autocast and a.is_floating_point() else torch.float32)


def check_gradient(op: Op, device: Device = "cpu") -> None:
    """The gradients, if the op has any, are the numerical ones, and each can be asked for alone."""
    if not op.differentiable:
        return
    compare_first_derivatives(op, example_arguments(op, device, torch.float64))
    args = example_arguments(op, device)
    leaves = [i for i in sorted(op.gradient_positions) if args[i] is not None]
    for position, wanted in zip(leaves, results(op, args)[-len(leaves) :], strict=True):
        alone = [arg.detach() if i in leaves and i != position else arg for i, arg in enumerate(args)]
        with _about(f"{op.name} gives another gradient for {op.parameters[position]} alone"):
            assert_close(results(op, alone)[-1], wanted)


def check_second_derivatives(op: Op, device: Device = "cpu") -> None:
    """The second derivatives, if the op has any, are the numerical ones."""
    if op.differentiable:
        compare_second_derivatives(op, example_arguments(op, device, torch.float64))


#: Every check, to parametrize a test with.
OP_CHECKS: tuple[Callable[[Op, Device], None], ...] = (
    check_reference,
    check_strides,
    check_refusals,
    check_threads,
    check_determinism,
    check_autocast,
    check_gradient,
    check_second_derivatives,
    check_registration,
    check_compile,
)


def check_op(op: Op, device: Device = "cpu") -> None:
    """Run all of `OP_CHECKS`."""
    for check in OP_CHECKS:
        check(op, device)


@contextlib.contextmanager
def _about(fault: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{fault}: {error}") from error


def _assert_identical(got: Iterable[Tensor], wanted: Iterable[Tensor]) -> None:
    torch.testing.assert_close([*got], [*wanted], rtol=0, atol=0)
