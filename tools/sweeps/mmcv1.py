"""What the repos of the mmcv 1 generation share. A step uses the config's pipelines, optimizer and hooks."""

from abc import abstractmethod
from pathlib import Path
from typing import Any

from torch import nn

from mmfoundation.compat.devices import get_device
from mmfoundation.config import Config
from mmfoundation.parallel import MMDataParallel
from mmfoundation.runner import set_random_seed
from sweeps.repo import Repo, training


class Mmcv1Repo(Repo):
    config_type = Config

    def prepare(self, cfg: Any, folder: Path) -> None:
        train, test = self.draw(cfg, folder)
        batch = min(cfg.data.get("samples_per_gpu", 2), 2)
        loading = dict(samples_per_gpu=batch, workers_per_gpu=0, persistent_workers=False)
        cfg.data = dict(loading, train=train, val=test, test=test)
        cfg.update(resume_from=None, workflow=[("train", 1)], checkpoint_config=dict(interval=1))
        cfg.log_config = dict(interval=1, hooks=[dict(type="TextLoggerHook")])
        cfg.custom_hooks = [
            hook for hook in cfg.get("custom_hooks") or () if hook.type != "NumClassCheckHook"
        ]
        cfg.setdefault("evaluation", {}).update(interval=1)
        # torch multiplies float16 matrices very slowly on most CPUs, and accumulation would put the step off.
        cfg.fp16, hook = None, cfg.optimizer_config.get("type", "")
        if not hook or "Fp16" in hook or "Cumulative" in hook:
            cfg.optimizer_config = dict(grad_clip=cfg.optimizer_config.get("grad_clip"))
        cfg.update(dict.fromkeys({"total_epochs", "total_iters"}.intersection(cfg), 1))
        if "runner" in cfg:
            cfg.runner["max_iters" if "max_iters" in cfg.runner else "max_epochs"] = 1

    def step(self, cfg: Any, folder: Path) -> None:
        set_random_seed(0)
        self.prepare(cfg, folder)
        # What tools/train.py would set, with nothing saved.
        cfg.update(work_dir=str(folder), seed=0, gpu_ids=[0], device=get_device(), checkpoint_config=None)
        model = self.initialised(cfg).to(cfg.device)
        if cfg.data.train:
            with training(model):
                self.train(model, cfg)
        cfg.data.test.test_mode = True
        self.infer(MMDataParallel(model, cfg.gpu_ids), cfg)

    def initialised(self, cfg: Any) -> nn.Module:
        model: Any = self.build(cfg)
        model.init_weights()
        return model

    @abstractmethod
    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        """Draw data, fit the model to it, and give the data sets to train on, if any, and to test on."""

    @abstractmethod
    def train(self, model: nn.Module, cfg: Any) -> None:
        """Call the repo's own training function."""

    @abstractmethod
    def infer(self, model: nn.Module, cfg: Any) -> None:
        """Call its testing function."""


def expect(count: int, results: Any) -> None:
    if len(results) != count:
        raise ValueError(f"{count} samples gave {len(results)} results")
