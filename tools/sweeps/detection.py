"""mmdet 2. A step uses the config's own pipelines, optimizer and hooks, on small drawn images."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.parallel import MMDataParallel
from mmdet.apis import set_random_seed, single_gpu_test, train_detector
from mmdet.datasets import build_dataloader, build_dataset
from mmdet.models import build_detector
from mmdet.utils import replace_cfg_vals, rfnext_init_model
from torch import nn

from sweeps.figures import write_figures
from sweeps.mmcv1 import Mmcv1Repo, run_once
from sweeps.repo import dicts_in, drop_weights, fill_raw_weights, shrink, training, without_packages

#: Augmentations that are calls into other packages, and not part of any model.
_LEFT_OUT = ("Albu", "InstaBoost")


class Detection(Mmcv1Repo):
    def configs(self) -> list[str]:
        return [name for name in super().configs() if not name.startswith("common/")]  # fragments too

    def load(self, config: str) -> Any:
        cfg = super().load(config)
        if "${" in repr(cfg.model):
            cfg = replace_cfg_vals(cfg)
        if teacher := cfg.model.get("teacher_config"):
            cfg.model.teacher_config = dict(model=self.load(teacher.removeprefix("configs/")).model)
        drop_weights(cfg.model)
        return cfg

    def build(self, cfg: Any) -> nn.Module:
        model = build_detector(cfg.model, train_cfg=cfg.get("train_cfg"), test_cfg=cfg.get("test_cfg"))
        return fill_raw_weights(model)

    def family(self, config: str, cfg: Any) -> str | None:
        if any(hook.get("rfstructure_file") for hook in cfg.get("custom_hooks") or ()):
            return None  # the package leaves those files out
        return config.split("/")[0]

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        run_once(cfg, str(folder))
        annotations = write_figures(folder)
        train, test = (build_dataset(_on_figures(cfg.data[part], annotations)) for part in ("train", "test"))
        cfg.data = dict(samples_per_gpu=min(cfg.data.samples_per_gpu, 2), workers_per_gpu=0, val={}, test={})
        cfg.custom_hooks = [
            hook for hook in cfg.get("custom_hooks") or () if hook.type != "NumClassCheckHook"
        ]
        # Few proposals, since the heads' time goes by their number and not by the image's size.
        for part in dicts_in([cfg.model.get("train_cfg"), cfg.model.get("test_cfg")]):
            part.update({key: min(part[key], 32) for key in ("num", "max_per_img") if key in part})

        model: Any = self.build(cfg)
        model.init_weights()
        rfnext_init_model(model, cfg=cfg)
        with training(model):
            train_detector(model, train, cfg, meta={})
        test.test_mode, test.data_infos = True, test.data_infos[:1]
        results = single_gpu_test(
            MMDataParallel(model, []), build_dataloader(test, 1, 0, dist=False, shuffle=False)
        )
        if len(results) != len(test):
            raise ValueError(f"{len(test)} images gave {len(results)} results")


def _on_figures(data: Any, annotations: Path) -> dict[str, Any]:
    """A data set's config, with the drawn figures for its files."""
    if isinstance(data, list):
        return _on_figures(data[0], annotations)
    if "dataset" in data:
        inner = _on_figures(data.dataset, annotations)
        if data.type != "MultiImageMixDataset":
            return inner
        return dict(data, dataset=inner, pipeline=_shrunk(data.pipeline))

    folder = annotations.parent
    dataset = dict(type="CocoDataset", classes=["person"], ann_file=str(annotations), img_prefix=str(folder))
    if data.get("proposal_file"):
        proposals = np.array([[5, 10, 60, 95, 0.9], [85, 10, 140, 95, 0.8], [0, 0, 20, 20, 0.1]], np.float32)
        (folder / "proposals.pkl").write_bytes(pickle.dumps([proposals] * 2))
        dataset["proposal_file"] = str(folder / "proposals.pkl")
    return dict(dataset, seg_prefix=str(folder), pipeline=_shrunk(data.pipeline))


def _shrunk(pipeline: list[dict[str, Any]]) -> list[dict[str, Any]]:
    shrink(pipeline, {"img_scale", "crop_size", "size"})
    return without_packages(pipeline, _LEFT_OUT)
