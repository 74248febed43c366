"""mmpose 0. Models for 2D images step through the config's own pipelines, and the rest on random tensors."""

from pathlib import Path
from typing import Any

import torch
from mmcv.parallel import MMDataParallel
from mmcv.runner import set_random_seed
from mmpose.apis import single_gpu_test, train_model
from mmpose.core import build_optimizers
from mmpose.datasets import build_dataloader, build_dataset
from mmpose.models import build_posenet
from torch import nn

from sweeps.figures import write_figures
from sweeps.mmcv1 import Mmcv1Repo, run_once
from sweeps.pose_batches import BATCHES
from sweeps.repo import training


class Pose(Mmcv1Repo):
    def build(self, cfg: Any) -> nn.Module:
        return build_posenet(cfg.model)

    def family(self, config: str, cfg: Any) -> str:
        """The method, which is the third folder, with the kinds of model and backbone."""
        return f"{config.split('/')[2]} {cfg.model.type} {(cfg.model.get('backbone') or {}).get('type')}"

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        if cfg.model.type in BATCHES:
            self._step_on_tensors(cfg)
            return
        run_once(cfg, str(folder))
        train, test = (_on_figures(cfg, part, folder) for part in ("train", "test"))
        cfg.data = dict(samples_per_gpu=2, workers_per_gpu=0)
        model = self.build(cfg)
        with training(model):
            train_model(model, train, cfg, meta={})
        loader = build_dataloader(test, 1, 0, dist=False, shuffle=False, drop_last=False)
        if len(results := single_gpu_test(MMDataParallel(model, []), loader)) != 1:
            raise ValueError(f"one sample gave {len(results)} results")

    def _step_on_tensors(self, cfg: Any) -> None:
        inputs, targets = BATCHES[cfg.model.type](cfg)
        model: Any = self.build(cfg)
        optimizer = build_optimizers(model, cfg.optimizer)
        with training(model):
            model.train_step(inputs | targets, optimizer)["loss"].backward()
            optimizer.step()
        with torch.no_grad():
            if not model.eval()(**inputs, return_loss=False):
                raise ValueError("inference gave nothing")


def _on_figures(cfg: Any, part: str, folder: Path) -> Any:
    """Two drawn samples to train on, or one to test on, with the joints of the config's own data set."""
    data = cfg.data[part]
    sizes = data.data_cfg.copy()
    annotations = write_figures(folder, joints=sizes.num_joints)
    kind = "TopDown" if cfg.model.type == "TopDown" else "BottomUp"
    if kind == "BottomUp":  # These take whole images, which must be made smaller.
        sizes.heatmap_size = [side * 128 // sizes.image_size for side in sizes.heatmap_size]
        sizes.image_size = 128
    dataset = build_dataset(
        dict(
            type=f"{kind}CocoDataset",
            ann_file=str(annotations),
            img_prefix=f"{folder}/",
            data_cfg=dict(soft_nms=False, nms_thr=1.0, oks_thr=0.9, vis_thr=0.2, bbox_file="")
            | sizes
            | dict(use_gt_bbox=True),
            pipeline=data.pipeline,
            dataset_info=data.dataset_info,
            test_mode=part == "test",
        )
    )
    return torch.utils.data.Subset(dataset, range(2 if part == "train" else 1))
