"""mmcv's autograd functions. `mmfoundation.ops` has the four that mmcv exports by name."""

from collections.abc import Sequence

from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._function import OpFunction
from mmfoundation.ops.motion.correlation import correlate
from mmfoundation.ops.points.roiaware_pool3d import roiaware_pool3d
from mmfoundation.ops.points.roipoint_pool3d import roipoint_pool3d

__all__ = [
    "KNN",
    "ActiveRotatedFilterFunction",
    "AssignScoreWithK",
    "BallQuery",
    "BezierAlignFunction",
    "BorderAlignFunction",
    "BottomPoolFunction",
    "CARAFEFunction",
    "CARAFENaiveFunction",
    "ChamferDistanceFunction",
    "CorrelationFunction",
    "DeformRoIPoolFunction",
    "FurthestPointSampling",
    "FurthestPointSamplingWithDist",
    "GatherPoints",
    "GroupingOperation",
    "LeftPoolFunction",
    "NMSop",
    "PSAMaskFunction",
    "PrRoIPoolFunction",
    "RiRoIAlignRotatedFunction",
    "RightPoolFunction",
    "RoIAlignFunction",
    "RoIAlignRotatedFunction",
    "RoIAwarePool3dFunction",
    "RoIPointPool3dFunction",
    "RoIPoolFunction",
    "RotatedFeatureAlignFunction",
    "SigmoidFocalLossFunction",
    "SoftNMSop",
    "SoftmaxFocalLossFunction",
    "TINShiftFunction",
    "ThreeInterpolate",
    "ThreeNN",
    "TopPoolFunction",
    "psa_mask",
]


def _function(name: str, op: object) -> type:
    return type(name, (OpFunction,), {"op": staticmethod(op), "__module__": __name__})  # type: ignore[arg-type]


def _numbered(name: str, number: int, choices: Sequence[str]) -> str:
    if number not in range(len(choices)):
        raise ValueError(f"{name} must be a key of {dict(enumerate(choices))}, but got {number!r}")
    return choices[number]


def _kept_indices(
    bboxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    offset: int,
    score_threshold: float = 0,
    max_num: int = -1,
) -> Tensor:
    return ops.nms(bboxes, scores, iou_threshold, offset, score_threshold, max_num)[1]


def _soft_nms(
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: int,
    offset: int,
) -> tuple[Tensor, Tensor]:
    decay = _numbered("method", method, ("naive", "linear", "gaussian"))
    return ops.soft_nms(boxes, scores, iou_threshold, sigma, min_score, decay, offset)


def _correlate(
    input1: Tensor,
    input2: Tensor,
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride: int = 1,
    padding: int = 1,  # The layer's default is 0.
    dilation: int = 1,
    dilation_patch: int = 1,
) -> Tensor:
    return correlate(input1, input2, kernel_size, max_displacement, stride, padding, dilation, dilation_patch)


def psa_mask(input: Tensor, psa_type: int, mask_size: int | Sequence[int]) -> Tensor:
    """`PSAMask` as a function. `psa_type` is 0 to collect and 1 to distribute."""
    return ops.PSAMask(_numbered("psa_type", psa_type, ("collect", "distribute")), mask_size)(input)


ActiveRotatedFilterFunction = _function("ActiveRotatedFilterFunction", ops.active_rotated_filter)
BezierAlignFunction = _function("BezierAlignFunction", ops.bezier_align)
BorderAlignFunction = _function("BorderAlignFunction", ops.border_align)
BottomPoolFunction = _function("BottomPoolFunction", ops.CornerPool("bottom").forward)
CARAFEFunction = _function("CARAFEFunction", ops.carafe)
CARAFENaiveFunction = _function("CARAFENaiveFunction", ops.carafe_naive)
ChamferDistanceFunction = _function("ChamferDistanceFunction", ops.chamfer_distance)
CorrelationFunction = _function("CorrelationFunction", _correlate)
DeformRoIPoolFunction = _function("DeformRoIPoolFunction", ops.deform_roi_pool)
LeftPoolFunction = _function("LeftPoolFunction", ops.CornerPool("left").forward)
NMSop = _function("NMSop", _kept_indices)
PSAMaskFunction = _function("PSAMaskFunction", psa_mask)
PrRoIPoolFunction = _function("PrRoIPoolFunction", ops.prroi_pool)
RiRoIAlignRotatedFunction = _function("RiRoIAlignRotatedFunction", ops.riroi_align_rotated)
RightPoolFunction = _function("RightPoolFunction", ops.CornerPool("right").forward)
RoIAlignFunction = _function("RoIAlignFunction", ops.roi_align)
RoIAlignRotatedFunction = _function("RoIAlignRotatedFunction", ops.roi_align_rotated)
RoIPoolFunction = _function("RoIPoolFunction", ops.roi_pool)
RotatedFeatureAlignFunction = _function("RotatedFeatureAlignFunction", ops.rotated_feature_align)
SigmoidFocalLossFunction = _function("SigmoidFocalLossFunction", ops.sigmoid_focal_loss)
SoftNMSop = _function("SoftNMSop", _soft_nms)
SoftmaxFocalLossFunction = _function("SoftmaxFocalLossFunction", ops.softmax_focal_loss)
TINShiftFunction = _function("TINShiftFunction", ops.tin_shift)
TopPoolFunction = _function("TopPoolFunction", ops.CornerPool("top").forward)

AssignScoreWithK = _function("AssignScoreWithK", ops.assign_score_withk)
BallQuery = _function("BallQuery", ops.ball_query)
FurthestPointSampling = _function("FurthestPointSampling", ops.furthest_point_sample)
FurthestPointSamplingWithDist = _function(
    "FurthestPointSamplingWithDist", ops.furthest_point_sample_with_dist
)
GatherPoints = _function("GatherPoints", ops.gather_points)
GroupingOperation = _function("GroupingOperation", ops.grouping_operation)
KNN = _function("KNN", ops.knn)
RoIAwarePool3dFunction = _function("RoIAwarePool3dFunction", roiaware_pool3d)
RoIPointPool3dFunction = _function("RoIPointPool3dFunction", roipoint_pool3d)
ThreeInterpolate = _function("ThreeInterpolate", ops.three_interpolate)
ThreeNN = _function("ThreeNN", ops.three_nn)
