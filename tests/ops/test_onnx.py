"""torch.onnx.export gives graphs of standard operators, which onnxruntime runs at other sizes.

torch's default exporter takes seconds where the TorchScript one takes hundredths, and both record the same
translations. So options and odd inputs are tried on the latter.
"""

import subprocess
import sys

import pytest
import torch
from deploy_testing import (
    BUILT_ON_OTHERS,
    TRACED_AT,
    TRANSLATED,
    UNTRANSLATED,
    Model,
    assert_agree,
    calling,
    detections,
    each_case,
    labelled,
    layer,
    maps,
    onnx_runner,
    regions,
)
from op_testing import random_rois, sprinkled

from mmfoundation import ops
from mmfoundation.cnn import ResNet
from mmfoundation.ops.kit import declared_ops
from mmfoundation.ops.layers.merge_cells import SumCell

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning"),
]
NOT_FINITE = [torch.nan, torch.inf, -torch.inf]


class SizeReader(Model):
    """Goes on to read its outputs' sizes, which shows if the exporter took them as fixed."""

    def forward(self, inputs):
        return [output + output.new_zeros(output.shape) for output in super().forward(inputs)]


@pytest.fixture
def export(tmp_path):
    """Exports a case. Returns a function that compares onnxruntime with the model on given inputs."""

    def export(case, dynamo=False, **options):
        model, inputs, path = SizeReader(case.build()), case.inputs(TRACED_AT), tmp_path / "model.onnx"
        names = [f"input{i}" for i in range(len(inputs))]
        if dynamo:
            options.update(dynamic_shapes=case.dynamic_shapes())
        else:
            pairs = zip(names, case.varying_axes(), strict=True)
            options.update(dynamo=False, dynamic_axes={x: {i: f"{x}_{i}" for i in axes} for x, axes in pairs})
        torch.onnx.export(model, (inputs,), path, input_names=names, **options)
        run = onnx_runner(path)
        return lambda *inputs: assert_agree(run(*inputs), model(inputs))

    return export


# The ResNet below has the modulated convolution.
@each_case(
    {
        name: case
        for name, case in TRANSLATED.items()
        if name not in ("RoIAlign-max", "ModulatedDeformConv2dPack")
    }
)
def test_the_default_exporter_at_other_sizes(export, case):
    compare = export(case, dynamo=True)
    for n in (1, 4, 12):
        compare(*case.inputs(n))
    if case.inputs is regions:
        compare(*maps(2), torch.zeros(0, 5))
    if case.inputs in (detections, labelled):
        compare(*(tensor[:0] for tensor in case.inputs(1)))


def test_the_default_exporter_on_criss_cross_attention(export):
    case = layer(ops.CrissCrossAttention, 8, on=lambda n: [torch.randn(n, 8, 4, 5)])
    export(case, dynamo=True)(*case.inputs(3))


@each_case(TRANSLATED | BUILT_ON_OTHERS)
def test_the_torchscript_exporter_at_other_sizes(export, case):
    compare = export(case, opset_version=16)
    for n in (1, 4, 12):
        compare(*case.inputs(n))


@pytest.mark.filterwarnings("ignore:Constant folding")
def test_the_layers_of_stylegan(export):
    taps, bias = torch.tensor([0.5, 0.25, -0.25]), torch.arange(8) / 8

    def layers(x):
        x = ops.fused_bias_leakyrelu(ops.upfirdn2d(x, taps, (2, 1), (1, 2), (2, -1, 0, 3)), bias)
        return ops.filtered_lrelu(x, taps, None, bias, 2, 2, padding=2, clamp=2)

    export(calling(layers, on=maps), opset_version=16)(*maps(4))


def test_a_dcn_v2_resnet(tmp_path):
    model = ResNet(18, out_indices=[3])
    for block in (model.layer2[1], model.layer4[0]):
        plain = block.conv1
        block.conv1 = ops.ModulatedDeformConv2dPack(plain.in_channels, plain.out_channels, 3, plain.stride, 1)
        # With much larger weights, a random network is so chaotic that float32 cannot agree with float64.
        torch.nn.init.normal_(block.conv1.conv_offset.weight, std=0.01)
        torch.nn.init.normal_(block.conv1.conv_offset.bias, std=1.5)
    with torch.no_grad():
        for norm in (each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)):
            norm.momentum = 1.0
        model.bn_eval = False
        model.train()(torch.randn(4, 3, 64, 96))  # Features of unit size, or any tolerance would be easy.
    path = tmp_path / "resnet.onnx"
    torch.onnx.export(model.eval(), (torch.randn(2, 3, 64, 96),), path, dynamic_shapes=[{0: "batch"}])

    offsets = []
    model.layer4[0].conv1.conv_offset.register_forward_hook(lambda *call: offsets.append(call[2][:, :18]))
    images = torch.randn(3, 3, 64, 96)
    wanted = model(images)
    assert offsets[0].std() > 1
    assert wanted.std() > 0.5
    torch.testing.assert_close(onnx_runner(path)(images), [wanted], atol=1e-3, rtol=0)


@pytest.mark.parametrize("threshold", [0, 0.5, 2])
@pytest.mark.parametrize("labels", [torch.int32, torch.float32], ids=str)
def test_nms_on_odd_boxes_scores_and_labels(export, threshold, labels):
    def inputs(n):
        boxes, scores, classes = labelled(n)
        boxes[:10] = boxes[:10, [2, 3, 0, 1]]
        boxes[10:12] = torch.tensor([[0, 0, 2, 1], [0, 0, 1, 1]]) - 1e4  # An IoU of exactly a half.
        classes[10:12] = 0
        return [
            sprinkled(boxes, NOT_FINITE, 0.02),
            sprinkled(scores - 0.5, NOT_FINITE),
            (classes * 10**7).to(labels),
        ]

    def indices(*inputs):
        return ops.batched_nms(*inputs, dict(iou_threshold=threshold))[1]

    compare = export(calling(indices, on=inputs), opset_version=13)
    compare(*inputs(5))
    compare(*(tensor[:0] for tensor in inputs(1)))


