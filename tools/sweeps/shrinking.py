"""Changes to a config that make its step quick, and still lead through all of the model's code."""

from collections.abc import Collection
from typing import Any

from mmfoundation.compat.models import dicts_in

#: The heads' time goes by the number of proposals, and not by the image's size.
_MOST = dict(num=32, max_per_img=32, num_proposals=32, nms_pre=100)
#: Without these least scores, an untrained model's boxes go on to NMS, the mask heads and the trackers.
_LEAST_SCORES = {
    "score_thr",
    "conf_thr",
    "object_mask_thr",
    "obj_score_thr",
    "init_score_thr",
    "init_track_thr",
}


def keep_few_boxes(model: dict[str, Any]) -> None:
    """Have a detector keep a few boxes, whatever their scores."""
    for part in dicts_in(model):
        part.update({key: min(part[key], most) for key, most in _MOST.items() if part.get(key)})
        part.update(dict.fromkeys(_LEAST_SCORES.intersection(part), 0.0))
        if "obj_score_thrs" in part:
            part["obj_score_thrs"] = dict(high=0.0, low=0.0)


def needs_whole_images(model: dict[str, Any]) -> bool:
    """LR-ASPP pools over a fixed 49 x 49 pixels of its features."""
    return any(part.get("type") == "LRASPPHead" for part in dicts_in(model))


def shrink(config: Any, keys: set[str]) -> None:
    """Make the sizes under these keys smaller, at any depth."""
    for part in {id(part): part for part in dicts_in(config)}.values():
        for key in keys.intersection(part):
            part[key] = _smaller(part[key])
        if part.get("type", "").endswith("RandomAffine") and "border" in part:  # It cuts a mosaic in half.
            part["border"] = tuple(-_smaller(-2 * side) // 2 for side in part["border"])


def _smaller(size: Any) -> Any:
    """A multiple of 128, which every pyramid takes. SSD's layers fit no size but its own."""
    if isinstance(size, list | tuple):
        return type(size)(map(_smaller, size))
    if size == 511:  # An hourglass would come down to one pixel, and its batch norms blow the gradients up.
        return 255
    return 128 * max(1, round(size / 640)) if isinstance(size, int) and size > 320 else size


def without_packages(pipeline: list[dict[str, Any]], left_out: Collection[str]) -> list[dict[str, Any]]:
    """An mmdet pipeline that needs neither the transforms `left_out` nor panopticapi, which PyPI lacks."""
    for transform in dicts_in(pipeline):
        if transform.get("type") == "LoadPanopticAnnotations":
            transform.update(type="LoadAnnotations", with_mask=True, with_seg=True)
    return [transform for transform in pipeline if transform["type"] not in left_out]


def innermost(data: Any) -> Any:
    """The first data set inside any that repeat, balance or join others."""
    if isinstance(data, list):
        return innermost(data[0])
    inner = data.get("dataset") or data.get("datasets") or data.get("dataset_cfgs")
    return innermost(inner) if inner else data


def from_files(data: Any) -> list[dict[str, Any]]:
    """A classifier's pipeline that reads image files, as those of CIFAR and MNIST do not."""
    if data.pipeline[0]["type"] == "LoadImageFromFile":
        return data.pipeline
    colours = "grayscale" if data.type == "MNIST" else "color"
    return [dict(type="LoadImageFromFile", color_type=colours), *data.pipeline]
