"""Export of the other toolboxes' models."""

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

_CLASSES = "mmfoundation.compat.inner.autograd"
_DEFORM_CONV = "'mmcv.ops.deform_conv.DeformConv2dFunction'"
# Its own cap on protobuf would hold onnx back for years, and it leaves the choice of a runtime to the user.
_NEEDS = "protobuf", "onnxruntime"


def _class_behind(op: str, name: str) -> Own:
    repair = rewrite(
        "it takes an op for the method of a class", f"'mmcv.ops.{op}.__self__'", f"'{_CLASSES}.{name}'"
    )
    return Own(f"mmcv/ops/{op}.py", repair)


_REPAIRS = (
    _class_behind("roi_align", "RoIAlignFunction"),
    _class_behind("roi_align_rotated", "RoIAlignRotatedFunction"),
    Own(
        "core/rewriters/symbolic_rewriter.py",
        rewrite(
            "our ops' classes take a symbolic, but are not derived from torch's",
            "issubclass(origin_func, Function)",
            "hasattr(origin_func, 'backward')",
        ),
    ),
    Own(
        "mmcv/ops/deform_conv.py",
        rewrite(
            "it exports DeformConv2d as a plugin that it has only for TensorRT",
            f"$rewriter.register_symbolic({_DEFORM_CONV})",
            f"$rewriter.register_symbolic({_DEFORM_CONV}, backend='tensorrt')",
        ),
    ),
    Own(
        "mmcv/ops/roi_align.py",
        rewrite(
            "torch has dropped _cast_Long",
            "from torch.onnx.symbolic_opset9 import _cast_Long",
            "from mmfoundation.compat.runtime.onnx import cast_long as _cast_Long",
        ),
    ),
)

RECORDS = [
    Repo("mmdeploy", "<1", 1, needs=_NEEDS),
    Repo("mmdeploy", ">=1.0.0a0,<2", 2, needs=_NEEDS, repairs=_REPAIRS),
]
