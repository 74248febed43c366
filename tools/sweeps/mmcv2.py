"""mmdet 3 and mmpose 1. A step uses the config's own pipelines and optimizer, on small drawn images."""

import pickle
from abc import abstractmethod
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import DATASETS, MODELS, Config, MessageHub, init_default_scope
from mmengine.dataset import pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.runner import set_random_seed
from torch import nn

from sweeps.figures import write_figures
from sweeps.repo import Repo, dicts_in, drop_weights, smaller_size, training


class _EngineRepo(Repo):
    def load(self, config: str) -> Any:
        cfg = Config.fromfile(self.root / "configs" / config)
        drop_weights(cfg.model)
        return cfg

    def build(self, cfg: Any) -> nn.Module:
        init_default_scope(self.name)
        model: nn.Module = MODELS.build(cfg.model)
        return model

    @abstractmethod
    def _on_figures(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        """A data set's config, with the drawn figures for its files."""

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        init_default_scope(self.name)
        MessageHub.get_current_instance().update_info_dict(dict(iter=0, epoch=0, max_iters=1, max_epochs=1))
        loaders = cfg.train_dataloader, cfg.test_dataloader
        train, test = (DATASETS.build(self._on_figures(cfg, loader.dataset, folder)) for loader in loaders)
        model = revert_sync_batchnorm(self.build(cfg))
        model.init_weights()
        settings = {key: value for key, value in cfg.optim_wrapper.items() if key not in _UNUSED}
        with training(model):
            model.train_step(pseudo_collate([train[0], train[1]]), build_optim_wrapper(model, settings))
        model.requires_grad_(False).eval()
        (result,) = model.test_step(pseudo_collate([test[0]]))
        if not any(key.startswith("pred_") for key in result.keys()):  # noqa: SIM118 (it is no dict)
            raise ValueError("inference gave nothing")


#: Mixed precision is for GPUs, and accumulation would put the step off.
_UNUSED = ("type", "loss_scale", "dtype", "accumulative_counts")


class Detection(_EngineRepo):
    def configs(self) -> list[str]:
        fragments = ("common/", "/override_category.py", "_tta.py")
        return [name for name in super().configs() if not any(part in name for part in fragments)]

    def load(self, config: str) -> Any:
        cfg = super().load(config)
        if teacher := cfg.model.get("teacher_config"):
            cfg.model.teacher_config = dict(model=self.load(teacher.removeprefix("configs/")).model)
        return cfg

    def family(self, config: str, cfg: Any) -> str | None:
        """The folder, for models of still images without text."""
        kind = import_module("mmdet.registry").MODELS.get(cfg.model.type)
        is_plain = kind and ".detectors." in kind.__module__ and "language_model" not in cfg.model
        return config.split("/")[0] if is_plain and "semi_train_cfg" not in cfg.model else None

    def step(self, cfg: Any, folder: Path) -> None:
        # Few proposals, since the heads' time goes by their number and not by the image's size.
        for part in dicts_in([cfg.model.get("train_cfg"), cfg.model.get("test_cfg")]):
            part.update({key: min(part[key], 32) for key in ("num", "max_per_img") if key in part})
        if "num_queries" in cfg.model:  # Two-stage DETRs choose them among the pixels.
            cfg.model.num_queries = min(cfg.model.num_queries, 100)
        _shrink(cfg.model.get("data_preprocessor"))
        super().step(cfg, folder)

    def _on_figures(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        if "datasets" in data:
            return self._on_figures(cfg, data.datasets[0], folder)
        if "dataset" in data:
            inner = self._on_figures(cfg, data.dataset, folder)
            mixes = data.type == "MultiImageMixDataset"
            return dict(data, dataset=inner, pipeline=_shrink(data.pipeline)) if mixes else inner

        dataset = dict(
            type="CocoDataset",
            metainfo=dict(classes=["person"]),
            ann_file=str(write_figures(folder)),
            data_prefix=dict(img=str(folder), seg=str(folder)),
            pipeline=_shrink([step for step in data.pipeline if step.type != "InstaBoost"]),
        )
        if data.get("proposal_file"):
            boxes = np.array([[5, 10, 60, 95], [85, 10, 140, 95], [0, 0, 20, 20]], np.float32)
            proposals = dict(bboxes=boxes, scores=np.ones(3, np.float32))
            by_image = {f"{folder.name}/{image}.jpg": proposals for image in (1, 2)}
            (folder / "proposals.pkl").write_bytes(pickle.dumps(by_image))
            dataset["proposal_file"] = str(folder / "proposals.pkl")
        return dataset


def _shrink(config: Any) -> Any:
    for part in dicts_in(config):
        for key in {"scale", "scales", "img_scale", "crop_size", "size"}.intersection(part):
            part[key] = smaller_size(part[key])
        if part.get("type") == "LoadPanopticAnnotations":  # it needs panopticapi, which is not on PyPI
            part.update(type="LoadAnnotations", with_mask=True, with_seg=True)
    return config


class Pose(_EngineRepo):
    def family(self, config: str, cfg: Any) -> str | None:
        """The method, which is the second folder, and the backbone, for models of COCO's body keypoints."""
        if (
            config.startswith("body_2d_keypoint/")
            and config.split("/")[2] == "coco"
            and cfg.get("train_pipeline")
        ):
            return f"{config.split('/')[1]} {cfg.model.backbone.type}"
        return None

    def _on_figures(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        files = dict(ann_file=str(write_figures(folder)), data_prefix=dict(img=f"{folder}/"))
        mode = next(part["data_mode"] for part in dicts_in(data) if "data_mode" in part)
        is_test = data.get("test_mode", False)
        return dict(files, type="CocoDataset", data_mode=mode, pipeline=data.pipeline, test_mode=is_test)
