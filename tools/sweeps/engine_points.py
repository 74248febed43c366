"""mmdet3d 1.1 and later, on ray-cast scenes."""

from pathlib import Path
from typing import Any

from scenes import semantic_kitti

from sweeps.engine import EngineRepo
from sweeps.points import THIRD_ENGINE, beside_scenes, data_name, lacking_data, without
from sweeps.points_shrinking import make_small
from sweeps.shrinking import innermost

_BROKEN = {
    "they were never ported to mmengine": "nuimages/",
    "its base does not exist": "mvfcos3d/.*centerhead",
}


class Points(EngineRepo):
    def configs(self) -> list[str]:
        return without(super().configs(), THIRD_ENGINE | _BROKEN)

    def load(self, config: str) -> Any:
        cfg = super().load(config)
        if cfg.model.type == "MultiViewDfM":
            _move_to_nuscenes(cfg)
        return cfg

    def obstacle(self, config: str, cfg: Any) -> str | None:
        return super().obstacle(config, cfg) or lacking_data(data_name(cfg.train_dataloader.dataset))

    def fit(self, cfg: Any, folder: Path) -> None:
        make_small(cfg)

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        if isinstance(file := data.get("scene_idxs"), str):  # Some configs give the root twice.
            data.scene_idxs = file.removeprefix(data.data_root)
        if data_name(data) == "semantickitti":
            innermost(data).indices = semantic_kitti.FRAMES
        return dict(data)

    def step(self, cfg: Any, folder: Path) -> None:
        with beside_scenes(data_name(cfg.train_dataloader.dataset), self.release):
            super().step(cfg, folder)


def _move_to_nuscenes(cfg: Any) -> None:
    """For a family whose only data is Waymo's, which takes TensorFlow to convert. The pipelines stay."""
    views = "FRONT", "FRONT_LEFT", "FRONT_RIGHT", "BACK", "BACK_LEFT", "BACK_RIGHT"
    classes = [name.lower().replace("cyclist", "bicycle") for name in cfg.class_names]
    for loader, split in (cfg.train_dataloader, "train"), (cfg.test_dataloader, "val"):
        for transform in loader.dataset.pipeline:
            if transform.type == "LoadMultiViewImageFromFiles":
                transform.num_views = len(views)
            elif transform.type == "LoadAnnotations3D":  # nuScenes gives no 2D boxes for a whole frame.
                transform.update(with_bbox=False, with_label=False, with_bbox_depth=False)
        loader.dataset = dict(
            {key: loader.dataset[key] for key in ("pipeline", "modality", "test_mode")},
            type="NuScenesDataset",
            data_root="data/nuscenes/",
            ann_file=f"nuscenes_infos_{split}.pkl",
            data_prefix={f"CAM_{view}": f"samples/CAM_{view}" for view in views},
            metainfo=dict(classes=classes),
            with_velocity=False,
        )
