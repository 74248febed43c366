"""Ops for detection, segmentation and pose, with kernels for the CPU and CUDA."""

from typing import TYPE_CHECKING

from mmfoundation.ops import _moved, _not_provided
from mmfoundation.ops.boxes.bbox import bbox_overlaps
from mmfoundation.ops.boxes.nms import batched_nms, nms, nms_match, soft_nms
from mmfoundation.ops.deformable.deform_conv import DeformConv2d, DeformConv2dPack, deform_conv2d
from mmfoundation.ops.deformable.modulated_deform_conv import (
    ModulatedDeformConv2d,
    ModulatedDeformConv2dPack,
    modulated_deform_conv2d,
)
from mmfoundation.ops.deformable.multi_scale_deform_attn import (
    MultiScaleDeformableAttention,
    MultiScaleDeformableAttnFunction,
    multi_scale_deformable_attention,
)
from mmfoundation.ops.deformable.saconv import SAConv2d
from mmfoundation.ops.info import get_compiler_version, get_compiling_cuda_version
from mmfoundation.ops.layers.carafe import CARAFE, CARAFENaive, CARAFEPack, carafe, carafe_naive
from mmfoundation.ops.layers.cc_attention import CrissCrossAttention
from mmfoundation.ops.layers.corner_pool import CornerPool
from mmfoundation.ops.layers.masked_conv import MaskedConv2d, masked_conv2d
from mmfoundation.ops.layers.psa_mask import PSAMask
from mmfoundation.ops.layers.sync_bn import SyncBatchNorm
from mmfoundation.ops.losses.chamfer_distance import chamfer_distance
from mmfoundation.ops.losses.focal_loss import (
    SigmoidFocalLoss,
    SoftmaxFocalLoss,
    sigmoid_focal_loss,
    softmax_focal_loss,
)
from mmfoundation.ops.rois.border_align import BorderAlign, border_align
from mmfoundation.ops.rois.deform_roi_pool import (
    DeformRoIPool,
    DeformRoIPoolPack,
    ModulatedDeformRoIPoolPack,
    deform_roi_pool,
)
from mmfoundation.ops.rois.point_sample import SimpleRoIAlign, point_sample, rel_roi_point_to_rel_img_point
from mmfoundation.ops.rois.roi_align import RoIAlign, roi_align
from mmfoundation.ops.rois.roi_pool import RoIPool, roi_pool
from mmfoundation.ops.rotated.active_rotated_filter import active_rotated_filter
from mmfoundation.ops.rotated.box_iou_quadri import box_iou_quadri
from mmfoundation.ops.rotated.box_iou_rotated import box_iou_rotated
from mmfoundation.ops.rotated.convex_iou import convex_giou, convex_iou
from mmfoundation.ops.rotated.diff_iou_rotated import diff_iou_rotated_2d, diff_iou_rotated_3d
from mmfoundation.ops.rotated.iou3d import (
    boxes_iou3d,
    boxes_iou_bev,
    boxes_overlap_bev,
    nms3d,
    nms3d_normal,
    nms_bev,
    nms_normal_bev,
)
from mmfoundation.ops.rotated.min_area_polygons import min_area_polygons
from mmfoundation.ops.rotated.nms_rotated import nms_quadri, nms_rotated
from mmfoundation.ops.rotated.points_in_polygons import points_in_polygons
from mmfoundation.ops.rotated.riroi_align_rotated import RiRoIAlignRotated, riroi_align_rotated
from mmfoundation.ops.rotated.roi_align_rotated import RoIAlignRotated, roi_align_rotated
from mmfoundation.ops.rotated.rotated_feature_align import rotated_feature_align

__all__ = [
    "CARAFE",
    "BorderAlign",
    "CARAFENaive",
    "CARAFEPack",
    "CornerPool",
    "CrissCrossAttention",
    "DeformConv2d",
    "DeformConv2dPack",
    "DeformRoIPool",
    "DeformRoIPoolPack",
    "MaskedConv2d",
    "ModulatedDeformConv2d",
    "ModulatedDeformConv2dPack",
    "ModulatedDeformRoIPoolPack",
    "MultiScaleDeformableAttention",
    "MultiScaleDeformableAttnFunction",
    "PSAMask",
    "RiRoIAlignRotated",
    "RoIAlign",
    "RoIAlignRotated",
    "RoIPool",
    "SAConv2d",
    "SigmoidFocalLoss",
    "SimpleRoIAlign",
    "SoftmaxFocalLoss",
    "SyncBatchNorm",
    "active_rotated_filter",
    "batched_nms",
    "bbox_overlaps",
    "border_align",
    "box_iou_quadri",
    "box_iou_rotated",
    "boxes_iou3d",
    "boxes_iou_bev",
    "boxes_overlap_bev",
    "carafe",
    "carafe_naive",
    "chamfer_distance",
    "convex_giou",
    "convex_iou",
    "deform_conv2d",
    "deform_roi_pool",
    "diff_iou_rotated_2d",
    "diff_iou_rotated_3d",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "masked_conv2d",
    "min_area_polygons",
    "modulated_deform_conv2d",
    "multi_scale_deformable_attention",
    "nms",
    "nms3d",
    "nms3d_normal",
    "nms_bev",
    "nms_match",
    "nms_normal_bev",
    "nms_quadri",
    "nms_rotated",
    "point_sample",
    "points_in_polygons",
    "rel_roi_point_to_rel_img_point",
    "riroi_align_rotated",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "rotated_feature_align",
    "sigmoid_focal_loss",
    "soft_nms",
    "softmax_focal_loss",
]

_moved.offer_flat_paths()
_not_provided.explain_imports()
if not TYPE_CHECKING:  # a type checker would take every name to exist
    __getattr__ = _not_provided.refuse_attribute
