"""Hooks that write the run's figures somewhere."""

from mmfoundation.runner.hooks.logger.base import LoggerHook
from mmfoundation.runner.hooks.logger.mlflow import MlflowLoggerHook
from mmfoundation.runner.hooks.logger.tensorboard import TensorboardLoggerHook
from mmfoundation.runner.hooks.logger.text import TextLoggerHook
from mmfoundation.runner.hooks.logger.wandb import WandbLoggerHook

__all__ = ["LoggerHook", "MlflowLoggerHook", "TensorboardLoggerHook", "TextLoggerHook", "WandbLoggerHook"]
