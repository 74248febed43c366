"""Ops for detection, segmentation and pose, with kernels for the CPU and CUDA."""

from mmfoundation.ops import _moved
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
from mmfoundation.ops.generative.bias_act import bias_act
from mmfoundation.ops.generative.conv2d_gradfix import conv2d, conv_transpose2d
from mmfoundation.ops.generative.filtered_lrelu import filtered_lrelu
from mmfoundation.ops.generative.fused_bias_leakyrelu import FusedBiasLeakyReLU, fused_bias_leakyrelu
from mmfoundation.ops.generative.upfirdn2d import downsample2d, filter2d, upfirdn2d, upsample2d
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
from mmfoundation.ops.motion.correlation import Correlation
from mmfoundation.ops.motion.tin_shift import TINShift, tin_shift
from mmfoundation.ops.points.assign_score_withk import assign_score_withk
from mmfoundation.ops.points.ball_query import ball_query
from mmfoundation.ops.points.furthest_point_sample import (
    furthest_point_sample,
    furthest_point_sample_with_dist,
)
from mmfoundation.ops.points.gather_points import gather_points
from mmfoundation.ops.points.group_points import GroupAll, QueryAndGroup, grouping_operation
from mmfoundation.ops.points.knn import knn
from mmfoundation.ops.points.points_in_boxes import (
    points_in_boxes_all,
    points_in_boxes_cpu,
    points_in_boxes_part,
)
from mmfoundation.ops.points.points_sampler import PointsSampler
from mmfoundation.ops.points.roiaware_pool3d import RoIAwarePool3d
from mmfoundation.ops.points.roipoint_pool3d import RoIPointPool3d
from mmfoundation.ops.points.three_interpolate import three_interpolate
from mmfoundation.ops.points.three_nn import three_nn
from mmfoundation.ops.rois.border_align import BorderAlign, border_align
from mmfoundation.ops.rois.deform_roi_pool import (
    DeformRoIPool,
    DeformRoIPoolPack,
    ModulatedDeformRoIPoolPack,
    deform_roi_pool,
)
from mmfoundation.ops.rois.point_sample import SimpleRoIAlign, point_sample, rel_roi_point_to_rel_img_point
from mmfoundation.ops.rois.prroi_pool import PrRoIPool, prroi_pool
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
from mmfoundation.ops.sparse.sparse_conv import (
    SparseConv2d,
    SparseConv3d,
    SparseConvTranspose2d,
    SparseConvTranspose3d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SubMConv2d,
    SubMConv3d,
)
from mmfoundation.ops.sparse.sparse_modules import SparseModule, SparseSequential
from mmfoundation.ops.sparse.sparse_pool import SparseMaxPool2d, SparseMaxPool3d
from mmfoundation.ops.sparse.sparse_structure import SparseConvTensor, scatter_nd
from mmfoundation.ops.text.bezier_align import BezierAlign, bezier_align
from mmfoundation.ops.text.contour_expand import contour_expand
from mmfoundation.ops.text.pixel_group import pixel_group
from mmfoundation.ops.voxels.scatter_points import DynamicScatter, dynamic_scatter
from mmfoundation.ops.voxels.voxelize import Voxelization, voxelization

__all__ = [
    "CARAFE",
    "BezierAlign",
    "BorderAlign",
    "CARAFENaive",
    "CARAFEPack",
    "CornerPool",
    "Correlation",
    "CrissCrossAttention",
    "DeformConv2d",
    "DeformConv2dPack",
    "DeformRoIPool",
    "DeformRoIPoolPack",
    "DynamicScatter",
    "FusedBiasLeakyReLU",
    "GroupAll",
    "MaskedConv2d",
    "ModulatedDeformConv2d",
    "ModulatedDeformConv2dPack",
    "ModulatedDeformRoIPoolPack",
    "MultiScaleDeformableAttention",
    "MultiScaleDeformableAttnFunction",
    "PSAMask",
    "PointsSampler",
    "PrRoIPool",
    "QueryAndGroup",
    "RiRoIAlignRotated",
    "RoIAlign",
    "RoIAlignRotated",
    "RoIAwarePool3d",
    "RoIPointPool3d",
    "RoIPool",
    "SAConv2d",
    "SigmoidFocalLoss",
    "SimpleRoIAlign",
    "SoftmaxFocalLoss",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConvTensor",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseModule",
    "SparseSequential",
    "SubMConv2d",
    "SubMConv3d",
    "SyncBatchNorm",
    "TINShift",
    "Voxelization",
    "active_rotated_filter",
    "assign_score_withk",
    "ball_query",
    "batched_nms",
    "bbox_overlaps",
    "bezier_align",
    "bias_act",
    "border_align",
    "box_iou_quadri",
    "box_iou_rotated",
    "boxes_iou3d",
    "boxes_iou_bev",
    "boxes_overlap_bev",
    "carafe",
    "carafe_naive",
    "chamfer_distance",
    "contour_expand",
    "conv2d",
    "conv_transpose2d",
    "convex_giou",
    "convex_iou",
    "deform_conv2d",
    "deform_roi_pool",
    "diff_iou_rotated_2d",
    "diff_iou_rotated_3d",
    "downsample2d",
    "dynamic_scatter",
    "filter2d",
    "filtered_lrelu",
    "furthest_point_sample",
    "furthest_point_sample_with_dist",
    "fused_bias_leakyrelu",
    "gather_points",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "grouping_operation",
    "knn",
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
    "pixel_group",
    "point_sample",
    "points_in_boxes_all",
    "points_in_boxes_cpu",
    "points_in_boxes_part",
    "points_in_polygons",
    "prroi_pool",
    "rel_roi_point_to_rel_img_point",
    "riroi_align_rotated",
    "roi_align",
    "roi_align_rotated",
    "roi_pool",
    "rotated_feature_align",
    "scatter_nd",
    "sigmoid_focal_loss",
    "soft_nms",
    "softmax_focal_loss",
    "three_interpolate",
    "three_nn",
    "tin_shift",
    "upfirdn2d",
    "upsample2d",
    "voxelization",
]

_moved.offer_flat_paths()
