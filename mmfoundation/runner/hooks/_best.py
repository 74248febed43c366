"""What a resumed run knows of the best score so far. It lies in `hook_msgs`, as in mmcv."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from mmfoundation.checkpoint import lazy_load
from mmfoundation.runner.hooks._output import messages_of
from mmfoundation.runner.hooks.protocol import RunnerLike

__all__ = ["file_name", "recall"]


def file_name(metric: str, when: str) -> str:
    return f"best_{metric}_{when}.pth".replace("/", "_")


def recall(runner: RunnerLike, metric: str, is_better: Callable[[Any, Any], bool], folder: str) -> None:
    """Forget a best score of another metric, and learn of those that came after the resumed checkpoint."""
    messages = messages_of(runner)
    pattern = re.compile(re.escape(file_name(metric, "WHEN")).replace("WHEN", r"(?:epoch|iter)_\d+"))
    if (path := messages.get("best_ckpt")) and not pattern.fullmatch(os.path.basename(path)):
        runner.logger.warning(
            f"{path} was the best by another metric than {metric}, so its score is forgotten"
        )
        del messages["best_ckpt"]
        messages.pop("best_score", None)
    for path, score in _later_bests(runner, pattern, folder):
        if "best_score" not in messages or is_better(score, messages["best_score"]):
            messages.update(best_score=score, best_ckpt=path)


def _later_bests(runner: RunnerLike, pattern: re.Pattern[str], folder: str) -> Iterator[tuple[str, float]]:
    """A step is saved before it is evaluated, so only the best file itself can tell of that evaluation.

    In this run's own folder, those of later steps count too: nothing worse may take their place.
    """
    if runner._files.origin is None:
        return
    origin, iteration = runner._files.origin
    for place in dict.fromkeys([folder, os.path.dirname(os.path.abspath(origin))]):
        for name in filter(pattern.fullmatch, os.listdir(place) if os.path.isdir(place) else ()):
            path = os.path.join(place, name)
            with suppress(KeyError), lazy_load(path) as checkpoint:
                meta = checkpoint["meta"]
                if meta["iter"] == iteration or (place == folder and meta["iter"] > iteration):
                    yield path, meta["hook_msgs"]["best_score"]
