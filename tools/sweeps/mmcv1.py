"""What the repos of the mmcv 1 generation share, and the two that only build."""

from typing import Any

from torch import nn

from mmfoundation.config import Config
from sweeps.repo import Repo, drop_weights


class Mmcv1Repo(Repo):
    def load(self, config: str) -> Any:
        cfg = Config.fromfile(self.root / "configs" / config)
        drop_weights(cfg.model)
        return cfg


def run_once(cfg: Any, work_dir: str) -> None:
    """Set what tools/train.py would, for one pass over the data with nothing loaded or saved."""
    cfg.update(work_dir=work_dir, seed=0, gpu_ids=[0], device="cpu", workflow=[("train", 1)])
    cfg.update(load_from=None, resume_from=None, checkpoint_config=None)
    cfg.log_config = dict(interval=1, hooks=[dict(type="TextLoggerHook")])
    # torch multiplies float16 matrices very slowly on most CPUs.
    cfg.fp16, cfg.optimizer_config = None, dict(grad_clip=cfg.optimizer_config.get("grad_clip"))
    if "total_epochs" in cfg:
        cfg.total_epochs = 1
    if "runner" in cfg:
        cfg.runner["max_iters" if "max_iters" in cfg.runner else "max_epochs"] = 1


class Classification(Mmcv1Repo):
    def build(self, cfg: Any) -> nn.Module:
        from mmcls.models import build_classifier

        return build_classifier(cfg.model)


class Segmentation(Mmcv1Repo):
    def build(self, cfg: Any) -> nn.Module:
        from mmseg.models import build_segmentor

        return build_segmentor(cfg.model, train_cfg=cfg.get("train_cfg"), test_cfg=cfg.get("test_cfg"))
