"""mmdet3d up to 1.0, on ray-cast scenes."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmdet.datasets import build_dataloader
from mmdet3d.apis import single_gpu_test, train_model
from mmdet3d.datasets import build_dataset
from mmdet3d.models import build_model
from torch import nn
from torch.utils.data import Subset

from sweeps.figures import write_figures
from sweeps.mmcv1 import Mmcv1Repo, expect
from sweeps.points import THIRD_ENGINE, beside_scenes, data_name, lacking_data, without
from sweeps.points_shrinking import make_small
from sweeps.shrinking import innermost, shrink


class Points(Mmcv1Repo):
    def configs(self) -> list[str]:
        return without(super().configs(), THIRD_ENGINE)

    def build(self, cfg: Any) -> nn.Module:
        model: nn.Module = build_model(
            cfg.model, train_cfg=cfg.get("train_cfg"), test_cfg=cfg.get("test_cfg")
        )
        return model

    def obstacle(self, config: str, cfg: Any) -> str | None:
        if cfg.model.type == "VoxelNet" and "MultiScaleFlipAug" not in repr(cfg.data.test.pipeline):
            return "its test pipeline lacks the list of augmentations that its own detector expects"
        if not _is_flat(cfg):
            return lacking_data(data_name(cfg.data.train))
        if "nms" not in cfg.model.train_cfg.rpn_proposal:
            return "its proposals are set up for an older mmdet than this release accepts"
        return None

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        make_small(cfg)
        train, test = innermost(cfg.data.train), cfg.data.test
        if _is_flat(cfg):
            figures = str(write_figures(folder, classes=train.classes))
            for data in train, test:
                data.update(ann_file=figures, img_prefix=str(folder), seg_prefix=str(folder))
                shrink(data.pipeline, {"img_scale"})
        return train, test

    def step(self, cfg: Any, folder: Path) -> None:
        with nullcontext() if _is_flat(cfg) else beside_scenes(data_name(cfg.data.train), self.release):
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


def _is_flat(cfg: Any) -> bool:
    """Whether it is one of mmdet's detectors of 2D boxes, which get drawn figures."""
    return bool(innermost(cfg.data.train).type == "CocoDataset")
