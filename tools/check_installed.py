"""Run every op of the installed wheel on its native CPU kernels, against its reference."""

import platform
import sys
from pathlib import Path

import torch

from mmfoundation import testing
from mmfoundation.ops._native import OWN
from mmfoundation.ops.kit import declared_ops

if not OWN.folder.is_relative_to(Path(sys.prefix)):
    sys.exit(f"The kernels in {OWN.folder} are not those of this environment.")
kernels = OWN.for_device("cpu")
if kernels is None:
    sys.exit("The wheel has no kernels.")
if (OWN.folder / "libcuda.so").exists():
    OWN.load("cuda")  # Without a GPU, this still shows that torch has every symbol that it needs.

ops = declared_ops()
for op in ops.values():
    testing.check_reference(op)
    testing.check_strides(op)
for name in ("roi_align", "nms"):  # One with a gradient, and one whose size depends on the data.
    testing.check_op(ops[name])
print(f"Python {platform.python_version()}, torch {torch.__version__}: {len(ops)} ops pass on {kernels.name}")
