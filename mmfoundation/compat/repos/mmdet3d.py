"""3D detection and segmentation."""

from typing import Any

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._nuscenes import PICKLABLE_SETTINGS
from mmfoundation.compat.repos._record import Own, Repo
from mmfoundation.compat.stand_ins.mmdet3d_ops import RELEASES as _WITH_EXTENSIONS

__all__ = ["RECORDS", "offsets_as_trained"]

_UNBUILT = "its extensions no longer build, so our ops take their place"


def offsets_as_trained(grouper: Any, features: Any) -> Any:
    """From (B, N, C) features to their neighbours, as (B, C, N, K), with the neighbours that mmcv picks.

    Its kernel takes any rows to be three wide, so it searches the first B * N * 3 numbers in memory.
    """
    from mmfoundation.ops import grouping_operation, knn

    if grouper.max_radius is not None:
        return grouper(features, features)
    batch, count, _ = features.shape
    misread = features.flatten()[: batch * count * 3].view(batch, count, 3)
    neighbours, columns = knn(grouper.sample_num, misread).transpose(1, 2), features.transpose(1, 2)
    return grouping_operation(columns, neighbours) - columns[..., None]


def _our_op(file: str, op: str, function: str) -> Own:
    repair = rewrite(_UNBUILT, f"{op} = {function}.apply", f"from mmfoundation.ops import {op}")
    return Own(f"ops/{file}.py", repair, versions=_WITH_EXTENSIONS)


def _our_sparse(module: str, names: str) -> Own:
    repair = rewrite(_UNBUILT, f"from .{module} import {names}", f"from mmfoundation.ops import {names}")
    return Own("ops/spconv/__init__.py", repair, versions=_WITH_EXTENSIONS)


_OPS = (
    _our_op("ball_query/ball_query", "ball_query", "BallQuery"),
    _our_op("furthest_point_sample/*", "furthest_point_sample", "FurthestPointSampling"),
    _our_op("furthest_point_sample/*", "furthest_point_sample_with_dist", "FurthestPointSamplingWithDist"),
    _our_op("gather_points/gather_points", "gather_points", "GatherPoints"),
    _our_op("group_points/group_points", "grouping_operation", "GroupingOperation"),
    _our_op("interpolate/three_interpolate", "three_interpolate", "ThreeInterpolate"),
    _our_op("interpolate/three_nn", "three_nn", "ThreeNN"),
    _our_op("knn/knn", "knn", "KNN"),
    _our_op("paconv/assign_score", "assign_score_withk", "AssignScoreWithK"),
    _our_sparse(
        "conv",
        "SparseConv2d, SparseConv3d, SparseConvTranspose2d, SparseConvTranspose3d, SparseInverseConv2d,"
        " SparseInverseConv3d, SubMConv2d, SubMConv3d",
    ),
    _our_sparse("modules", "SparseModule, SparseSequential"),
    _our_sparse("pool", "SparseMaxPool2d, SparseMaxPool3d"),
    _our_sparse("structure", "SparseConvTensor, scatter_nd"),
    Own(
        "ops/roiaware_pool3d/roiaware_pool3d.py",
        rewrite(
            _UNBUILT,
            "RoIAwarePool3dFunction.apply",
            "{{mmfoundation.compat.stand_ins.mmdet3d_ops.point_boxes:roiaware_pool3d}}",
        ),
        versions=_WITH_EXTENSIONS,
    ),
)
_FIRST_GENERATION = (
    Own("datasets/nuscenes_*.py", PICKLABLE_SETTINGS, matches=2),
    Own(
        "ops/norm.py",
        rewrite(
            "its synchronised batch norms fail without a launcher",
            "dist.get_world_size() == 1",
            "{{mmfoundation.parallel:get_dist_info}}()[1] == 1",
        ),
        matches=2,
        versions="<1.0.0rc6",
    ),
    Own(
        "core/bbox/structures/base_box3d.py",
        rewrite(
            "its true boxes stay on the CPU, where torch no longer takes indices from a GPU",
            "b = self.tensor[item]",
            "b = {{mmfoundation.compat.runtime.tensors:any_index}}(self.tensor)[item]",
        ),
    ),
    Own(
        "models/backbones/multi_backbone.py",
        rewrite("it renames a dict's keys while it goes through them", "cur_ret.keys()", "list(cur_ret)"),
    ),
    Own(
        "models/dense_heads/free_anchor3d_head.py",
        rewrite(
            "FreeAnchor overwrites the rows of a tensor that it loops over, which torch no longer allows",
            "zip($anchors, $labels, $boxes, $scores, bbox_preds, $directions)",
            "zip($anchors, $labels, $boxes, $scores, (row.clone() for row in bbox_preds), $directions)",
        ),
    ),
)
_EVERY_RELEASE = (
    Own(
        "*/dgcnn_gf_module.py",
        rewrite(
            "DGCNN's weights were trained with a knn that misreads rows of more than three numbers",
            "self.groupers[i](new_points, new_points)",
            f"{{{{{__name__}:offsets_as_trained}}}}(self.groupers[i], new_points)",
        ),
        versions=">=1.0.0rc0",
    ),
    Own(
        "models/roi_heads/bbox_heads/h3d_bbox_head.py",
        rewrite(
            "H3DNet overwrites a ReLU's output, which torch now needs for the gradient",
            "bbox_predictions += original_feature",
            "bbox_predictions = bbox_predictions + original_feature",
        ),
    ),
    Own(
        "*/kitti_utils/eval.py",
        rewrite(
            "its KITTI evaluation needs numba's CUDA",
            "from .rotate_iou import rotate_iou_gpu_eval",
            "from mmfoundation.compat.runtime.evaluation3d import rotate_iou_gpu_eval",
        ),
        matches=2,
    ),
    Own(
        "*/indoor_eval.py",
        rewrite(
            "numpy no longer takes an array of one element for a number",
            "map(float, list(ap[i].values()))",
            "(float(each[0]) for each in ap[i].values())",
        ),
    ),
    Own(
        "*visualiz*.py",
        rewrite(
            "trimesh has dropped trimesh.io",
            "trimesh.io.export.export_mesh($mesh, $file, file_type='obj')",
            "$mesh.export($file, file_type='obj')",
        ),
    ),
)

RECORDS = [
    Repo(
        "mmdet3d",
        "<1.1",
        1,
        needs=("trimesh",),  # It pins one from 2018.
        repairs=(*_OPS, *_FIRST_GENERATION, *_EVERY_RELEASE),
    ),
    # open3d is only for its window, and takes 900 MB.
    Repo("mmdet3d", ">=1.1.0a0,<2", 2, unneeded=("open3d",), repairs=_EVERY_RELEASE),
]
