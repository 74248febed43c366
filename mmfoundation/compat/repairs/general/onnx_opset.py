"""The scripts that export to ONNX insist on opset 11, the only one that mmcv had rules for."""

from mmfoundation.compat.repairs.repair import rewrite

__all__ = ["REPAIRS"]

REPAIRS = [
    rewrite(
        "it refuses the later ONNX opsets, which deformable convolutions need",
        "assert $options.opset_version == 11, $why",
        "assert $options.opset_version >= 11, $why",
    )
]
