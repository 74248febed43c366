"""The jobs that tools/model_speed.py times."""

from typing import NamedTuple

__all__ = ["JOBS", "MOST_MEMORY", "Job"]

MOST_MEMORY = 1.15  # Times mmcv's peak.


class Job(NamedTuple):
    """`function` prepares the job. It returns a function that does it once, and gives numbers to compare."""

    generation: int
    function: str
    bar: float  # The least speed-up over mmcv, with the switch on.


JOBS = {
    "Mask R-CNN inference": Job(1, "models:mask_rcnn_inference", 1.5),
    "Mask R-CNN training step": Job(1, "models:mask_rcnn_training", 1.35),
    "YOLOX-s inference": Job(1, "models:yolox_inference", 1.35),
    "RTMDet-tiny inference": Job(2, "models:rtmdet_inference", 1.35),
    "Faster R-CNN with DCNv2 inference": Job(1, "models:deformable_rcnn_inference", 1.5),
    "Mask R-CNN pipeline": Job(1, "data:mask_rcnn_pipeline", 1.25),
    "YOLOX pipeline": Job(1, "data:yolox_pipeline", 1.25),
    "Top-down pose pipeline": Job(1, "data:pose_pipeline", 1.25),
    "COCO evaluation": Job(1, "data:evaluation", 6),
}
