"""The eleven extensions that mmdet3d compiled before its version 1. They no longer build.

Those for voxels and boxes run on our ops. The others need only be imported, since mmcv later adopted the
Python functions over them unchanged, and mmdet3d's record puts ours in the place of those.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmfoundation.compat.repos import Release

__all__ = ["EXTENSIONS", "RELEASES", "stood_in_for"]

#: Version 1 measures boxes differently.
RELEASES = "<1.0.0a0"

#: By the name that mmdet3d imports, the module of this package that answers.
EXTENSIONS = {
    "mmdet3d.ops.ball_query.ball_query_ext": "superseded",
    "mmdet3d.ops.furthest_point_sample.furthest_point_sample_ext": "superseded",
    "mmdet3d.ops.gather_points.gather_points_ext": "superseded",
    "mmdet3d.ops.group_points.group_points_ext": "superseded",
    "mmdet3d.ops.interpolate.interpolate_ext": "superseded",
    "mmdet3d.ops.iou3d.iou3d_cuda": "iou3d",
    "mmdet3d.ops.knn.knn_ext": "superseded",
    "mmdet3d.ops.paconv.assign_score_withk_ext": "superseded",
    "mmdet3d.ops.roiaware_pool3d.roiaware_pool3d_ext": "point_boxes",
    "mmdet3d.ops.spconv.sparse_conv_ext": "superseded",
    "mmdet3d.ops.voxel.voxel_layer": "voxel_layer",
}


def stood_in_for(release: "Release") -> set[str]:
    """The extensions that a repo need not build, by the last part of their names."""
    is_old = release.folder.name == "mmdet3d" and release.is_among(RELEASES)
    return {name.rpartition(".")[2] for name in EXTENSIONS if is_old}
