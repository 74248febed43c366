"""Semantic segmentation."""

from mmfoundation.compat.repairs.repair import rewrite
from mmfoundation.compat.repos._devices import DEFAULT_DEVICE, cpu_processes
from mmfoundation.compat.repos._record import Own, Repo

__all__ = ["RECORDS"]

_IGNORED_PIXELS = Own(
    "models/losses/cross_entropy_loss.py",
    rewrite(
        "with class weights, it fails on a pixel that is to be ignored",
        "class_weight[cls]",
        "class_weight[cls * (cls != ignore_index)] * (cls != ignore_index)",
    ),
    versions=">=1.2",
)

_CANVAS_LAYOUT = Own(
    "visualization/local_visualizer.py",
    rewrite(
        "OpenCV cannot write labels on an image that came from a tensor",
        "np.zeros_like(image, dtype=np.uint8)",
        "np.zeros(image.shape, dtype=np.uint8)",
    ),
    versions=">=1.2",
)

RECORDS = [
    Repo(
        "mmsegmentation",
        "<1",
        1,
        repairs=(
            Own("utils/util_distribution.py", cpu_processes("build_ddp"), versions=">=0.25"),
            Own("apis/train.py", DEFAULT_DEVICE, versions=">=0.25"),
        ),
    ),
    # What it needs is for its tokenizer.
    Repo(
        "mmsegmentation",
        ">=1.0.0a0,<2",
        2,
        needs=("ftfy", "regex"),
        repairs=(_IGNORED_PIXELS, _CANVAS_LAYOUT),
    ),
]