@pytest.mark.parametrize("aligned", [True, False])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("opset", [11, 16])
def test_roi_align_with_each_option_on_odd_regions(export, opset, ratio, mode, aligned):
    compare = export(layer(ops.RoIAlign, (2, 3), 0.5, ratio, mode, aligned, on=regions), opset_version=opset)
    rois = random_rois(40, 2, extent=20)
    rois[:4], rois[4:8] = rois[:4, [0, 3, 4, 1, 2]], rois[4:8, [0, 3, 2, 1, 4]]
    rois[8:12, 3:] = rois[8:12, 1:3] + torch.tensor([0, 0.1, 0.5, 1])[:, None]
    rois[12:16, 3], rois[16:20, 4] = rois[12:16, 1] + 0.7, rois[16:20, 2] + 1.3  # Thin along one side.
    compare(*maps(2), rois)
    compare(*maps(2), torch.tensor([[1, 1.3, 2, 9, 11]]))
    compare(*maps(2), rois[:0])


def test_deformable_convolution_with_absurd_offsets(export):
    def inputs(n):
        offsets, mask = (torch.randn(n, channels, n + 2, n + 4) for channels in (36, 18))
        return [*maps(n), sprinkled(3 * offsets), mask]

    export(layer(ops.ModulatedDeformConv2d, 8, 4, 3, deform_groups=2, on=inputs))(*inputs(2))


def test_deformable_attention_with_absurd_locations(export):
    def inputs(n):
        shapes, starts = torch.tensor([[n, 3], [1, 1]]), torch.tensor([0, 3 * n])
        locations, weights = torch.rand(n, 9, 2, 2, 4, 2), torch.rand(n, 9, 2, 2, 4)
        return [torch.randn(n, 3 * n + 1, 2, 4), shapes, starts, sprinkled(locations), weights]

    export(calling(ops.MultiScaleDeformableAttnFunction.apply, on=inputs))(*inputs(2))


@pytest.mark.parametrize("mode", ["top", "bottom", "left", "right"])
def test_corner_pooling_reaches_across_a_far_longer_map(export, mode):
    compare = export(layer(ops.CornerPool, mode, on=maps))
    for shape in ((1, 8, 700, 2), (1, 8, 2, 700)):
        compare(torch.randn(shape))


def test_a_merge_cell_shrinks_maps_of_other_sizes(export):
    class Shrinking(SumCell):
        def forward(self, small, large):
            return super().forward(small, large, small.shape[2:])

    def inputs(n):
        return [*maps(n), torch.randn(n, 8, 2 * n + 7 + n % 2, 2 * n + 11 + n % 2)]

    export(layer(Shrinking, 8, 8, on=inputs))(*inputs(2))


def test_the_model_goes_on_with_true_values_while_it_is_traced(export):
    def doubled_if_any(boxes, scores):
        dets, keep = ops.nms(boxes, scores, 0.5)
        return 2 * dets if len(keep) else dets

    export(calling(doubled_if_any, on=detections))(*detections(2))


def test_an_op_inside_an_autograd_function_leaves_the_graph_to_its_symbolic(export):
    class Best(torch.autograd.Function):
        @staticmethod
        def forward(ctx, boxes, scores):
            return ops.nms(boxes, scores, 0.5, max_num=1)[1]

        @staticmethod
        def symbolic(graph, boxes, scores):
            return graph.op("ArgMax", scores)

    export(calling(lambda *inputs: inputs[0][Best.apply(*inputs)], on=detections))(*detections(2))


def test_the_ops_are_translated_in_inference_mode_too(export):
    with torch.inference_mode():
        export(TRANSLATED["nms"])(*detections(2))


@pytest.mark.parametrize(
    "op", [op for op in declared_ops().values() if op.onnx is None], ids=lambda op: op.name
)
def test_an_op_without_a_translation_is_named(op, tmp_path):
    args = op.example(torch.device("cpu"))
    model = Model(lambda first: op(first, *args[1:]))
    with pytest.raises(RuntimeError, match=f"mmfoundation::{op.name}\\b"):
        torch.onnx.export(model, ([args[0]],), tmp_path / "model.onnx", dynamo=False)


def test_the_default_exporter_names_it_too(export):
    with pytest.raises(torch.onnx.OnnxExporterError, match=r"No ONNX function .*mmfoundation\.soft_nms"):
        export(UNTRANSLATED["soft_nms"], dynamo=True)


def test_what_onnx_cannot_hold_is_refused(export):
    with pytest.raises(ValueError, match="RoiAlign needs opset_version=11"):
        export(TRANSLATED["RoIAlign"], opset_version=10)
    with pytest.raises(NotImplementedError, match=r"nms .* negative iou_threshold"):
        export(calling(ops.nms, -1, on=detections))
    with pytest.raises(ValueError, match="scores must have the shape"):
        export(calling(lambda boxes, scores: ops.nms(boxes, scores[1:], 0.5), on=detections))


def test_importing_the_ops_loads_nothing_of_onnx():
    script = "import sys, mmfoundation.ops; sys.exit(any(name.startswith('onnx') for name in sys.modules))"
    subprocess.run([sys.executable, "-c", script], check=True)
