"""Score the model on held-out data as the training goes on, and keep its best checkpoint."""

import math
import operator
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch.distributed as dist
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.data import DataLoader

from mmfoundation.engine import multi_gpu_test, single_gpu_test
from mmfoundation.runner.hooks import _best
from mmfoundation.runner.hooks._output import messages_of, resolve_out_dir
from mmfoundation.runner.hooks.hook import Hook
from mmfoundation.runner.hooks.logger.base import loggers_of
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import StrPath

__all__ = ["DistEvalHook", "EvalHook"]


class EvalHook(Hook):
    """Runs the model over a loader, and logs what its data set's `evaluate(results)` returns.

    Evaluation does not move the training's random state. Register the hook before the loggers, at "LOW".

    Args:
        dataloader: The data to score on.
        start: The first epoch or iteration, from 1, after which to evaluate. A run that begins at or past it
            also evaluates as it begins.
        interval: Evaluate after every so many epochs or iterations.
        by_epoch: Count epochs, not iterations.
        save_best: The metric by which to keep the best checkpoint, or "auto" for the first one.
        rule: "greater" or "less": which is better. By default it follows from the metric's name.
        test_fn: `test_fn(model, dataloader)` gives the results; by default `engine.single_gpu_test`.
        greater_keys: Names, or parts of names, of metrics where greater is better. Letter case is ignored.
        less_keys: The same, where less is better.
        out_dir: As for `CheckpointHook`.
        file_client_args: As for `CheckpointHook`.
        **eval_kwargs: Arguments for `evaluate`.
    """

    rule_map: ClassVar[dict[str, Callable[[Any, Any], bool]]] = {"greater": operator.gt, "less": operator.lt}
    init_value_map: ClassVar[dict[str, float]] = {"greater": -math.inf, "less": math.inf}
    _default_greater_keys: ClassVar = ["acc", "top", "AR@", "auc", "precision", "mAP", "mDice", "mIoU"]
    _default_less_keys: ClassVar = ["loss", "error"]
    #: What a subclass lists here counts as well as the defaults.
    greater_keys: Sequence[str] = ()
    less_keys: Sequence[str] = ()
    _on_all_ranks = _has_recalled_best = False

    def __init__(
        self,
        dataloader: DataLoader,
        start: int | None = None,
        interval: int = 1,
        by_epoch: bool = True,
        save_best: str | None = None,
        rule: str | None = None,
        test_fn: Callable[..., Any] | None = None,
        greater_keys: str | Sequence[str] | None = None,
        less_keys: str | Sequence[str] | None = None,
        out_dir: StrPath | None = None,
        file_client_args: dict[str, Any] | None = None,
        **eval_kwargs: Any,
    ) -> None:
        if not isinstance(dataloader, DataLoader):
            raise TypeError(f"dataloader must be a DataLoader, got {type(dataloader).__name__}")
        if interval < 1:
            raise ValueError(f"interval must be at least 1, got {interval}")
        if start is not None and start < 0:
            raise ValueError(f"start must not be negative, got {start}")
        if not isinstance(save_best, str | None):
            raise TypeError(f"save_best must be a metric's name, 'auto' or None, got {save_best!r}")
        self.dataloader: Any = dataloader
        self.start, self.interval, self.by_epoch = start, interval, by_epoch
        self.test_fn: Callable[..., Any] = test_fn or (
            multi_gpu_test if self._on_all_ranks else single_gpu_test
        )
        self.eval_kwargs = eval_kwargs
        self.greater_keys = _names(greater_keys, [*self.greater_keys, *self._default_greater_keys])
        self.less_keys = _names(less_keys, [*self.less_keys, *self._default_less_keys])
        self.out_dir: Any = out_dir
        self.file_client_args = file_client_args
        self.initial_flag = True
        self.save_best = save_best
        self.best_ckpt_path: str | None = None
        self.rule: Any = rule
        self.key_indicator: Any = save_best
        if save_best:
            self._init_rule(rule, save_best)

    def before_run(self, runner: RunnerLike) -> None:
        if self.save_best or self.out_dir or runner.work_dir:  # Subclasses save files of their own there.
            self.file_client, self.out_dir = resolve_out_dir(runner, self.out_dir, self.file_client_args)
        if self.save_best:
            self.best_ckpt_path = messages_of(runner).get("best_ckpt")

    def before_train_epoch(self, runner: RunnerLike) -> None:
        if self.by_epoch and self._begins_past_start(runner.epoch):
            self.after_train_epoch(runner)
            _log_scores(runner)

    def before_train_iter(self, runner: RunnerLike) -> None:
        if not self.by_epoch and self._begins_past_start(runner.iter):
            self.after_train_iter(runner)
            _log_scores(runner)

    def after_train_epoch(self, runner: RunnerLike) -> None:
        if self.by_epoch and self._should_evaluate(runner):
            self._pause_and_evaluate(runner)

    def after_train_iter(self, runner: RunnerLike) -> None:
        if self.by_epoch or not self._should_evaluate(runner):
            return
        if runner.log_buffer.val_history.keys() - {"data_time"}:  # They would be logged as the evaluation's.
            for logger in loggers_of(runner):
                logger.after_train_iter(runner)
        runner.log_buffer.clear()
        self._pause_and_evaluate(runner)

    def evaluate(self, runner: RunnerLike, results: Any) -> Any:
        """Hand the metrics of `results` to the loggers, and return the one that `save_best` names."""
        metrics = self.dataloader.dataset.evaluate(results, logger=runner.logger, **self.eval_kwargs)
        runner.log_buffer.output.update(metrics)
        runner.log_buffer.ready = True
        if not self.save_best:
            return None
        if not metrics:  # as from a detector that finds nothing yet
            runner.logger.warning("The evaluation gave no metrics, so this cannot be the best checkpoint")
            return None
        if self.key_indicator == "auto":
            self._init_rule(self.rule, next(iter(metrics)))
        if self.key_indicator not in metrics:
            raise KeyError(f"save_best is {self.key_indicator!r}, but the metrics are {list(metrics)}")
        return metrics[self.key_indicator]

    def _init_rule(self, rule: str | None, key_indicator: str) -> None:
        if rule is None and key_indicator != "auto":
            rule = self._infer_rule(key_indicator)
        if rule is not None and rule not in self.rule_map:
            raise KeyError(f"rule must be one of {list(self.rule_map)} or None, got {rule!r}")
        self.rule, self.key_indicator = rule, key_indicator
        if rule is not None:
            self.compare_func = self.rule_map[rule]

    def _infer_rule(self, metric: str) -> str:
        name = re.sub(r"[a-z]{2,}map", "", metric).lower()  # A heatmap is no mAP.
        for matches in (operator.eq, operator.contains):  # A whole name counts before a part.
            by_rule = {"greater": self.greater_keys, "less": self.less_keys}
            text = metric.lower() if matches is operator.eq else name
            rules = [
                rule for rule, keys in by_rule.items() if any(matches(text, key.lower()) for key in keys)
            ]
            if len(rules) == 1:
                return rules[0]
        raise ValueError(f"is a greater or a lesser {metric!r} better? Give rule='greater' or rule='less'")

    def _begins_past_start(self, finished: int) -> bool:
        is_first, self.initial_flag = self.initial_flag, False
        return is_first and self.start is not None and finished >= self.start

    def _should_evaluate(self, runner: RunnerLike) -> bool:
        since_start = 1 + (runner.epoch if self.by_epoch else runner.iter) - (self.start or 0)
        return since_start >= 0 and since_start % self.interval == 0

    def _pause_and_evaluate(self, runner: RunnerLike) -> None:
        modes = {module: module.training for module in runner.model.modules()}
        with runner.paused(all_ranks=self._on_all_ranks, interruptible=True):
            self._do_evaluate(runner)
        for module, training in modes.items():  # An epoch runner sets them only as an epoch begins.
            module.training = training

    def _do_evaluate(self, runner: RunnerLike) -> None:
        self._score(runner, self.test_fn(runner.model, self.dataloader))

    def _score(self, runner: RunnerLike, results: Any) -> None:
        runner.log_buffer.output["eval_iter_num"] = len(self.dataloader)  # how loggers know an evaluation
        if (score := self.evaluate(runner, results)) is not None:
            self._save_ckpt(runner, score)

    def _save_ckpt(self, runner: RunnerLike, key_score: Any) -> None:
        if key_score is None:  # Subclasses pass on whatever `evaluate` returned.
            return
        messages = messages_of(runner)
        if not self._has_recalled_best:  # Not earlier, since "auto" has only now become a name.
            self._has_recalled_best = True
            _best.recall(runner, self.key_indicator, self.compare_func, self.out_dir)
            self.best_ckpt_path = messages.get("best_ckpt")
        if not self.compare_func(key_score, messages.get("best_score", self.init_value_map[self.rule])):
            return
        when = f"epoch_{runner.epoch + 1}" if self.by_epoch else f"iter_{runner.iter + 1}"
        filename = _best.file_name(self.key_indicator, when)
        previous, self.best_ckpt_path = (
            self.best_ckpt_path,
            self.file_client.join_path(self.out_dir, filename),
        )
        messages.update(best_score=float(key_score), best_ckpt=self.best_ckpt_path)
        template = filename.replace("{", "{{").replace("}", "}}")
        with runner._files.saving(self.best_ckpt_path, self.file_client_args):
            runner.save_checkpoint(self.out_dir, filename_tmpl=template, create_symlink=False)
        runner.logger.info(f"The best {self.key_indicator} so far is {key_score:.4f}; saved {filename}")
        # After a resume into another folder, the earlier best belongs to the earlier run.
        if previous and previous != self.best_ckpt_path:
            own = self.file_client.join_path(self.out_dir, os.path.basename(previous))
            if previous == own and self.file_client.isfile(previous):
                runner._files.remove(previous, self.file_client)


