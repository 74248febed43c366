"""mmaction2 1: recognisers of actions, on a drawn video of moving figures."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmaction.apis import inference_recognizer, init_recognizer
from mmaction.visualization import ActionVisualizer

from mmfoundation import imread
from mmfoundation.compat.devices import get_device
from mmfoundation.compat.models import dicts_in
from sweeps.engine import EngineRepo
from sweeps.figures import HEIGHT, WIDTH, write_figures
from sweeps.repo import Example
from sweeps.shrinking import innermost

_FRAMES = 16
_SIZES = {"scale", "input_size", "crop_size", "size"}
_MANY_CROPS = "TenCrop", "ThreeCrop"
#: These pool over whatever they are given. Others have embeddings or windows of a fixed size.
_ANY_SIZE = "ResNet", "MobileNet", "C2D", "TANet", "X3D"


class Actions(EngineRepo):
    # No config has the hook with which test.py would draw.
    examples = (
        Example(
            "recognition/tsn/tsn_imagenet-pretrained-r50_8xb32-1x1x3-100e_kinetics400-rgb.py",
            "acc/top1",
            draws=False,
        ),
        Example(
            "recognition/tin/tin_imagenet-pretrained-r50_8xb6-1x1x8-40e_sthv1-rgb.py", "acc/top1", draws=False
        ),
    )

    def load(self, config: str) -> Any:
        cfg = super().load(config)
        if (backbone := cfg.model.get("backbone", {})).get("init_cfg", ()) is None:
            del backbone["init_cfg"]  # MViT takes no None.
        return cfg

    def family(self, config: str, cfg: Any) -> str:
        """The method, which is the second folder."""
        return "/".join(config.split("/")[:2])

    def obstacle(self, config: str, cfg: Any) -> str | None:
        if not config.startswith("recognition/") or "omnisource" in config or config.endswith("flow.py"):
            return "it needs more than the frames and the class of a video"
        if not cfg.model.backbone.type.startswith(_ANY_SIZE):
            return "its backbone takes clips only at their full size"
        return super().obstacle(config, cfg)

    def fit(self, cfg: Any, folder: Path) -> None:
        """Frames get a quarter of their sides, and a test takes one view of the video."""
        if cfg.model.backbone.type.endswith(("TSM", "TIN")):
            cfg.model.backbone.pretrained2d = False  # It would read weights, though none are named.
        steps = dicts_in([cfg.get("train_dataloader"), cfg.test_dataloader, cfg.get("test_pipeline")])
        for step in {id(step): step for step in steps}.values():
            step.update({key: _quartered(step[key]) for key in _SIZES.intersection(step)})
            if step.get("type") in _MANY_CROPS:
                step["type"] = "CenterCrop"
            if step.get("test_mode") and step.get("clip_len", 1) > 1:
                step["num_clips"] = 1

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        _write_video(folder)
        data = innermost(data)
        is_video = data.type == "VideoDataset"
        file = folder / ("videos.txt" if is_video else "frames.txt")
        file.write_text(
            "".join(f"clip.mp4 {label}\n" if is_video else f"clip {_FRAMES} {label}\n" for label in (0, 1))
        )
        files = dict(ann_file=str(file), data_prefix={"video" if is_video else "img": str(folder)})
        return dict(data, **files) if is_video else dict(data, **files, filename_tmpl="{}.jpg")

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model, frames = init_recognizer(config, str(checkpoint), get_device()), config.with_name("clip")
        video: Any = str(config.with_name("clip.mp4"))
        if model.cfg.test_dataloader.dataset.type != "VideoDataset":
            video = dict(frame_dir=str(frames), total_frames=_FRAMES, filename_tmpl="{}.jpg")
            video.update(start_index=1, modality="RGB", label=-1)
        result, drawn = inference_recognizer(model, video), config.with_name("inferred")
        first = [imread(frames / "1.jpg", channel_order="rgb")]
        ActionVisualizer().add_datasample("clip", first, result, draw_gt=False, out_path=str(drawn))
        next(drawn.rglob("*.png")).rename(picture)


def _quartered(size: Any) -> Any:
    if isinstance(size, list | tuple):
        return type(size)(map(_quartered, size))
    return size // 4 if isinstance(size, int) and size > 0 else size


def _write_video(folder: Path) -> None:
    """`clip.mp4`, and its frames in the folder `clip`."""
    write_figures(folder)
    (folder / "clip").mkdir(exist_ok=True)
    video = cv2.VideoWriter(str(folder / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 8, (WIDTH, HEIGHT))
    for number in range(1, _FRAMES + 1):
        frame = np.roll(imread(folder / "1.jpg"), 3 * number, axis=1)
        video.write(frame)
        cv2.imwrite(str(folder / f"clip/{number}.jpg"), frame)
    video.release()
