"""COCO's evaluation of boxes and masks, by faster-coco-eval where that is installed."""

import contextlib
import copy
import gc
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from pycocotools.cocoeval import COCOeval

__all__ = ["faster", "without_collecting"]

_SETTINGS = "imgIds", "catIds", "iouThrs", "recThrs", "maxDets", "areaRng", "areaRngLbl", "useCats"
_BY_IMAGE = "evalImgs", "ious"


def faster(evaluator: type) -> type:
    """The class to use in place of `evaluator`. A fork's own stays."""
    return _Evaluator if evaluator is COCOeval and find_spec("faster_coco_eval") else evaluator


def without_collecting(evaluate: Callable[..., Any]) -> Callable[..., Any]:
    """Scoring makes millions of small dicts, which the cycle collector would search again and again."""
    return _collector_paused()(evaluate)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


class _Evaluator(COCOeval):
    """It keeps pycocotools' summary, since the other library's differs where `maxDets` is not the default."""

    def evaluate(self) -> None:
        from faster_coco_eval import COCO, COCOeval_faster

        truth, settings = self.cocoGt, self.params
        is_usual = settings.iouType in ("bbox", "segm") and settings.useSegm is None
        # The other library takes only integers for ids, and pycocotools miscounts an object whose id is 0.
        has_usual_ids = 0 not in truth.anns and all(type(key) is int for key in (*truth.imgs, *truth.cats))
        if not (is_usual and has_usual_ids and len(settings.imgIds) and len(settings.catIds)):
            return super().evaluate()
        other = COCOeval_faster(COCO(truth.dataset), COCO(self.cocoDt.dataset), settings.iouType)
        for name in _SETTINGS:
            setattr(other.params, name, getattr(settings, name))
        other.evaluate()
        for name in _SETTINGS:  # Now sorted.
            setattr(settings, name, getattr(other.params, name))
        self._other, self._paramsEval = other, copy.deepcopy(settings)
        for name in _BY_IMAGE:
            self.__dict__.pop(name, None)

    def accumulate(self, p: Any = None) -> None:
        if p is not None or "evalImgs" in vars(self):
            return super().accumulate(p)
        self._other.accumulate()
        self.eval = {**self._other.eval, "params": self.params}

    def __getattr__(self, name: str) -> Any:
        """Code that reads the results of single images gets pycocotools' own, at its price."""
        if name in _BY_IMAGE:
            super().evaluate()
        return object.__getattribute__(self, name)
