"""The paths that the ops' modules have straight under `mmfoundation.ops`, as in mmcv. Pickles name them."""

import sys
from importlib import import_module

__all__ = ["FLAT_PATHS", "offer_flat_paths"]

#: By family, the modules that also answer to `mmfoundation.ops.<module>`.
FLAT_PATHS = {
    "boxes": "bbox nms",
    "rois": "roi_align roi_pool deform_roi_pool prroi_pool border_align point_sample",
    "motion": "correlation tin_shift",
    "text": "bezier_align contour_expand pixel_group",
    "deformable": "deform_conv modulated_deform_conv saconv multi_scale_deform_attn",
    "rotated": (
        "active_rotated_filter box_iou_quadri box_iou_rotated convex_iou diff_iou_rotated iou3d nms_rotated "
        "min_area_polygons points_in_polygons riroi_align_rotated roi_align_rotated rotated_feature_align"
    ),
    "generative": "bias_act conv2d_gradfix filtered_lrelu fused_bias_leakyrelu upfirdn2d",
    "losses": "focal_loss chamfer_distance",
    "layers": "carafe cc_attention corner_pool masked_conv merge_cells psa_mask sync_bn",
    "points": (
        "assign_score_withk ball_query furthest_point_sample gather_points group_points knn points_in_boxes "
        "points_sampler roiaware_pool3d roipoint_pool3d three_interpolate three_nn"
    ),
    "voxels": "scatter_points voxelize",
    "sparse": "sparse_conv sparse_modules sparse_pool sparse_structure",
}


def offer_flat_paths() -> None:
    package = sys.modules[__package__]
    for family, names in FLAT_PATHS.items():
        for name in names.split():
            module = sys.modules[f"{__package__}.{name}"] = import_module(f"{__package__}.{family}.{name}")
            vars(package).setdefault(name, module)  # `ops.nms` stays the function.
