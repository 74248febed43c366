"""mmrotate 0, on small drawn tiles."""

from pathlib import Path
from typing import Any

from mmdet.apis import single_gpu_test
from mmdet.datasets import build_dataloader
from mmrotate.apis import train_detector
from mmrotate.datasets import build_dataset
from mmrotate.models import build_detector
from torch import nn

from sweeps.aerial import fit_to_tiles, write_tiles
from sweeps.mmcv1 import Mmcv1Repo


class RotatedDetection(Mmcv1Repo):
    def build(self, cfg: Any) -> Any:
        return build_detector(cfg.model)

    def family(self, config: str, cfg: Any) -> str:
        """The folder and the detector, since a loss's folder holds several."""
        return f"{config.split('/')[0]} {cfg.model.type}"

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        write_tiles(folder, classes=1)  # the models for ships have no more
        fit_to_tiles(cfg.model, cfg.data, "img_scale")
        files = dict(type="DOTADataset", ann_file=str(folder), img_prefix=str(folder))
        train, test = (
            dict(files, version=data.get("version", "oc"), pipeline=data.pipeline)
            for data in (cfg.data.train, cfg.data.test)
        )
        return train, test

    def train(self, model: nn.Module, cfg: Any) -> None:
        train_detector(model, build_dataset(cfg.data.train), cfg, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        loader = build_dataloader(build_dataset(cfg.data.test), 1, 0, dist=False, shuffle=False)
        counts = [sum(map(len, result)) for result in single_gpu_test(model, loader)]
        if len(counts) != len(loader) or not all(counts):
            raise ValueError(f"{len(loader)} images gave {counts} boxes")
