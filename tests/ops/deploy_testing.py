"""A small model for each public op and layer, with inputs whose sizes all grow with `n`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import pytest
import torch
from op_testing import assert_close, random_boxes, random_rois
from torch import nn

from mmfoundation import ops
from mmfoundation.ops import merge_cells

TRACED_AT = 7  # No other size in the inputs is then equal to it by chance.


class Model(nn.Module):
    """Takes a list of inputs and returns a list of outputs. Weights that start at zero are drawn anew."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.3)
        self.eval()

    def forward(self, inputs):
        outputs = self.function(*inputs)
        return [outputs] if torch.is_tensor(outputs) else list(outputs)


class Case(NamedTuple):
    build: Callable
    inputs: Callable

    def model(self):
        return Model(self.build())

    def varying_axes(self):
        pairs = zip(self.inputs(2), self.inputs(3), strict=True)
        return [[axis for axis in range(a.dim()) if a.size(axis) != b.size(axis)] for a, b in pairs]

    def dynamic_shapes(self):
        return ([dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.varying_axes()],)


def calling(function, *settings, on):
    return Case(lambda: lambda *inputs: function(*inputs, *settings), on)


def layer(kind, *settings, on, **options):
    return Case(functools.partial(kind, *settings, **options), on)


def maps(n, channels=8, scale=1):
    return [torch.randn(n, channels, scale * (n + 4), scale * (n + 6))]


def regions(n):
    return [*maps(n), random_rois(3 * n, n)]


def detections(n):
    return [random_boxes(30 * n, extent=50), torch.rand(30 * n).round(decimals=1)]


def labelled(n):
    return [*detections(n), torch.randint(-1, n, (30 * n,))]


def logits(n):
    return [torch.randn(n, n + 3), torch.randint(n + 3, (n,))]


def points(n):
    return [*maps(n), 1.2 * torch.rand(n, n * n + 1, 2) - 0.1]


def tokens(n):
    shapes = torch.tensor([[n + 3, n + 5], [n, 2]])
    keys = int(shapes.prod(1).sum())
    return [torch.randn(n + 9, n, 8), torch.randn(keys, n, 8), torch.rand(n, n + 9, 2, 2), shapes]


class Attention(ops.MultiScaleDeformableAttention):
    def forward(self, query, value, reference_points, shapes):
        return super().forward(query, value=value, reference_points=reference_points, spatial_shapes=shapes)


def points_in_image(features, rois, relative):
    return ops.rel_roi_point_to_rel_img_point(rois, relative, features, 0.5)


def two_levels(n):
    return [*maps(n), *maps(n, scale=2)]


def rows(n, length):
    return 1 + 20 * torch.rand(3 * n, length)


def rotated_regions(n):
    return [*maps(n), torch.cat([torch.randint(n, (3 * n, 1)), rows(n, 5)], 1)]


def rotated_overlaps(first, second):
    """On (N, 7) 3D boxes."""
    flat = first[:, :5], second[:, :5]
    return [
        ops.box_iou_rotated(*flat, clockwise=False),
        ops.boxes_iou_bev(*flat),
        ops.boxes_iou3d(first, second),
        ops.diff_iou_rotated_2d(flat[0], flat[0] + 1),
        ops.diff_iou_rotated_3d(first, first + 1),
    ]


def rotated_selections(boxes, corners):
    scores = boxes[:, 6]
    return [
        *ops.nms_rotated(boxes[:, :5], scores, 0.2),
        *ops.nms_quadri(corners, scores, 0.2),
        ops.nms3d(boxes, scores, 0.2),
        ops.nms3d_normal(boxes, scores, 0.2),
        ops.nms_bev(boxes[:, :5], scores, 0.2, 12, 4),
    ]


def polygon_geometry(sets, corners):
    return [
        ops.box_iou_quadri(corners, corners + 1),
        ops.convex_iou(sets, corners),
        *ops.convex_giou(sets, corners),
        ops.min_area_polygons(sets),
        ops.points_in_polygons(sets[:, :2], corners),
    ]


def filters(n):
    return [torch.randn(n, n + 2, 2, 3, 3), (torch.rand(18, 4).argsort(0) + 1).view(2, 3, 3, 4)]


