"""What a repo's `torch.onnx.export` becomes, on models that are written as the repos' are."""

from functools import partial
from types import SimpleNamespace

import onnx
import pytest
import torch
import torchvision
from deploy_testing import Model, onnx_runner
from mmcv.ops import RoIAlign
from mmcv.ops.roi_align import RoIAlignFunction
from torch.testing import assert_close

from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.general import GENERAL
from mmfoundation.compat.runtime.onnx import export

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning"),
]


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.onnx"


def test_a_list_of_images_and_keywords_bound_to_forward(path):
    class Detector(torch.nn.Module):
        def forward(self, images, metas, return_loss=True, **options):
            return images[0].sum() if return_loss else images[0] * metas[0]["scale"] + options["shift"]

    model, images = Detector(), [torch.rand(1, 3)]
    model.forward = bound = partial(model.forward, metas=[dict(scale=3)], return_loss=False, shift=1)
    export(model, images, path, opset_version=11, strip_doc_string=True)
    assert (model.forward, len(images)) == (bound, 1)
    assert_close(onnx_runner(path)(torch.tensor([[1.0, 2, 3]])), [torch.tensor([[4.0, 7, 10]])])


def test_a_function_whose_forward_returns_a_prepared_result(path):
    class Best(torch.autograd.Function):
        @staticmethod
        def forward(ctx, scores):
            return Best.prepared

        @staticmethod
        def symbolic(graph, scores):
            return graph.op("ArgMax", scores)

    def best(scores):
        Best.prepared = torch.randint(3, (1,))
        return scores[Best.apply(scores)]

    export(Model(best), [torch.rand(3)], path)
    assert onnx_runner(path)(torch.tensor([1.0, 7, 2]))[0].tolist() == [7]


def test_a_function_without_a_symbolic(path):
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * x.sigmoid()

    export(Model(Swish.apply), [torch.randn(5)], path)
    other = torch.randn(5)
    assert_close(onnx_runner(path)(other), [torch.nn.functional.silu(other)])


def test_a_layer_follows_a_symbolic_that_is_assigned_to_its_class(path, monkeypatch):
    def symbolic(graph, maps, rois, size, scale, ratio, mode, aligned):
        return graph.op("plugins::Align", maps, rois, size_i=size, scale_f=scale)

    model, inputs = Model(RoIAlign((2, 3), 0.5)), [torch.randn(1, 2, 8, 8), torch.tensor([[0, 1.0, 2, 9, 8]])]
    with monkeypatch.context() as patch:
        patch.setattr(RoIAlignFunction, "symbolic", symbolic)
        export(model, inputs, path)
    (node,) = onnx.load(path).graph.node
    settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    assert (node.op_type, settings) == ("Align", dict(size=[2, 3], scale=0.5))

    export(model, inputs, path, opset_version=11)
    assert_close(onnx_runner(path)(*inputs), [torchvision.ops.roi_align(*inputs, (2, 3), 0.5, aligned=True)])


def test_a_script_that_insists_on_opset_11_takes_later_ones():
    script = apply_repairs("assert args.opset_version == 11, 'too old'\n", GENERAL).after.text
    for version in 11, 16:
        exec(script, dict(args=SimpleNamespace(opset_version=version)))
    with pytest.raises(AssertionError, match="too old"):
        exec(script, dict(args=SimpleNamespace(opset_version=10)))
