"""mmpose 0. Models for 2D images step through the config's own pipelines, and the rest on random tensors."""

from pathlib import Path
from typing import Any

import torch
from mmpose.apis import single_gpu_test, train_model
from mmpose.core import build_optimizers
from mmpose.datasets import build_dataloader, build_dataset
from mmpose.models import build_posenet
from torch import nn
from torch.utils.data import Subset

from mmfoundation.compat.devices import get_device
from mmfoundation.runner import set_random_seed
from sweeps.figures import write_figures
from sweeps.mmcv1 import Mmcv1Repo, expect
from sweeps.pose_batches import BATCHES
from sweeps.repo import training


class Pose(Mmcv1Repo):
    def build(self, cfg: Any) -> nn.Module:
        return build_posenet(cfg.model)

    def family(self, config: str, cfg: Any) -> str:
        """The method, which is the third folder, with the kinds of model and backbone."""
        return f"{config.split('/')[2]} {cfg.model.type} {(cfg.model.get('backbone') or {}).get('type')}"

    def step(self, cfg: Any, folder: Path) -> None:
        if cfg.model.type in BATCHES:
            self._step_on_tensors(cfg)
        else:
            super().step(cfg, folder)

    def initialised(self, cfg: Any) -> nn.Module:
        return self.build(cfg)  # These models do it in their constructors.

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        return _on_figures(cfg, cfg.data.train, folder), _on_figures(cfg, cfg.data.test, folder)

    def train(self, model: nn.Module, cfg: Any) -> None:
        train_model(model, Subset(build_dataset(cfg.data.train), [0, 1]), cfg, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        dataset = Subset(build_dataset(cfg.data.test), [0])
        loader = build_dataloader(dataset, 1, 0, dist=False, shuffle=False, drop_last=False)
        expect(1, single_gpu_test(model, loader))

    def _step_on_tensors(self, cfg: Any) -> None:
        set_random_seed(0)
        inputs, targets = BATCHES[cfg.model.type](cfg)
        inputs, targets = _moved(inputs), _moved(targets)
        model: Any = self.build(cfg).to(get_device())
        optimizer = build_optimizers(model, cfg.optimizer)
        with training(model):
            model.train_step(inputs | targets, optimizer)["loss"].backward()
            optimizer.step()
        with torch.no_grad():
            if not model.eval()(**inputs, return_loss=False):
                raise ValueError("inference gave nothing")


def _moved(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _moved(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_moved, value)]
    return value.to(get_device()) if isinstance(value, torch.Tensor) else value


def _on_figures(cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
    """Drawn figures with the joints of the config's own data set."""
    sizes = data.data_cfg.copy()
    annotations = write_figures(folder, joints=sizes.num_joints)
    kind = "TopDown" if cfg.model.type == "TopDown" else "BottomUp"
    if kind == "BottomUp":  # These take whole images, which must be made smaller.
        sizes.heatmap_size = [side * 128 // sizes.image_size for side in sizes.heatmap_size]
        sizes.image_size = 128
    defaults = dict(soft_nms=False, nms_thr=1.0, oks_thr=0.9, vis_thr=0.2, bbox_file="")
    return dict(
        type=f"{kind}CocoDataset",
        ann_file=str(annotations),
        img_prefix=f"{folder}/",
        data_cfg=defaults | sizes | dict(use_gt_bbox=True),
        pipeline=data.pipeline,
        dataset_info=data.dataset_info,
    )
