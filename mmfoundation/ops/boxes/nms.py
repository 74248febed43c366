"""Non-maximum suppression of axis-aligned boxes: greedy, soft, by class, and as groups.

Boxes are (x1, y1, x2, y2). Equal scores keep their input order, and NaN scores come last. A box
that is empty, inverted or not finite has an IoU of zero with every other.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._operator import is_under_function_mode
from mmfoundation.ops._tensors import accumulation_dtype, check_choice, check_range, check_tensor
from mmfoundation.ops.boxes import _onnx
from mmfoundation.ops.boxes._suppression import (
    MOST_BOXES,
    check_candidates,
    groups,
    label_keys,
    rank,
    with_scores,
)
from mmfoundation.ops.rotated.nms_rotated import nms_quadri, nms_rotated
from mmfoundation.utils import deprecated_api_warning

__all__ = ["batched_nms", "nms", "nms_match", "soft_nms"]

Array = TypeVar("Array", Tensor, np.ndarray)

_DECAYS = ("naive", "linear", "gaussian")


@deprecated_api_warning({"iou_thr": "iou_threshold"})
def nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Array, Array]:
    """Keep each box unless a kept box with a better score overlaps it by more than `iou_threshold`.

    Equal scores keep their input order, and NaN scores come last. A box that is empty, inverted or not finite
    overlaps nothing. The kept rows carry gradients to `boxes` and `scores`.

    Memory is proportional to the number of boxes, which may be up to 2³¹ - 1024. Large sets are indexed by
    their centres, so time grows with the number of pairs that lie near each other. At a threshold close to 0,
    one huge box makes every pair count as near. On CUDA the call waits for the device once, to learn how many
    boxes were kept.

    Args:
        boxes: (N, 4), a tensor or a numpy array. The results are of the same kind.
        scores: (N,).
        iou_threshold: A box with exactly this IoU is kept.
        offset: 1 if x2 and y2 name the last pixel inside a box, 0 if they lie on its edge.
        score_threshold: If positive, only boxes that score higher take part.
        max_num: If positive, at most this many boxes are returned.

    Returns:
        The (K, 5) kept boxes with their scores, best first, and their (K,) indices.
    """
    settings = iou_threshold, offset, score_threshold, max_num
    return _like(boxes, _greedy(_as_tensor(boxes), _as_tensor(scores), None, *settings))


@deprecated_api_warning({"iou_thr": "iou_threshold"})
def soft_nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
) -> tuple[Array, Array]:
    """Pick the best box, lower the scores of those that overlap it, and repeat (Bodla et al., 2017).

    The result has no gradient. Boxes are picked one after another, so time grows with the square of their
    number, and on CUDA each class is handled by one block of threads.

    Args:
        boxes: (N, 4), a tensor or a numpy array. The results are of the same kind.
        scores: (N,).
        iou_threshold: The IoU from which "naive" and "linear" lower a score.
        sigma: The width of "gaussian".
        min_score: A box whose score is or falls below this, or is NaN, is dropped.
        method: A score's factor: "naive" 0, "linear" 1 - IoU, or "gaussian" exp(-IoU² / sigma).
        offset: As in `nms`.

    Returns:
        The (K, 5) kept boxes with their lowered scores, best first, and their (K,) indices.
    """
    settings = iou_threshold, sigma, min_score, method, offset
    return _like(boxes, _soft(_as_tensor(boxes), _as_tensor(scores), None, *settings))


def batched_nms(
    boxes: Tensor,
    scores: Tensor,
    idxs: Tensor,
    nms_cfg: Mapping[str, Any] | None,
    class_agnostic: bool = False,
) -> tuple[Tensor, Tensor]:
    """Suppress within each class. Boxes are not shifted apart, so any coordinates and dtype are safe.

    Args:
        boxes: (N, 4), or as the type needs them.
        scores: (N,).
        idxs: (N,) the class of each box.
        nms_cfg: `type` ("nms" by default, "soft_nms", "nms_rotated" or "nms_quadri") and that function's
            arguments. It may also hold `max_num`, `class_agnostic`, and `split_thr`, which changes nothing.
            None only sorts.
        class_agnostic: Whether to treat all boxes as one class.

    Returns:
        The K kept boxes with their scores, best first, and their (K,) indices.
    """
    if nms_cfg is None:
        check_tensor("boxes", boxes, ("N", "D"))
        check_tensor("scores", scores, (boxes.size(0),), beside=boxes)
        order = rank(scores)
        return with_scores(boxes[order], scores[order]), order
    settings = dict(nms_cfg)
    kind = settings.pop("type", "nms")
    kind = getattr(kind, "__name__", kind)  # mmengine's pure-Python configs give the function itself
    check_choice("the type in nms_cfg", kind, _BY_CLASS)
    settings.pop("split_thr", None)
    labels = None if settings.pop("class_agnostic", class_agnostic) else idxs
    return _BY_CLASS[kind](boxes, scores, labels, **settings)


def nms_match(dets: Array, iou_threshold: float) -> list[Array]:
    """Group each box with the best kept box that overlaps it by at least `iou_threshold`.

    The length of the result depends on the data, so `torch.compile` cannot hold this function in one graph.
    It can hold the operator `torch.ops.mmfoundation.nms_match`.

    Args:
        dets: (N, 5) boxes with their scores, a tensor or a numpy array.
        iou_threshold: Unlike in `nms`, a box with exactly this IoU joins the group.

    Returns:
        The indices of each group, best first, as are the groups.
    """
    rows = _as_tensor(dets)
    if isinstance(rows, Tensor) and rows.shape == (0,):
        return []
    check_tensor("dets", rows, ("N", 5))
    order, leaders = _nms_match(rows.detach()[:, :4], rows.detach()[:, 4], float(iou_threshold))
    leaders, by_group = leaders.sort(stable=True)
    sizes = leaders.unique(return_counts=True)[1]
    return list(_like(dets, order[by_group].split(sizes.tolist())))


def _greedy(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Tensor, Tensor]:
    if is_under_function_mode(boxes):
        args = boxes, scores, labels, iou_threshold, offset, score_threshold, max_num
        return handle_torch_function(_greedy, args[:1], *args)
    settings = float(iou_threshold), offset, float(score_threshold), max_num if max_num > 0 else MOST_BOXES
    if not (_has_gradient(boxes) or _has_gradient(scores)):
        return _nms(boxes, scores, labels, *settings)
    _, keep = _nms(_detached(boxes), _detached(scores), labels, *settings)
    return with_scores(boxes[keep], scores[keep]), keep


def _soft(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
    max_num: int = -1,
) -> tuple[Tensor, Tensor]:
    check_choice("method", method, _DECAYS)
    settings = float(iou_threshold), float(sigma), float(min_score), _DECAYS.index(method), offset
    dets, keep = _soft_nms(_detached(boxes), _detached(scores), labels, *settings)
    return (dets[:max_num], keep[:max_num]) if max_num > 0 else (dets, keep)


def _polygons(
    function: Callable[..., Any],
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor | None,
    max_num: int = -1,
    **settings: Any,
) -> tuple[Tensor, Tensor]:
    dets, keep = function(boxes, scores, labels=labels, **settings)
    return (dets[:max_num], keep[:max_num]) if max_num > 0 else (dets, keep)


_with_old_names = deprecated_api_warning({"iou_thr": "iou_threshold"}, "batched_nms")
_BY_CLASS: dict[str, Callable[..., tuple[Tensor, Tensor]]] = {
    "nms": _with_old_names(_greedy),
    "soft_nms": _with_old_names(_soft),
    "nms_rotated": partial(_with_old_names(_polygons), nms_rotated),
    "nms_quadri": partial(_with_old_names(_polygons), nms_quadri),
}


def _as_tensor(array: Any) -> Any:
    return torch.from_numpy(np.array(array, order="C")) if isinstance(array, np.ndarray) else array


def _like(given: Any, results: tuple[Tensor, ...]) -> Any:
    return tuple(each.numpy(force=True) for each in results) if isinstance(given, np.ndarray) else results


def _has_gradient(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and tensor.requires_grad


def _detached(tensor: Any) -> Any:
    return tensor.detach() if _has_gradient(tensor) else tensor


def _iou(box: Tensor, boxes: Tensor, offset: int) -> Tensor:
    sides = torch.minimum(box[2:], boxes[:, 2:]) - torch.maximum(box[:2], boxes[:, :2]) + offset
    shared = sides.clamp(min=0).prod(1)
    union = (box[2:] - box[:2] + offset).prod() + (boxes[:, 2:] - boxes[:, :2] + offset).prod(1) - shared
    return (shared / union).nan_to_num(0)


def _groups(
    boxes: Tensor, joins: Callable[[Tensor], Tensor], labels: Tensor | None, offset: int
) -> Iterator[Tensor]:
    return groups(boxes, lambda box, others: joins(_iou(box, others, offset)), labels)


def _one_dtype(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    if boxes.dtype != scores.dtype:
        dtype = torch.promote_types(boxes.dtype, scores.dtype)
        boxes, scores = boxes.to(dtype), scores.to(dtype)
    return boxes.contiguous(), scores.contiguous()


def _widened(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    boxes, scores = _one_dtype(boxes, scores)
    return boxes.to(accumulation_dtype(boxes)), scores.to(accumulation_dtype(boxes))


def _check(boxes: Tensor, scores: Tensor, labels: Tensor | None, iou_threshold: float, offset: int) -> None:
    check_tensor("boxes", boxes, ("N", 4))
    check_candidates(boxes, scores, labels, iou_threshold)
    check_choice("offset", offset, (0, 1))


class _Selection(Op):
    """An op that returns some of the boxes, and their indices."""

    @staticmethod
    def fake(boxes: Tensor, scores: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
        kept = torch.library.get_ctx().new_dynamic_size()
        dtype = torch.promote_types(boxes.dtype, scores.dtype)
        return boxes.new_empty((kept, 5), dtype=dtype), boxes.new_empty(kept, dtype=torch.int64)

    def forward(  # type: ignore[override]
        self, kernels: Kernels, boxes: Tensor, scores: Tensor, labels: Tensor | None, *settings: float
    ) -> tuple[Tensor, Tensor]:
        return getattr(kernels, self.name)(*_one_dtype(boxes, scores), label_keys(labels), *settings)


def _example_boxes(device: torch.device) -> tuple[Tensor, Tensor]:
    corners = 100 * torch.rand(300, 2, device=device)
    return torch.cat([corners, corners + 10 + 20 * torch.rand_like(corners)], 1), torch.rand(
        300, device=device
    )


class _NMS(_Selection):
    name = "nms"
    onnx = staticmethod(_onnx.nms)

    @staticmethod
    def reference(
        boxes: Tensor,
        scores: Tensor,
        labels: Tensor | None,
        iou_threshold: float,
        offset: int,
        score_threshold: float,
        limit: int,
    ) -> tuple[Tensor, Tensor]:
        wide_boxes, wide_scores = _widened(boxes, scores)
        order = rank(wide_scores)
        if score_threshold > 0:
            order = order[wide_scores[order] > score_threshold]
        ranked_labels = None if labels is None else labels[order]
        found = _groups(wide_boxes[order], lambda iou: iou > iou_threshold, ranked_labels, offset)
        keep = order[[int(group[0]) for group in found][:limit]]
        return with_scores(boxes[keep], scores[keep]), keep

    @staticmethod
    def check(
        boxes: Tensor, scores: Tensor, labels: Tensor | None, threshold: float, offset: int, *_: float
    ) -> None:
        _check(boxes, scores, labels, threshold, offset)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return *_example_boxes(device), torch.randint(3, (300,), device=device), 0.3, 0, 0.1, 200


class _SoftNMS(_Selection):
    name = "soft_nms"

    @staticmethod
    def reference(
        boxes: Tensor,
        scores: Tensor,
        labels: Tensor | None,
        iou_threshold: float,
        sigma: float,
        min_score: float,
        method: int,
        offset: int,
    ) -> tuple[Tensor, Tensor]:
        wide_boxes, decayed = (each.clone() for each in _widened(boxes, scores))
        picked = torch.zeros_like(decayed, dtype=torch.bool)
        waiting = (decayed >= min_score).nonzero()[:, 0]
        while len(waiting):
            best = waiting[decayed[waiting].argmax()]
            picked[best] = True
            waiting = waiting[waiting != best]
            iou = _iou(wide_boxes[best], wide_boxes[waiting], offset)
            if _DECAYS[method] == "gaussian":
                factor = (-(iou * iou) / sigma).exp()
            else:
                factor = torch.where(iou < iou_threshold, 1, 1 - iou if _DECAYS[method] == "linear" else 0)
            decayed[waiting] *= factor if labels is None else factor.where(labels[waiting] == labels[best], 1)
            waiting = waiting[decayed[waiting] >= min_score]
        order = rank(decayed)
        keep = order[picked[order]]
        return with_scores(boxes[keep], decayed[keep]).to(
            torch.promote_types(boxes.dtype, scores.dtype)
        ), keep

    @staticmethod
    def check(
        boxes: Tensor,
        scores: Tensor,
        labels: Tensor | None,
        iou_threshold: float,
        sigma: float,
        min_score: float,
        method: int,
        offset: int,
    ) -> None:
        _check(boxes, scores, labels, iou_threshold, offset)
        check_range("min_score", min_score, -math.inf, math.inf)
        if _DECAYS[method] == "gaussian":
            check_range("sigma", sigma, 1e-30, math.inf)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return (
            *_example_boxes(device),
            torch.arange(300, device=device) % 2,
            0.3,
            0.5,
            0.05,
            _DECAYS.index("linear"),
            0,
        )


class _NMSMatch(Op):
    """Returns the boxes' indices, best first, and for each the place in that order of its group's first."""

    name = "nms_match"

    @staticmethod
    def reference(boxes: Tensor, scores: Tensor, iou_threshold: float) -> tuple[Tensor, Tensor]:
        boxes, scores = _widened(boxes, scores)
        order = rank(scores)
        leaders = torch.empty_like(order)
        for group in _groups(boxes[order], lambda iou: iou >= iou_threshold, None, 0):
            leaders[group] = group[0]
        return order, leaders

    @staticmethod
    def check(boxes: Tensor, scores: Tensor, iou_threshold: float) -> None:
        _check(boxes, scores, None, iou_threshold, 0)

    @staticmethod
    def fake(boxes: Tensor, scores: Tensor, *_: float) -> tuple[Tensor, Tensor]:
        order = scores.new_empty(scores.shape, dtype=torch.int64)
        return order, torch.empty_like(order)

    @staticmethod
    def forward(
        kernels: Kernels, boxes: Tensor, scores: Tensor, iou_threshold: float
    ) -> tuple[Tensor, Tensor]:
        order, leaders = _NMSMatch.fake(boxes, scores)
        kernels.nms_match(*_one_dtype(boxes, scores), iou_threshold, order, leaders)
        return order, leaders

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return *_example_boxes(device), 0.3


_nms, _soft_nms, _nms_match = _NMS(), _SoftNMS(), _NMSMatch()
