"""mmdet 2, on small drawn figures."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.apis import single_gpu_test, train_detector
from mmdet.datasets import build_dataloader, build_dataset
from mmdet.models import build_detector
from mmdet.utils import replace_cfg_vals, rfnext_init_model
from torch import nn

from mmfoundation.compat.models import drop_weights
from sweeps.figures import write_figures
from sweeps.mmcv1 import Mmcv1Repo, expect
from sweeps.repo import fill_raw_weights
from sweeps.shrinking import innermost, keep_few_boxes, shrink, without_packages

#: Augmentations that are calls into other packages, and not part of any model.
_LEFT_OUT = ("Albu", "InstaBoost")


class Detection(Mmcv1Repo):
    def load(self, config: str) -> Any:
        cfg = super().load(config)
        if "${" in repr(cfg.model):
            cfg = replace_cfg_vals(cfg)
            drop_weights(cfg.model)
        return cfg

    def build(self, cfg: Any) -> nn.Module:
        model = build_detector(cfg.model, train_cfg=cfg.get("train_cfg"), test_cfg=cfg.get("test_cfg"))
        return fill_raw_weights(model)

    def obstacle(self, config: str, cfg: Any) -> str | None:
        if any(hook.get("rfstructure_file") for hook in cfg.get("custom_hooks") or ()):
            return "the package lacks the file with its searched structure"
        return None

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        keep_few_boxes(cfg.model)
        annotations = write_figures(folder)
        return on_figures(cfg.data.train, annotations), on_figures(cfg.data.test, annotations)

    def initialised(self, cfg: Any) -> nn.Module:
        model = super().initialised(cfg)
        rfnext_init_model(model, cfg=cfg)
        return model

    def train(self, model: nn.Module, cfg: Any) -> None:
        train_detector(model, build_dataset(cfg.data.train), cfg, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        dataset = build_dataset(cfg.data.test)
        del dataset.data_infos[1:]
        expect(1, single_gpu_test(model, build_dataloader(dataset, 1, 0, dist=False, shuffle=False)))


def on_figures(data: Any, annotations: Path) -> dict[str, Any]:
    """A data set's config, with the drawn figures for its files."""
    if isinstance(data, dict) and data["type"] == "MultiImageMixDataset":
        return dict(data, dataset=on_figures(data["dataset"], annotations), pipeline=shrunk(data["pipeline"]))
    data, folder = innermost(data), annotations.parent
    dataset = dict(type="CocoDataset", classes=["person"], ann_file=str(annotations), img_prefix=str(folder))
    if data.get("proposal_file"):
        proposals = np.array([[5, 10, 60, 95, 0.9], [85, 10, 140, 95, 0.8], [0, 0, 20, 20, 0.1]], np.float32)
        (folder / "proposals.pkl").write_bytes(pickle.dumps([proposals] * 2))
        dataset["proposal_file"] = str(folder / "proposals.pkl")
    return dict(dataset, seg_prefix=str(folder), pipeline=shrunk(data.pipeline))


def shrunk(pipeline: list[dict[str, Any]]) -> list[dict[str, Any]]:
    shrink(pipeline, {"img_scale", "crop_size", "size"})
    return without_packages(pipeline, _LEFT_OUT)
