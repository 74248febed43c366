"""mmrotate 1, on small drawn tiles."""

from pathlib import Path
from typing import Any

from mmdet.apis import inference_detector, init_detector
from mmrotate.apis import inference_detector_by_patches

from sweeps.aerial import SIDE, fit_to_tiles, on_tiles
from sweeps.engine import EngineRepo, draw_detections
from sweeps.repo import Example
from sweeps.shrinking import innermost


class RotatedDetection(EngineRepo):
    examples = (Example("oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py", "dota/mAP"),)

    def family(self, config: str, cfg: Any) -> str:
        """The folder and the detector, since a loss's folder holds several."""
        return f"{config.split('/')[0]} {cfg.model.type}"

    def obstacle(self, config: str, cfg: Any) -> str | None:
        is_coco = innermost(cfg.train_dataloader.dataset).type == "mmdet.CocoDataset"
        return "it makes its boxes from masks, which the tiles lack" if is_coco else None

    def fit(self, cfg: Any, folder: Path) -> None:
        fit_to_tiles(
            cfg.model, [cfg.train_dataloader, cfg.test_dataloader], "scale", "size", "crop_size", "img_scale"
        )

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        return dict(on_tiles(innermost(data), folder), type="DOTADataset")

    def check(self, result: Any) -> None:
        if not len(result.pred_instances):
            raise ValueError("inference gave no boxes")

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model, image = init_detector(str(config), str(checkpoint)), str(min(config.parent.glob("scene*.png")))
        self.check(inference_detector(model, image))
        nms = dict(type="nms_rotated", iou_threshold=0.1)
        result = inference_detector_by_patches(model, image, [SIDE // 2], [SIDE // 4], [1.0], nms)
        self.check(result)
        draw_detections(model, image, result, picture)
