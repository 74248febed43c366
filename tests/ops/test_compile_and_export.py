"""One compiled graph, or one exported program, serves inputs of other sizes."""

import io

import pytest
import torch
from deploy_testing import (
    BUILT_ON_OTHERS,
    TRACED_AT,
    TRANSLATED,
    UNTRANSLATED,
    Model,
    assert_agree,
    each_case,
    maps,
    points,
)

from mmfoundation import ops
from mmfoundation.ops.kit import declared_ops

pytestmark = pytest.mark.unsanitized
every_case = each_case(TRANSLATED | UNTRANSLATED | BUILT_ON_OTHERS)


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(file)


@every_case
def test_one_compiled_graph_serves_other_sizes(case):
    torch.compiler.reset()
    model = case.model()
    # The later stages are slow, and opcheck takes each op through them with dynamic shapes.
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="eager")
    with torch.no_grad():
        compiled(case.inputs(TRACED_AT))
        inputs = case.inputs(3)
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_agree(compiled(inputs), model(inputs))


@every_case
def test_a_saved_program_serves_other_sizes(case):
    model = case.model()
    program = torch.export.export(model, (case.inputs(TRACED_AT),), dynamic_shapes=case.dynamic_shapes())
    inputs = case.inputs(3)
    assert_agree(saved_and_loaded(program).module()(inputs), model(inputs))


@pytest.mark.parametrize("op", declared_ops().values(), ids=lambda op: op.name)
def test_every_declared_op_leaves_its_sizes_open(op):
    args = op.example(torch.device("cpu"))
    inputs = [arg for arg in args if torch.is_tensor(arg)]

    def call(*tensors):
        remaining = iter(tensors)
        return op(*[next(remaining) if torch.is_tensor(arg) else arg for arg in args])

    model = Model(call)
    shapes = [{0: torch.export.Dim.DYNAMIC} if len(tensor) > 1 else {} for tensor in inputs]
    # Strict export captures with torch.compile's tracer, and fails if a dynamic size becomes fixed.
    program = torch.export.export(model, (inputs,), dynamic_shapes=(shapes,), strict=True)
    assert op.operator in [node.target for node in program.graph.nodes]
    assert_agree(saved_and_loaded(program).module()(inputs), model(inputs))


def test_point_sampling_puts_no_bounds_on_sizes():
    height, width, count = torch.export.dims("height", "width", "count")
    model, shapes = Model(ops.point_sample), [{2: height, 3: width}, {1: count}]
    program = torch.export.export(model, (points(2),), dynamic_shapes=(shapes,))
    few_points = [*maps(2, scale=4), torch.rand(2, 2, 2)]
    assert_agree(program.module()(few_points), model(few_points))
