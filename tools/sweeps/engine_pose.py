"""mmpose 1: models of images on small drawn figures, and those of 3D poses on random joints."""

from pathlib import Path
from typing import Any

from mmpose.registry import DATASETS

from mmfoundation.compat.models import dicts_in
from sweeps.engine import EngineRepo
from sweeps.figures import write_figures
from sweeps.motion_capture import WRITERS
from sweeps.shrinking import keep_few_boxes


class Pose(EngineRepo):
    def family(self, config: str, cfg: Any) -> str:
        """The method, which is the second folder, and the kind of backbone."""
        return f"{config.split('/')[1]} {cfg.model.get('backbone', cfg.model).type}"

    def fit(self, cfg: Any, folder: Path) -> None:
        keep_few_boxes(cfg.model)
        for key in {"teacher_cfg", "student_cfg"}.intersection(cfg.model):  # It reads them by itself.
            inner = self.load(cfg.model[key].removeprefix("configs/"))
            cfg.model[key] = str(folder / f"{key}.py")
            inner.dump(cfg.model[key])

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        if write := WRITERS.get(data.type):
            return dict(data, data_root=str(folder), data_prefix=dict(img=""), **write(folder))
        dataset = dict(
            type="CocoDataset",
            metainfo=data.get("metainfo") or DATASETS.get(data.type).METAINFO,
            data_mode=next(part["data_mode"] for part in dicts_in(data) if "data_mode" in part),
            pipeline=data.pipeline,
            test_mode=data.get("test_mode", False),
        )
        joints = DATASETS.build(dict(dataset, lazy_init=True)).metainfo["num_keypoints"]
        (folder := folder / f"{joints} joints").mkdir(exist_ok=True)  # Training and test may differ in them.
        annotations = write_figures(folder, joints=joints)
        return dict(dataset, ann_file=str(annotations), data_prefix=dict(img=f"{folder}/"))

    def training_batch(self, cfg: Any) -> list[Any]:
        return super().training_batch(cfg) if cfg.train_dataloader.dataset.pipeline else []
