"""What the repos on mmengine share. A step uses the config's own pipelines and optimizer, and no hooks."""

import copy
from abc import abstractmethod
from pathlib import Path
from typing import Any

import torch
from mmengine import DATASETS, FUNCTIONS, MODELS, VISUALIZERS, Config, MessageHub, init_default_scope
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.runner import set_random_seed
from torch import nn

from mmfoundation import imread
from mmfoundation.compat.devices import get_device
from sweeps.repo import Repo, training

#: Mixed precision is for GPUs, and accumulation would put the step off.
_UNUSED = ("loss_scale", "dtype", "accumulative_counts")


class EngineRepo(Repo):
    config_type = Config

    def build(self, cfg: Any) -> nn.Module:
        init_default_scope(cfg.get("default_scope", self.name))
        model: nn.Module = MODELS.build(cfg.model)
        return model

    def obstacle(self, config: str, cfg: Any) -> str | None:
        if cfg.get("default_scope", self.name) != self.name:
            return f"it is a config for {cfg.default_scope}"
        return None if cfg.get("train_dataloader") or cfg.get("test_dataloader") else "it has no data"

    def prepare(self, cfg: Any, folder: Path) -> None:
        init_default_scope(self.name)
        self.fit(cfg, folder)
        for key in "train_dataloader", "test_dataloader":
            if loader := cfg.get(key):
                loader.dataset = self.draw(cfg, loader.dataset, folder)
                loader.update(num_workers=0, persistent_workers=False)
                loader.batch_size = min(loader.get("batch_size", 2), 2)
        cfg.val_dataloader = cfg.get("test_dataloader")
        for evaluator in cfg.get("val_evaluator"), cfg.get("test_evaluator"):
            if evaluator and "ann_file" in evaluator:
                evaluator.ann_file = cfg.test_dataloader.dataset.get("ann_file")
        if loop := cfg.get("train_cfg"):
            loop.update({"max_iters" if "max_iters" in loop else "max_epochs": 1, "val_interval": 1})
            settings = {key: value for key, value in cfg.optim_wrapper.items() if key not in _UNUSED}
            cfg.optim_wrapper = dict(settings, type="OptimWrapper")
        for hook in {"checkpoint", "visualization"}.intersection(cfg.get("default_hooks", ())):
            cfg.default_hooks[hook].interval = 1

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        self.prepare(cfg, folder)
        MessageHub.get_current_instance().update_info_dict(dict(iter=0, epoch=0, max_iters=1, max_epochs=1))
        batch = self.training_batch(cfg) if cfg.get("train_dataloader") else []
        samples = self.test_samples(cfg) if cfg.get("test_dataloader") else []
        model = revert_sync_batchnorm(self.build(cfg))
        model.init_weights()
        model.to(get_device()).train()  # which is when backbones freeze their norms
        if batch:
            optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
            with training(model):
                model.train_step(_collated(batch, cfg.train_dataloader), optimizer)
        model.eval()
        for sample in samples:
            with torch.no_grad():
                (result,) = model.test_step(_collated([sample], cfg.test_dataloader))
            self.check(result)

    def fit(self, cfg: Any, folder: Path) -> None:
        """Make the model and the pipelines small."""

    @abstractmethod
    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        """Draw data, and give the config of a data set that takes the place of `data`."""

    def training_batch(self, cfg: Any) -> list[Any]:
        """Samples that have been through the training pipeline. Empty if the config only infers."""
        dataset = built(cfg.train_dataloader.dataset)
        return [dataset[index] for index in range(min(len(dataset), cfg.train_dataloader.batch_size))]

    def test_samples(self, cfg: Any) -> list[Any]:
        """The same for inference, which takes them one after the other."""
        return [built(cfg.test_dataloader.dataset)[0]]

    def check(self, result: Any) -> None:
        frames = getattr(result, "video_data_samples", [result])
        if not all(any(key.startswith("pred_") for key in frame.all_keys()) for frame in frames):
            raise ValueError("inference gave nothing")


def built(data: Any) -> Any:
    return DATASETS.build(copy.deepcopy(data))


def draw_detections(model: Any, image: str, result: Any, picture: Path) -> None:
    """Draw as the demos of mmdet's descendants do, with the visualizer of the model's config."""
    visualizer = VISUALIZERS.build(model.cfg.visualizer)
    visualizer.dataset_meta = model.dataset_meta
    options = dict(draw_gt=False, pred_score_thr=0, out_file=str(picture))
    visualizer.add_datasample("result", imread(image, channel_order="rgb"), result, **options)


def _collated(samples: list[Any], loader: Any) -> Any:
    options = dict(loader.get("collate_fn") or dict(type="pseudo_collate"))
    name = options.pop("type")
    with FUNCTIONS.switch_scope_and_registry(None) as functions:
        # mmengine's own come first, since mmaction2's registry of functions cannot be searched.
        return (FUNCTIONS.get(name) or functions.get(name))(samples, **options)
