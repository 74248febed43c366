"""What holds for every declared op, tried on its own example."""

import functools

import pytest
import torch
from op_testing import FLOATS, only_on
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import CheckpointPolicy, checkpoint, create_selective_checkpoint_contexts

from mmfoundation import testing
from mmfoundation.ops import _native, _op
from mmfoundation.ops.kit import declared_ops
from mmfoundation.testing import assert_same, example_arguments, results


def each(ops):
    return pytest.mark.parametrize("op", ops, ids=lambda op: op.name)


every_op = each(list(declared_ops().values()))
SIZED_BY_DATA = ("nms", "soft_nms", "nms_polygons", "fill_voxels", "group_rows", "reached_sites")
ON_THE_HOST = ("flood",)
ON_ONE_THREAD = ("nms_match", *ON_THE_HOST)
with_backward = each([op for op in declared_ops().values() if op.differentiable])


@every_op
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_kernels_match_the_reference(op, device, dtype):
    testing.check_reference(op, device, [dtype])


@every_op
def test_strides_do_not_matter_and_inputs_do_not_change(op, device):
    testing.check_strides(op, device)


@every_op
@only_on("cpu")
def test_a_tensor_of_the_wrong_kind_is_refused(op, device):
    args = example_arguments(op, device)
    for i in (i for i, arg in enumerate(args) if torch.is_tensor(arg)):
        # More than check_refusals asks of any op: ours all have fixed ranks, and say what "must" be.
        wrong = [args[i][None, None], args[i].detach().to(torch.complex64), args[i].tolist()]
        if op.parameters[i] == "starts":  # Repos give deformable attention these in any shape.
            del wrong[0]
        for value in [*wrong, args[i].to("meta")] if i else wrong:
            with pytest.raises((ValueError, TypeError), match="must"):
                op(*args[:i], value, *args[i + 1 :])


@every_op
@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_opcheck(op, device):
    testing.check_registration(op, device)


@every_op
@only_on("cpu", "cuda")
@pytest.mark.unsanitized
def test_compiles_as_one_graph(op, device):
    testing.check_compile(op, device)


@every_op
@only_on("cpu")
def test_thread_count_does_not_change_a_bit(op, device, monkeypatch):
    kernels, cuts = _native.OWN.for_device("cpu"), []
    switch = kernels.split_every_loop
    monkeypatch.setattr(kernels, "split_every_loop", lambda on: cuts.append(switch(on)))
    testing.check_threads(op, device)
    assert (cuts[-1] > 0) != (op.name in ON_ONE_THREAD)


@every_op
@only_on("cpu")
def test_a_dispatch_mode_sees_the_operator_and_nothing_inside_it(op, device):
    seen = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func.name())
            return func(*args, **kwargs or {})

    args = example_arguments(op, device)
    with Watching():
        got = results(op, args)
    assert_same(got, results(op, args))
    names = [op.name, f"{op.name}_backward"][: 1 + bool(op.differentiable)]
    assert [name for name in seen if not name.startswith("aten::")] == [f"mmfoundation::{n}" for n in names]


@with_backward
@only_on("cpu")
@pytest.mark.parametrize("policy", [CheckpointPolicy.MUST_SAVE, CheckpointPolicy.MUST_RECOMPUTE], ids=str)
def test_selective_checkpointing_keeps_the_gradients(op, device, policy):
    def choose(context, func, *args, **kwargs):
        return policy if func.namespace.startswith("mmfoundation") else CheckpointPolicy.PREFER_RECOMPUTE

    def squared(*args):
        return op(*args).square()  # Its backward needs the op's output again.

    contexts = functools.partial(create_selective_checkpoint_contexts, choose)
    selective = functools.partial(checkpoint, squared, use_reentrant=False, context_fn=contexts)
    args = example_arguments(op, device)
    assert_same(results(op, args, selective), results(op, args, squared))


@every_op
def test_shapes_are_checked_without_data_too(op):
    class Calling(torch.nn.Module):
        def forward(self, first):
            return op(first, *rest)

    first, *rest = example_arguments(op, "meta")
    with pytest.raises(ValueError, match="must"):
        op(first[None, None], *rest)
    first, *rest = example_arguments(op, "cpu")
    with pytest.raises(ValueError, match="must"):
        torch.export.export(Calling(), (first.detach()[None, None],))


@every_op
@only_on("cpu", "simt", "cuda")
def test_outputs_hold_no_more_memory_than_they_show(op, device):
    for output in results(op, example_arguments(op, device)):
        assert output.untyped_storage().nbytes() == output.nbytes


@every_op
def test_deterministic_mode_repeats_its_bits(op, device):
    testing.check_determinism(op, device)


@every_op
@only_on("cpu")
def test_a_device_without_kernels_gets_the_reference_and_one_warning(op, device, monkeypatch):
    wanted = results(op, example_arguments(op, device))
    monkeypatch.setitem(_native.OWN.chosen, "cpu", None)
    monkeypatch.setattr(_op, "_warned", set())
    with pytest.warns(UserWarning, match="no kernels") as caught:
        runs = [results(op, example_arguments(op, device), function) for function in (op, op.operator)]
    assert len(caught) == 1
    for run in runs:
        assert_same(run, wanted)


@every_op
@only_on("cpu", "cuda")
def test_autocast_casts_only_what_is_declared(op, device):
    testing.check_autocast(op, device)


@with_backward
def test_gradients_are_right_together_and_alone(op, device):
    testing.check_gradient(op, device)


@with_backward
@only_on("cpu")
@pytest.mark.unsanitized
def test_second_derivatives_are_right(op, device):
    testing.check_second_derivatives(op, device)


@with_backward
@only_on("cpu")
def test_forward_mode_raises_rather_than_give_zero(op, device):
    first, *rest = (arg.detach() if torch.is_tensor(arg) else arg for arg in example_arguments(op, device))
    with pytest.raises(RuntimeError):
        torch.func.jvp(lambda x: op(x, *rest), (first,), (torch.ones_like(first),))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError):
        op(forward_ad.make_dual(first, torch.ones_like(first)), *rest)


@each([op for op in declared_ops().values() if op.name not in SIZED_BY_DATA + ON_THE_HOST])
@only_on("cuda")
@pytest.mark.unsanitized
def test_replays_from_a_cuda_graph(op, device):
    wanted = results(op, example_arguments(op, device))
    args = example_arguments(op, device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = results(op, args)
    for output in captured:
        output.detach().fill_(7)
    graph.replay()
    assert_same(captured, wanted)