TRANSLATED = {
    "nms": calling(ops.nms, 0.3, 1, 0.1, 40, on=detections),
    "batched_nms": calling(ops.batched_nms, dict(iou_threshold=0.3), on=labelled),
    "RoIAlign": layer(ops.RoIAlign, (3, 2), 0.5, on=regions),
    "RoIAlign-max": layer(ops.RoIAlign, (3, 2), 0.5, pool_mode="max", aligned=False, on=regions),
    "DeformConv2dPack": layer(ops.DeformConv2dPack, 8, 4, (3, 2), 1, 2, (1, 2), on=maps),
    "ModulatedDeformConv2dPack": layer(ops.ModulatedDeformConv2dPack, 8, 6, 3, 2, 1, 1, 2, 4, on=maps),
    "MultiScaleDeformableAttention": layer(Attention, 8, 2, 2, 3, on=tokens),
    "CARAFEPack": layer(ops.CARAFEPack, 8, 2, 3, 2, compressed_channels=4, on=maps),
    "CornerPool": layer(ops.CornerPool, "left", on=maps),
    "point_sample": calling(ops.point_sample, on=points),
}
BUILT_ON_OTHERS = {
    "SimpleRoIAlign": layer(ops.SimpleRoIAlign, (3, 2), 0.5, aligned=False, on=regions),
    "rel_roi_point_to_rel_img_point": calling(
        points_in_image, on=lambda n: [*regions(n), torch.rand(3 * n, n + 2, 2)]
    ),
    "CrissCrossAttention": layer(ops.CrissCrossAttention, 8, on=maps),
    "MaskedConv2d": layer(
        ops.MaskedConv2d, 8, 4, 3, padding=1, on=lambda n: [*maps(n), torch.rand(n, n + 4, n + 6) > 0.9]
    ),
    "SAConv2d": layer(ops.SAConv2d, 8, 4, 3, padding=1, on=maps),
    "SyncBatchNorm": layer(ops.SyncBatchNorm, 8, on=maps),
    "GlobalPoolingCell": layer(merge_cells.GlobalPoolingCell, 8, 8, on=two_levels),
    "active_rotated_filter": calling(ops.active_rotated_filter, on=filters),
    "batched_nms-sorting": calling(lambda *inputs: ops.batched_nms(*inputs, inputs[1], None), on=detections),
}
UNTRANSLATED = {
    "soft_nms": calling(ops.soft_nms, on=detections),
    "batched_nms-soft": calling(ops.batched_nms, dict(type="soft_nms", max_num=40), on=labelled),
    "bbox_overlaps": calling(ops.bbox_overlaps, on=lambda n: [random_boxes(n), random_boxes(n + 2)]),
    "RoIPool": layer(ops.RoIPool, (3, 2), 0.5, on=regions),
    "ModulatedDeformRoIPoolPack": layer(ops.ModulatedDeformRoIPoolPack, 2, 8, 4, 0.5, on=regions),
    "BorderAlign": layer(ops.BorderAlign, 3, on=lambda n: [*maps(n), 9 * torch.rand(n, n + 2, 4)]),
    "PSAMask": layer(ops.PSAMask, "collect", on=lambda n: maps(n, (2 * n + 7) * (2 * n + 11))),
    "SigmoidFocalLoss": layer(ops.SigmoidFocalLoss, 2, 0.25, on=logits),
    "SoftmaxFocalLoss": layer(ops.SoftmaxFocalLoss, 2, 0.25, on=logits),
    "rotated overlaps": calling(rotated_overlaps, on=lambda n: [rows(n, 7), rows(n + 1, 7)]),
    "rotated selections": calling(rotated_selections, on=lambda n: [rows(n, 7), rows(n, 8)]),
    "polygon geometry": calling(polygon_geometry, on=lambda n: [rows(n, 18), rows(n, 8)]),
    "RoIAlignRotated": layer(ops.RoIAlignRotated, (3, 2), 0.5, on=rotated_regions),
    "RiRoIAlignRotated": layer(ops.RiRoIAlignRotated, (3, 2), 0.5, 2, 4, on=rotated_regions),
    "rotated_feature_align": calling(
        ops.rotated_feature_align, 0.5, 5, on=lambda n: [*maps(n), 20 * torch.rand(n, n + 4, n + 6, 5)]
    ),
    "chamfer_distance": calling(ops.chamfer_distance, on=lambda n: [torch.rand(n, n + k, 2) for k in (2, 4)]),
}


def each_case(cases):
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def assert_agree(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        assert a.dtype == b.dtype
        if a.is_floating_point():
            assert_close(a, b)
        else:
            assert a.tolist() == b.tolist()


def onnx_runner(path):
    """Checks that the file holds only standard operators, and returns a function that runs it."""
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path, load_external_data=False).graph.node} == {""}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)

    def run(*inputs):
        feed = {each.name: tensor.numpy() for each, tensor in zip(session.get_inputs(), inputs, strict=True)}
        return [torch.from_numpy(array) for array in session.run(None, feed)]

    return run
