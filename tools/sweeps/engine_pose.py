"""mmpose 1: models of images on small drawn figures, and those of 3D poses on random joints."""

from pathlib import Path
from typing import Any

from mmpose.registry import DATASETS

from sweeps.engine import EngineRepo
from sweeps.figures import write_figures
from sweeps.motion_capture import WRITERS
from sweeps.repo import dicts_in


class Pose(EngineRepo):
    def family(self, config: str, cfg: Any) -> str:
        """The method, which is the second folder, and the kind of backbone."""
        return f"{config.split('/')[1]} {cfg.model.get('backbone', cfg.model).type}"

    def step(self, cfg: Any, folder: Path) -> None:
        for key in {"teacher_cfg", "student_cfg"}.intersection(cfg.model):  # It reads them by itself.
            inner = self.load(cfg.model[key].removeprefix("configs/"))
            cfg.model[key] = str(folder / f"{key}.py")
            inner.dump(cfg.model[key])
        super().step(cfg, folder)

    def training_batch(self, cfg: Any, folder: Path) -> list[Any]:
        data = cfg.train_dataloader.dataset
        if not data.pipeline:
            return []
        dataset = _made_up(data, folder)
        return [dataset[0], dataset[1]]

    def test_samples(self, cfg: Any, folder: Path) -> list[Any]:
        return [_made_up(cfg.test_dataloader.dataset, folder)[0]]


def _made_up(data: Any, folder: Path) -> Any:
    if write := WRITERS.get(data.type):
        return DATASETS.build(dict(data, data_root=str(folder), data_prefix=dict(img=""), **write(folder)))
    metainfo = data.get("metainfo") or DATASETS.get(data.type).METAINFO
    dataset = dict(
        type="CocoDataset",
        metainfo=metainfo,
        data_prefix=dict(img=f"{folder}/"),
        data_mode=next(part["data_mode"] for part in dicts_in(data) if "data_mode" in part),
        pipeline=data.pipeline,
        test_mode=data.get("test_mode", False),
    )
    joints = DATASETS.build(dict(dataset, lazy_init=True)).metainfo["num_keypoints"]
    return DATASETS.build(dict(dataset, ann_file=str(write_figures(folder, joints=joints))))
