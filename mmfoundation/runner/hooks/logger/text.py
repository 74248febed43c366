"""The text log and the JSON log, in the layouts that tools written for mmcv read."""

import json
import math
import os
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch

from mmfoundation.fileio import FileClient
from mmfoundation.regression.logs import LOG_VERSION
from mmfoundation.runner.hooks.hook import HOOKS
from mmfoundation.runner.hooks.logger.base import LoggerHook
from mmfoundation.runner.hooks.logger.memory_use import memory_use
from mmfoundation.runner.hooks.protocol import RunnerLike
from mmfoundation.utils import is_method_overridden, scandir
from mmfoundation.utils._claims import numbered

__all__ = ["TextLoggerHook"]

_POSITION = ("mode", "epoch", "iter")
_COSTS = ("time", "data_time", "memory", "memory_allocated", "throughput")


@HOOKS.register_module()
class TextLoggerHook(LoggerHook):
    """Writes a line to the runner's logger, and the same figures to `<timestamp>.log.json`.

    Args:
        interval_exp_name: Repeat `runner.meta["exp_name"]` every so many iterations.
        out_dir: At the end, copy logs to a folder in this one, named like the work directory.
        out_suffix: The endings of the files to copy.
        keep_local: Keep those files in the work directory too.
        file_client_args: Arguments of the `FileClient` for `out_dir`. By default its prefix decides.
    """

    def __init__(
        self,
        by_epoch: bool = True,
        interval: int = 10,
        ignore_last: bool = True,
        reset_flag: bool = False,
        interval_exp_name: int = 1000,
        out_dir: str | None = None,
        out_suffix: str | tuple[str, ...] = (".log.json", ".log", ".py"),
        keep_local: bool = True,
        file_client_args: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(interval, ignore_last, reset_flag, by_epoch)
        if out_dir is not None:
            self.file_client = FileClient.infer_client(file_client_args, out_dir)
        elif file_client_args is not None:
            raise ValueError("file_client_args is for out_dir, which is not given")
        self.interval_exp_name = interval_exp_name
        self.out_dir, self.keep_local, self.file_client_args = out_dir, keep_local, file_client_args
        self.out_suffix = out_suffix if isinstance(out_suffix, str) else tuple(out_suffix)
        self.json_log_path: str | None = None
        #: The iteration at which this run began, and the seconds of training that it has logged since.
        self.start_iter, self.time_sec_tot = 0, 0.0
        self._timed_iters = 0

    def before_run(self, runner: RunnerLike) -> None:
        super().before_run(runner)
        self.start_iter = runner.iter
        if runner.work_dir and self.json_log_path != _json_path(runner):
            if runner.rank == 0:
                _claim_timestamp(runner)
            self.json_log_path = _json_path(runner)
        runner.logger.info(f"Log version: {LOG_VERSION}")
        # A resumed run's meta has an epoch, by which analysers would take this line for a record.
        meta = {name: value for name, value in (runner.meta or {}).items() if name not in _POSITION}
        self._dump_log({**meta, "log_version": LOG_VERSION}, runner)

    def log(self, runner: RunnerLike) -> dict[str, Any]:
        output = runner.log_buffer.output
        record: dict[str, Any] = {
            "mode": self.get_mode(runner),
            "epoch": self.get_epoch(runner),
            "iter": output.pop("eval_iter_num", self.get_iter(runner, inner_iter=True)),
        }
        if runner.optimizer:
            rates = runner.current_lr()
            record["lr"] = {k: v[0] for k, v in rates.items()} if isinstance(rates, dict) else rates[0]
        if record["mode"] == "train":
            record.update(self._memory_fields(runner))
        record.update(output)
        self._log_info(record, runner)
        self._dump_log(record, runner)
        return record

    def after_run(self, runner: RunnerLike) -> None:
        if self.out_dir is None or not runner.work_dir or runner.rank != 0:
            return
        source = Path(runner.work_dir)
        target = self.file_client.join_path(self.out_dir, source.name)
        if os.path.isdir(target) and source.samefile(target):
            return  # They are there already, and must not be removed.
        runner.logger.info(f"Copying the logs to {target}")
        for name in list(scandir(source, self.out_suffix, recursive=True)):
            self.file_client.put((source / name).read_bytes(), self.file_client.join_path(target, name))
            if not self.keep_local:
                (source / name).unlink()

    def _get_max_memory(self, runner: RunnerLike) -> int:
        """The peak in MiB, on the rank that has most. All ranks call it."""
        return memory_use(runner.model).get("memory", 0)

    def _memory_fields(self, runner: RunnerLike) -> dict[str, int]:
        # An override of _get_max_memory takes a GPU for granted, and may be there to spare the ranks a wait.
        if torch.cuda.is_available() and is_method_overridden("_get_max_memory", TextLoggerHook, self):
            return {"memory": self._get_max_memory(runner)}
        return memory_use(runner.model)

    def _log_info(self, log_dict: dict[str, Any], runner: RunnerLike) -> None:
        name = (runner.meta or {}).get("exp_name")
        ends_epoch = self.by_epoch and self.end_of_epoch(runner)
        if name and (ends_epoch or self.every_n_iters(runner, self.interval_exp_name)):
            runner.logger.info(f"Exp name: {name}")

        mode, epoch, step = (log_dict[key] for key in _POSITION)
        fields = {key: value for key, value in log_dict.items() if key not in (*_POSITION, "lr", *_COSTS)}
        if mode != "train":
            head = f"Epoch({mode}) [{epoch}][{step}]" if self.by_epoch else f"Iter({mode}) [{step}]"
        else:
            fields = self._progress_fields(log_dict, runner) | fields
            head = f"Iter [{step}/{runner.max_iters}]"
            if self.by_epoch:
                head = f"Epoch [{epoch}][{step}/{len(runner.data_loader)}]"
        runner.logger.info(f"{head}\t" + ", ".join(f"{key}: {_as_text(x)}" for key, x in fields.items()))

    def _progress_fields(self, log_dict: dict[str, Any], runner: RunnerLike) -> dict[str, Any]:
        """What opens a line of training: the learning rates, the time left, and the costs."""
        lr = log_dict.get("lr", {})
        rates = {f"lr_{name}": rate for name, rate in lr.items()} if isinstance(lr, dict) else {"lr": lr}
        iters = max(self.interval, 1)
        self.time_sec_tot += log_dict["time"] * iters
        self._timed_iters += iters
        seconds_left = (runner.max_iters - runner.iter - 1) * self.time_sec_tot / self._timed_iters
        return {
            **{name: f"{rate:.3e}" for name, rate in rates.items()},
            "eta": timedelta(seconds=int(seconds_left)),
            **{name: log_dict[name] for name in _COSTS if name in log_dict},
        }

    def _dump_log(self, log_dict: dict[str, Any], runner: RunnerLike) -> None:
        if runner.rank == 0 and self.json_log_path:
            line = json.dumps({str(key): self._round_float(x) for key, x in log_dict.items()}, default=str)
            with open(self.json_log_path, "a", encoding="utf-8") as file:
                file.write(f"{line}\n")

    def _round_float(self, items: Any) -> Any:
        """One entry of a record, as the JSON log has it."""
        return _as_json(items)


def _json_path(runner: RunnerLike) -> str:
    return os.path.join(runner.work_dir or "", f"{runner.timestamp}.log.json")


def _claim_timestamp(runner: RunnerLike) -> None:
    """Create the JSON log. Of runs that start in one folder and second, the later ones get a number."""
    for timestamp in numbered(runner.timestamp):
        runner.timestamp = timestamp
        with suppress(FileExistsError):
            Path(_json_path(runner)).touch(exist_ok=False)
            return


def _decimals(value: float, digits: int) -> int:
    """The decimals that show `digits` significant ones, and never fewer: a small loss must not read as 0."""
    if value == 0 or not math.isfinite(value):
        return digits
    return max(digits, digits - 1 - math.floor(math.log10(abs(value))))


def _as_plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _as_text(value: Any) -> str:
    value = _as_plain(value)
    if not isinstance(value, float):
        return str(value)
    decimals = _decimals(value, 4)
    return f"{value:.{decimals}f}" if decimals <= 12 else f"{value:.3e}"


def _as_json(value: Any) -> Any:
    value = _as_plain(value)
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    return round(value, _decimals(value, 5)) if isinstance(value, float) else value
