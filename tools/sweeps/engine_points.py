"""mmdet3d 1.1 and later, on ray-cast scenes."""

from pathlib import Path
from typing import Any

from sweeps.engine import EngineRepo
from sweeps.points import THIRD_ENGINE, beside_scenes, lacking_data, make_small, without

_BROKEN = {
    "they were never ported to mmengine": "nuimages/",
    "its base does not exist": "mvfcos3d/.*centerhead",
}


class Points(EngineRepo):
    def configs(self) -> list[str]:
        return without(super().configs(), THIRD_ENGINE | _BROKEN)

    def obstacle(self, config: str, cfg: Any) -> str | None:
        return super().obstacle(config, cfg) or lacking_data(cfg.train_dataloader.dataset)

    def fit(self, cfg: Any, folder: Path) -> None:
        make_small(cfg)

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        if isinstance(file := data.get("scene_idxs"), str):  # Some configs give the root twice.
            data.scene_idxs = file.removeprefix(data.data_root)
        return dict(data)

    def step(self, cfg: Any, folder: Path) -> None:
        with beside_scenes(cfg.train_dataloader.dataset, self.release):
            super().step(cfg, folder)
