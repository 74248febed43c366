"""Log to MLflow."""

import inspect
import re
from typing import Any

import torch

from mmfoundation.parallel import is_module_wrapper
from mmfoundation.runner.dist_utils import master_only
from mmfoundation.runner.hooks.hook import HOOKS
from mmfoundation.runner.hooks.logger.base import LoggerHook
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import import_optional

__all__ = ["MlflowLoggerHook"]

_NOT_IN_NAMES = re.compile(r"[^\w/. -]")  # MLflow refuses a name such as COCO's AR@100.


@HOOKS.register_module()
class MlflowLoggerHook(LoggerHook):
    """Logs numbers to the active MLflow run, or to a new one that it also ends.

    Args:
        exp_name: The experiment, which is created if need be.
        tags: The run's tags.
        params: The run's parameters.
        log_model: Store the model, pickled, at the end.
    """

    def __init__(
        self,
        exp_name: str | None = None,
        tags: dict[str, Any] | None = None,
        params: dict[str, Any] | None = None,
        log_model: bool = True,
        interval: int = 10,
        ignore_last: bool = True,
        reset_flag: bool = False,
        by_epoch: bool = True,
    ) -> None:
        super().__init__(interval, ignore_last, reset_flag, by_epoch)
        self.exp_name, self.tags, self.params, self.log_model = exp_name, tags, params, log_model
        self._owns_run = False
        self.import_mlflow()

    def import_mlflow(self) -> None:
        self.mlflow = import_optional("mlflow", "mlflow")
        if self.log_model:
            self.mlflow_pytorch = import_optional("mlflow.pytorch", "mlflow")

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        if runner.rank != 0:
            return
        if self.exp_name is not None:
            self.mlflow.set_experiment(self.exp_name)
        self._owns_run = self.mlflow.active_run() is None
        if self._owns_run:
            self.mlflow.start_run()
        self.mlflow.set_tags(self.tags or {})
        self.mlflow.log_params(self.params or {})

    @master_only
    def log(self, runner: RunnerLike) -> None:
        tags = self.get_loggable_tags(runner)
        metrics = {_NOT_IN_NAMES.sub("_", tag): float(x) for tag, x in tags.items() if self.is_scalar(x)}
        self.mlflow.log_metrics(metrics, step=self.get_iter(runner))

    @master_only
    def after_run(self, runner: RunnerLike) -> None:
        if self.log_model:
            save = self.mlflow_pytorch.log_model
            # Where there is a choice, the default exports a graph, which takes an example input.
            has_formats = "serialization_format" in inspect.signature(save).parameters
            save(
                runner.model.module if is_module_wrapper(runner.model) else runner.model,
                name="models",
                pip_requirements=[f"torch=={torch.__version__.partition('+')[0]}"],
                **({"serialization_format": "pickle"} if has_formats else {}),
            )
        if self._owns_run:
            self.mlflow.end_run()
