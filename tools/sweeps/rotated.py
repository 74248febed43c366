"""mmrotate 0. A step uses the config's own pipelines, optimizer and hooks, on small drawn tiles."""

from pathlib import Path
from typing import Any

from mmcv.parallel import MMDataParallel
from mmdet.apis import set_random_seed, single_gpu_test
from mmdet.datasets import build_dataloader
from mmrotate.apis import train_detector
from mmrotate.datasets import build_dataset
from mmrotate.models import build_detector

from sweeps.aerial import SIDE, write_tiles
from sweeps.mmcv1 import Mmcv1Repo, run_once
from sweeps.repo import dicts_in, training


class RotatedDetection(Mmcv1Repo):
    def build(self, cfg: Any) -> Any:
        return build_detector(cfg.model)

    def family(self, config: str, cfg: Any) -> str | None:
        """The folder and the detector, since a loss's folder holds several."""
        if config.startswith("rotated_fcos/rotated_fcos_kld"):
            return None  # untrained, it predicts boxes of no width, for which mmrotate's loss has no gradient
        return f"{config.split('/')[0]} {cfg.model.type}"

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        run_once(cfg, str(folder))
        write_tiles(folder, classes=1)  # the models for ships have no more
        # Assigners that take the 9 nearest points of each level need that many at a stride of 128.
        side = 3 * 128 if any("topk" in part for part in dicts_in(cfg.model.train_cfg)) else SIDE
        train, test = (_on_tiles(cfg.data[part], folder, side) for part in ("train", "test"))
        cfg.data = dict(samples_per_gpu=2, workers_per_gpu=0, val={}, test={})
        for part in dicts_in([cfg.model.train_cfg, cfg.model.test_cfg]):
            # Few proposals save time, and with no least score an untrained model's boxes reach NMS.
            caps = dict(num=32, max_per_img=32, score_thr=0)
            part.update({key: min(part[key], cap) for key, cap in caps.items() if key in part})
        if "zero_init_residual" in cfg.model.backbone:
            # Otherwise random weights under frozen norms give boxes thousands of pixels long.
            cfg.model.backbone.zero_init_residual = True

        model = self.build(cfg)
        model.init_weights()
        with training(model):
            train_detector(model, train, cfg, meta={})
        test.test_mode = True
        loader = build_dataloader(test, 1, 0, dist=False, shuffle=False)
        counts = [sum(map(len, result)) for result in single_gpu_test(MMDataParallel(model, []), loader)]
        if len(counts) != len(test) or not all(counts):
            raise ValueError(f"{len(test)} images gave {counts} boxes")


def _on_tiles(data: Any, folder: Path, side: int) -> Any:
    for transform in dicts_in(data.pipeline):
        if "img_scale" in transform:
            transform["img_scale"] = side, side
    files = dict(ann_file=str(folder), img_prefix=str(folder))
    return build_dataset(
        dict(files, type="DOTADataset", version=data.get("version", "oc"), pipeline=data.pipeline)
    )
