"""mmyolo: boxes, masks and poses on small drawn figures, and rotated boxes on tiles."""

from pathlib import Path
from typing import Any

from mmdet.apis import inference_detector, init_detector

from mmfoundation.compat.models import dicts_in
from sweeps.aerial import on_tiles
from sweeps.engine import EngineRepo, draw_detections
from sweeps.figures import label_names, write_figures
from sweeps.repo import Example
from sweeps.shrinking import innermost, keep_few_boxes, shrink


class Yolo(EngineRepo):
    examples = (Example("yolov5/yolov5_n-v61_syncbn_fast_8xb16-300e_coco.py", "coco/bbox_mAP"),)

    def family(self, config: str, cfg: Any) -> str:
        """The folder, down to those for masks, poses and the like."""
        return config.rpartition("/")[0]

    def fit(self, cfg: Any, folder: Path) -> None:
        if cfg.model.bbox_head.type == "RTMDetInsSepBNHead":  # mmyolo has no loss for it.
            cfg.train_dataloader = None
        keep_few_boxes(cfg.model)
        sized = [cfg.model.get("data_preprocessor"), cfg.train_dataloader, cfg.test_dataloader]
        shrink(sized, {"scale", "img_scale", "size", "img_size", "crop_size"})
        for part in dicts_in(cfg.model):
            if "random_size_range" in part:
                part["random_size_range"] = 128, 256

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        data = innermost(data)
        if data.type == "YOLOv5DOTADataset":
            return dict(on_tiles(data, folder), type=data.type)
        names = label_names(cfg.model)["classes"]
        annotations = write_figures(folder, classes=names)
        files = dict(data_root=str(folder), ann_file=str(annotations), data_prefix=dict(img=""))
        if data.type == "PoseCocoDataset":
            return dict(data, **files)
        return dict(data, type="YOLOv5CocoDataset", metainfo=dict(classes=names), **files)

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model, image = init_detector(str(config), str(checkpoint)), str(config.with_name("1.jpg"))
        draw_detections(model, image, inference_detector(model, image), picture)
