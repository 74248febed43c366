"""What the repos on mmengine share. A step uses the config's own pipelines and optimizer."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

from mmengine import MODELS, Config, MessageHub, init_default_scope
from mmengine.dataset import pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.runner import CheckpointLoader, set_random_seed
from torch import nn

from sweeps.repo import Repo, drop_weights, training

#: Mixed precision is for GPUs, and accumulation would put the step off.
_UNUSED = ("type", "loss_scale", "dtype", "accumulative_counts")


class EngineRepo(Repo):
    checkpoint_loaders = (*Repo.checkpoint_loaders, CheckpointLoader)

    def load(self, config: str) -> Any:
        cfg = Config.fromfile(self.root / "configs" / config)
        drop_weights(cfg.model)
        return cfg

    def build(self, cfg: Any) -> nn.Module:
        init_default_scope(cfg.get("default_scope", self.name))
        model: nn.Module = MODELS.build(cfg.model)
        return model

    @abstractmethod
    def training_batch(self, cfg: Any, folder: Path) -> list[Any]:
        """Made-up samples that have been through the training pipeline. Empty if the config only infers."""

    @abstractmethod
    def test_samples(self, cfg: Any, folder: Path) -> list[Any]:
        """The same for inference, which takes them one after the other."""

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        init_default_scope(self.name)
        MessageHub.get_current_instance().update_info_dict(dict(iter=0, epoch=0, max_iters=1, max_epochs=1))
        batch, samples = self.training_batch(cfg, folder), self.test_samples(cfg, folder)
        model = revert_sync_batchnorm(self.build(cfg))
        model.init_weights()
        model.train()  # which is when backbones freeze their norms
        if batch:
            settings = {key: value for key, value in cfg.optim_wrapper.items() if key not in _UNUSED}
            with training(model):
                model.train_step(pseudo_collate(batch), build_optim_wrapper(model, settings))
        model.requires_grad_(False).eval()
        for sample in samples:
            (result,) = model.test_step(pseudo_collate([sample]))
            frames = getattr(result, "video_data_samples", [result])
            if not all(any(key.startswith("pred_") for key in frame.all_keys()) for frame in frames):
                raise ValueError("inference gave nothing")
