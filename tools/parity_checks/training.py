"""Short seeded runs of the toolboxes' own configs, made narrow, through their own training loops."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import mmcv
import mmcv.cnn
import mmcv.ops
import numpy as np
import torch
import torchvision

from parity_checks import recipes
from parity_checks.outcomes import Call, Cause, distance, plain, seed_all
from parity_checks.people import write_people

__all__ = ["build", "load", "train"]

IS_FIRST_GENERATION = mmcv.__version__.startswith("1.")


class Run(NamedTuple):
    recipe: Callable[[Path], Any]
    rounding: Cause | None = None
    drift: Cause | None = None  # For the steps after the first, if training magnifies the rounding.
    on_torchs_layers: bool = (
        False  # Both libraries then get the same layers, to show that they are the cause.
    )


ROI_ALIGN = Cause("RoIAlign sums in another order, and NMS breaks ties by position", 1e-4)
SWISH = Cause("Swish is torch's fused `silu`", 1e-4)
DRIFT = Cause("training magnifies that rounding; the next run shows that nothing else differs")
DCN = Cause("DCNv2 sums in another order", 1e-4)
if IS_FIRST_GENERATION:
    RUNS = {
        "Mask R-CNN": Run(recipes.mask_rcnn_1, ROI_ALIGN, DRIFT),
        "Mask R-CNN, both on torchvision's RoIAlign and NMS": Run(recipes.mask_rcnn_1, on_torchs_layers=True),
        "YOLOX": Run(recipes.yolox_1, SWISH, DRIFT),
        "YOLOX, both on torch's SiLU": Run(recipes.yolox_1, on_torchs_layers=True),
        "RetinaNet": Run(recipes.retinanet_1),
        "RetinaNet with DCNv2": Run(recipes.deformable_retinanet_1, DCN),
        "Top-down pose": Run(recipes.top_down_1),
    }
else:
    RUNS = {
        "Mask R-CNN": Run(recipes.mask_rcnn_2, ROI_ALIGN, DRIFT),
        "Mask R-CNN, both on torchvision's RoIAlign and NMS": Run(recipes.mask_rcnn_2, on_torchs_layers=True),
        "RTMDet": Run(recipes.rtmdet_2),
        "RTMPose": Run(recipes.rtmpose_2),
    }


def _arrays(value: Any) -> Iterator[np.ndarray]:
    """Every tensor and array in a batch of either generation, in a fixed order."""
    if isinstance(value, torch.Tensor | np.ndarray):
        yield plain(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _arrays(item)
    elif isinstance(value, dict):
        yield from _arrays([value[key] for key in sorted(value)])
    elif hasattr(value, "__dict__"):  # Data samples, boxes and masks.
        yield from _arrays(vars(value))


def _roi_align(self: Any, x: torch.Tensor, rois: torch.Tensor) -> torch.Tensor:
    return torchvision.ops.roi_align(
        x, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
    )


def _batched_nms(boxes: torch.Tensor, scores: torch.Tensor, groups: torch.Tensor, cfg: Any) -> Any:
    keep = torchvision.ops.batched_nms(boxes, scores, groups, cfg["iou_threshold"])
    return torch.cat([boxes[keep], scores[keep, None]], 1), keep


def build(cfg: Any) -> tuple[Any, Callable[[], Any]]:
    """The model, and what trains it."""
    if not IS_FIRST_GENERATION:
        from mmengine.runner import Runner

        runner = Runner.from_cfg(cfg)
        return runner.model, runner.train
    if "keypoint_head" in cfg.model:
        from mmpose.apis import train_model
        from mmpose.datasets import build_dataset
        from mmpose.models import build_posenet as build_model
    else:
        from mmdet.apis import train_detector as train_model
        from mmdet.datasets import build_dataset
        from mmdet.models import build_detector as build_model
    model = build_model(copy.deepcopy(cfg.model))
    model.init_weights()
    return model, lambda: train_model(model, [build_dataset(cfg.data.train)], cfg)


def _train(cfg: Any) -> dict[str, Any]:
    seed_all(0)
    model, run = build(cfg)
    seen: dict[str, Any] = {"initial weights": None, "augmented batches": [], "losses": []}
    step = model.train_step

    def watched_step(batch: Any, *args: Any, **kwargs: Any) -> Any:
        seen["initial weights"] = seen["initial weights"] or _weights(model)
        seen["augmented batches"].append(list(_arrays(batch)))
        outputs = step(batch, *args, **kwargs)
        seen["losses"].append(float(outputs["loss"]))
        return outputs

    model.train_step = watched_step
    run()
    seen["final weights"] = _weights(model)
    has_moved = distance(seen["initial weights"], seen["final weights"]) > 0
    if not has_moved or len(seen["losses"]) < recipes.EPOCHS * 2 or not np.isfinite(seen["losses"]).all():
        raise RuntimeError(f"the run proves nothing, with the losses {seen['losses']}")
    return seen


def _weights(model: torch.nn.Module) -> dict[str, np.ndarray]:
    """Without the counts of batches, whose size would hide a difference in the weights."""
    return plain({key: value for key, value in model.state_dict().items() if value.is_floating_point()})


def _config(folder: Path, library: str, name: str) -> Any:
    cfg = RUNS[name].recipe(folder / "people.json")
    cfg.work_dir = str(folder / library / str(list(RUNS).index(name)))
    return cfg


def train(folder: Path, library: str) -> Iterator[Call]:
    write_people(folder, recipes.IMAGES)
    for name, run in RUNS.items():
        with ExitStack() as patches:
            if run.on_torchs_layers:
                patches.enter_context(mock.patch.object(mmcv.ops.RoIAlign, "forward", _roi_align))
                patches.enter_context(
                    mock.patch.object(mmcv.cnn.Swish, "forward", lambda _, x: torch.nn.functional.silu(x))
                )
                patches.enter_context(
                    mock.patch("mmdet.models.dense_heads.rpn_head.batched_nms", _batched_nms)
                )
            seen = _train(_config(folder, library, name))
        for what in "initial weights", "augmented batches":
            yield Call(f"{name} | {what}", seen[what], None)
        if run.drift:
            yield Call(f"{name} | first loss", seen["losses"][0], run.rounding)
        for what in "losses", "final weights":
            yield Call(f"{name} | {what}", seen[what], run.drift or run.rounding)


def load(folder: Path, library: str) -> Iterator[Call]:
    """Each library loads the checkpoint that each has written. Both must find the same weights in it."""
    if IS_FIRST_GENERATION:
        from mmcv.runner import load_checkpoint
    else:
        from mmengine.runner import load_checkpoint
    for name, run in RUNS.items():
        for writer in () if run.on_torchs_layers else ("mmcv", "ours"):
            model = build(_config(folder, f"loading-{library}", name))[0]
            path = Path(_config(folder, writer, name).work_dir, f"epoch_{recipes.EPOCHS}.pth")
            load_checkpoint(model, str(path), strict=True)
            yield Call(f"{name} | checkpoint written by {writer}", _weights(model), None)
