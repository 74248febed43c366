"""mmdet3d up to 1.0, on ray-cast scenes."""

from pathlib import Path
from typing import Any

from mmdet.datasets import build_dataloader
from mmdet3d.apis import single_gpu_test, train_model
from mmdet3d.datasets import build_dataset
from mmdet3d.models import build_model
from torch import nn
from torch.utils.data import Subset

from sweeps.mmcv1 import Mmcv1Repo, expect
from sweeps.points import THIRD_ENGINE, beside_scenes, lacking_data, make_small, without
from sweeps.shrinking import innermost


class Points(Mmcv1Repo):
    def configs(self) -> list[str]:
        return without(super().configs(), THIRD_ENGINE)

    def build(self, cfg: Any) -> nn.Module:
        model: nn.Module = build_model(
            cfg.model, train_cfg=cfg.get("train_cfg"), test_cfg=cfg.get("test_cfg")
        )
        return model

    def obstacle(self, config: str, cfg: Any) -> str | None:
        return lacking_data(cfg.data.train)

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        make_small(cfg)
        return innermost(cfg.data.train), cfg.data.test

    def step(self, cfg: Any, folder: Path) -> None:
        with beside_scenes(cfg.data.train, self.release):
            super().step(cfg, folder)

    def train(self, model: nn.Module, cfg: Any) -> None:
        dataset = build_dataset(cfg.data.train)
        batch: Any = Subset(dataset, range(cfg.data.samples_per_gpu))
        batch.flag = dataset.flag[: len(batch)]
        if "decode_head" in cfg.model:  # mmseg's loader insists on a worker.
            cfg.data.workers_per_gpu = 1
        train_model(model, batch, cfg, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        first = Subset(build_dataset(cfg.data.test), [0])
        expect(1, single_gpu_test(model, build_dataloader(first, 1, 0, dist=False, shuffle=False)))