class DistEvalHook(EvalHook):
    """An `EvalHook` that every rank has, each with its share of the data. Rank 0 does the scoring.

    Args:
        test_fn: Also takes `tmpdir` and `gpu_collect`; by default `engine.multi_gpu_test`.
        broadcast_bn_buffer: First give every rank the batch-norm statistics of rank 0.
        tmpdir: A folder that all ranks share, for a `test_fn` that needs one.
        gpu_collect: For a `test_fn` that has two ways of collecting the results.
    """

    _on_all_ranks = True

    def __init__(
        self,
        dataloader: DataLoader,
        start: int | None = None,
        interval: int = 1,
        by_epoch: bool = True,
        save_best: str | None = None,
        rule: str | None = None,
        test_fn: Callable[..., Any] | None = None,
        greater_keys: str | Sequence[str] | None = None,
        less_keys: str | Sequence[str] | None = None,
        broadcast_bn_buffer: bool = True,
        tmpdir: str | None = None,
        gpu_collect: bool = False,
        out_dir: StrPath | None = None,
        file_client_args: dict[str, Any] | None = None,
        **eval_kwargs: Any,
    ) -> None:
        shared = dataloader, start, interval, by_epoch, save_best, rule, test_fn, greater_keys, less_keys
        super().__init__(*shared, out_dir, file_client_args, **eval_kwargs)
        self.broadcast_bn_buffer = broadcast_bn_buffer
        self.tmpdir = tmpdir
        self.gpu_collect = gpu_collect

    def _do_evaluate(self, runner: RunnerLike) -> None:
        if self.broadcast_bn_buffer and runner.world_size > 1:
            for norm in runner.model.modules():
                if isinstance(norm, _BatchNorm) and norm.track_running_stats:
                    for statistic in norm.buffers(recurse=False):
                        dist.broadcast(statistic, src=0)
        tmpdir = self.tmpdir or os.path.join(runner.work_dir or os.curdir, ".eval_hook")
        results = self.test_fn(runner.model, self.dataloader, tmpdir=tmpdir, gpu_collect=self.gpu_collect)
        if runner.rank == 0:
            self._score(runner, results)


def _log_scores(runner: RunnerLike) -> None:
    """Now, since the loggers clear them as the epoch begins."""
    for logger in loggers_of(runner):
        logger.after_train_epoch(runner)


def _names(given: str | Sequence[str] | None, default: Sequence[str]) -> Sequence[str]:
    return default if given is None else [given] if isinstance(given, str) else given
