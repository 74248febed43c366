"""Pose estimation."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from mmfoundation.compat.repairs.repair import rewrite, wrap
from mmfoundation.compat.repos._record import Own, Repo
from mmfoundation.compat.repos._shortcuts import swap, wrapped

__all__ = ["RECORDS", "catching_up", "ignoring_label_names", "in_float32"]

_NO_NUMBER = "numpy no longer takes an array of one element for a number"


def in_float32(tensor: Any) -> Any:
    return tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor


def ignoring_label_names(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def __init__(self: Any, *args: Any, extra_mapping_labels: Any = None, **kwargs: Any) -> None:
        init(self, *args, **kwargs)

    return __init__


def catching_up(switch: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """RTMO's hook sets attributes in given epochs. Each epoch now also gets what the earlier ones set."""

    @functools.wraps(switch)
    def before_train_epoch(self: Any, runner: Any) -> None:
        if not vars(self).setdefault("_has_caught_up", False):
            self._has_caught_up = True
            for epoch in sorted(epoch for epoch in self.epoch_attributes if epoch < runner.epoch):
                switch(self, SimpleNamespace(epoch=epoch, model=runner.model, logger=runner.logger))
        switch(self, runner)

    return before_train_epoch


_FIRST = (
    Own(
        "models/*",
        rewrite(
            _NO_NUMBER, "$scores[$i] = np.array($score).reshape(-1)", "$scores[$i] = np.array($score).item()"
        ),
        versions=">=0.12",
    ),
    Own(
        "models/*heads/*",
        rewrite(
            "numpy has no bfloat16",
            "$tensor.detach().cpu().numpy()",
            f"{{{{{__name__}:in_float32}}}}($tensor.detach().cpu()).numpy()",
        ),
        versions=">=0.12",
    ),
)
_SECOND = (
    Own(
        "datasets/transforms/formatting.py",
        wrap(
            "its configs of YOLOX-Pose give the label names, which now come from the codec",
            "PackPoseInputs.__init__",
            ignoring_label_names,
        ),
        versions=">=1.2",
    ),
    Own(
        "visualization/opencv_backend_visualizer.py",
        rewrite(_NO_NUMBER, "int(radius)", "int(np.squeeze(radius))"),
        matches=2,
        versions=">=1.1",
    ),
    Own(
        "engine/hooks/mode_switch_hooks.py",
        wrap(
            "a resumed run misses the switches before it",
            "RTMOModeSwitchHook.before_train_epoch",
            catching_up,
        ),
        versions=">=1.3",
    ),
)

# OpenCV copies a mirrored view itself, but slowly.
_WARP = swap(
    "cv2.warpAffine($img, $matrix, $size, flags=$flags)",
    "cv2.warpAffine(<pixels:dense>($img), $matrix, $size, flags=$flags)",
)
_FIRST_SHORTCUTS = (
    Own("datasets/pipelines/top_down_transform.py", _WARP),
    Own(
        "datasets/pipelines/top_down_transform.py",
        wrapped("TopDownGenerateTarget._msra_generate_target", "heatmaps:drawn_at_once", "97556166"),
    ),
    Own(
        "datasets/pipelines/shared_transform.py",
        swap(  # Normalising and collating are slow while the channels lie side by side.
            "torch.from_numpy($img.astype('float32')).permute(2, 0, 1)",
            "torch.from_numpy($img.transpose(2, 0, 1).astype('float32', order='C'))",
        ),
    ),
    Own(
        "core/evaluation/top_down_eval.py",
        wrapped("keypoints_from_heatmaps", "heatmaps:read_at_once", "82f977b9 e58b69f8"),
    ),
)
_SECOND_SHORTCUTS = (Own("datasets/transforms/topdown_transforms.py", _WARP),)

RECORDS = [
    # Only its demos use a detector or a tracker.
    Repo("mmpose", "<1", 1, unneeded=("mmdet", "mmtrack"), repairs=_FIRST, shortcuts=_FIRST_SHORTCUTS),
    # Later versions of albumentations ignore the arguments that RTMPose's configs give them.
    Repo(
        "mmpose",
        ">=1.0.0a0,<2",
        2,
        needs=("albumentations==1.3.1",),
        repairs=_SECOND,
        shortcuts=_SECOND_SHORTCUTS,
    ),
]
