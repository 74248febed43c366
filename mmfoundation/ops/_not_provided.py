"""mmcv's ops that mmfoundation lacks. Asking for one says so, in the error that optional imports expect."""

import sys
from importlib.abc import MetaPathFinder
from typing import NoReturn

__all__ = ["NOT_PROVIDED", "explain_imports", "refuse_attribute"]

#: For each kind of op, mmcv's modules and their public names.
NOT_PROVIDED = {
    "flow and video": {
        "correlation": "Correlation",
        "prroi_pool": "PrRoIPool prroi_pool",
        "tin_shift": "TINShift tin_shift",
    },
    "text": {
        "bezier_align": "BezierAlign bezier_align",
        "contour_expand": "contour_expand",
        "pixel_group": "pixel_group",
    "point-cloud": {
        "assign_score_withk": "assign_score_withk",
        "ball_query": "ball_query",
        "furthest_point_sample": "furthest_point_sample furthest_point_sample_with_dist",
        "gather_points": "gather_points",
        "group_points": "GroupAll QueryAndGroup grouping_operation",
        "knn": "knn",
        "points_in_boxes": "points_in_boxes_all points_in_boxes_cpu points_in_boxes_part",
        "points_sampler": "PointsSampler",
        "roiaware_pool3d": "RoIAwarePool3d",
        "roipoint_pool3d": "RoIPointPool3d",
        "three_interpolate": "three_interpolate",
        "three_nn": "three_nn",
    },
    "voxel": {"scatter_points": "DynamicScatter dynamic_scatter", "voxelize": "Voxelization voxelization"},
    "sparse convolution": {
        "sparse_conv": "SparseConv2d SparseConv3d SparseConvTranspose2d SparseConvTranspose3d "
        "SparseInverseConv2d SparseInverseConv3d SubMConv2d SubMConv3d",
        "sparse_functional": "",
        "sparse_modules": "SparseModule SparseSequential",
        "sparse_ops": "",
        "sparse_pool": "SparseMaxPool2d SparseMaxPool3d",
        "sparse_structure": "SparseConvTensor scatter_nd",
    },
    "GAN": {
        "bias_act": "bias_act",
        "conv2d_gradfix": "conv2d conv_transpose2d",
        "filtered_lrelu": "filtered_lrelu",
        "fused_bias_leakyrelu": "FusedBiasLeakyReLU fused_bias_leakyrelu",
        "upfirdn2d": "filter2d upfirdn2d upsample2d",
    "flow and video": {
        "correlation": "Correlation",
        "prroi_pool": "PrRoIPool prroi_pool",
        "tin_shift": "TINShift tin_shift",
    },
    "text": {
        "bezier_align": "BezierAlign bezier_align",
        "contour_expand": "contour_expand",
        "pixel_group": "pixel_group",
    },
}

_REASONS = {
    name: f"{name} is not provided: mmfoundation has none of mmcv's {kind} ops (see docs/ops.md)"
    for kind, modules in NOT_PROVIDED.items()
    for module, names in modules.items()
    for name in (module, *names.split())
}


def refuse_attribute(name: str) -> NoReturn:
    """The package's `__getattr__`. The error is an AttributeError, so that `hasattr` is false."""
    raise AttributeError(_REASONS.get(name, f"module {__package__!r} has no attribute {name!r}"))


def explain_imports() -> None:
    """Have `from package import name` give the reason too: it drops an AttributeError, and seeks a module."""
    if _Explainer not in map(type, sys.meta_path):
        sys.meta_path.append(_Explainer())


class _Explainer(MetaPathFinder):
    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        package, _, name = fullname.rpartition(".")
        if package == __package__ and name in _REASONS:
            raise ModuleNotFoundError(_REASONS[name])  # with `name=`, an import would drop this as well
