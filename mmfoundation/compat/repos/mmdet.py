"""Object detection and instance segmentation."""

import functools
from collections.abc import Callable
from itertools import compress
from typing import Any

from mmfoundation.compat.repairs.repair import rewrite, wrap
from mmfoundation.compat.repos import _mmdet_shortcuts
from mmfoundation.compat.repos._devices import DEFAULT_DEVICE, cpu_processes
from mmfoundation.compat.repos._record import Own, Repo
from mmfoundation.compat.repos._reppoints import FLAGS_BESIDE_POINTS

__all__ = [
    "RECORDS",
    "also_outside_the_image",
    "also_without_samples",
    "resuming_its_size",
    "without_padding",
]

_TRANSFORMERS_5 = "it was written for transformers 4"
_BERT = "mmfoundation.compat.runtime.bert"


def also_outside_the_image(paste: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(paste)
    def _do_paste_mask(masks: Any, boxes: Any, img_h: int, img_w: int, skip_empty: bool = True) -> Any:
        # To skip what is empty, it cuts the image down to the boxes, and fails if nothing is left.
        skip_empty = (
            skip_empty and not ((boxes[:, 2:] < 0) | (boxes[:, :2] > boxes.new_tensor([img_w, img_h]))).any()
        )
        return paste(masks, boxes, img_h, img_w, skip_empty)

    return _do_paste_mask


def also_without_samples(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def _forward(self: Any, batch_inputs: Any, batch_data_samples: Any = None) -> Any:
        if batch_data_samples is None:
            from mmdet.structures import DetDataSample

            meta = dict(img_shape=tuple(batch_inputs.shape[2:]))
            batch_data_samples = [DetDataSample(metainfo=meta) for _ in batch_inputs]
        return run(self, batch_inputs, batch_data_samples)

    return _forward


def resuming_its_size(detector: Any) -> Any:
    detector.resumable_attributes = "_input_size", "_progress_in_iter"
    return detector


def without_padding(detect: Callable[..., Any]) -> Callable[..., Any]:
    """An exported graph fills its output up with rows that score zero. PyTorch's results have none."""

    def trimmed(result: Any) -> Any:
        if not isinstance(result, tuple):
            return [boxes[boxes[:, 4] > 0] for boxes in result]
        pairs = zip(*result, strict=True)
        return trimmed(result[0]), [list(compress(masks, boxes[:, 4] > 0)) for boxes, masks in pairs]

    @functools.wraps(detect)
    def forward(*args: Any, **kwargs: Any) -> Any:
        return list(map(trimmed, detect(*args, **kwargs)))

    return forward


_MASKS = Own(
    "models/roi_heads/mask_heads/fcn_mask_head.py",
    wrap(
        "on the CPU, it fails on the mask of a box that lies outside the image",
        "_do_paste_mask",
        also_outside_the_image,
    ),
    versions=">=2",
)
_FOCAL_BACKGROUND = Own(
    "models/losses/focal_loss.py",
    rewrite(
        "on the CPU, its focal loss refuses the label -1, which on a GPU is background",
        "F.one_hot(target, num_classes=num_classes + 1)",
        "F.one_hot(target.masked_fill(target < 0, num_classes), num_classes=num_classes + 1)",
    ),
    versions=">=2.14",
)
_FIRST = (
    _MASKS,
    _FOCAL_BACKGROUND,
    Own("models/dense_heads/reppoints_head.py", FLAGS_BESIDE_POINTS, versions=">=2.19"),
    Own(
        "models/detectors/yolox.py",
        wrap("a resumed run forgets the size that it was training at", "YOLOX", resuming_its_size),
        versions=">=2.19",
    ),
    Own("utils/util_distribution.py", cpu_processes("build_ddp"), versions=">=2.24"),
    Own("apis/train.py", DEFAULT_DEVICE, versions=">=2.24"),
    Own(
        "core/export/model_wrappers.py",
        wrap(
            "it takes an ONNX graph's padding for detections, so --verify fails",
            "DeployBaseDetector.forward",
            without_padding,
        ),
        versions=">=2.14",
    ),
    Own(
        "datasets/coco.py",
        rewrite(
            "it was written for mmpycocotools",
            "getattr(pycocotools, '__version__', '0')",
            "pycocotools.__version__",  # which the general repair then supplies
        ),
        matches=0,
        versions="<2.12",
    ),
)
_SECOND = (
    _MASKS,
    _FOCAL_BACKGROUND,
    Own(
        "models/detectors/two_stage.py",
        wrap(
            "it fails on bare images, which mmrotate's get_flops.py gives it",
            "TwoStageDetector._forward",
            also_without_samples,
        ),
    ),
    Own(
        "models/dense_heads/base_dense_head.py",
        rewrite(
            "it asks every head for its loss_cls, which SSD's lacks",
            "getattr(self.loss_cls, $name, False)",
            "getattr(getattr(self, 'loss_cls', None), $name, False)",
        ),
        versions=">=3.2",
    ),
    Own(
        "models/language_models/bert.py",
        rewrite(_TRANSFORMERS_5, "self.tokenizer.batch_encode_plus", "self.tokenizer.__call__"),
        versions=">=3.1",
    ),
    Own(
        "models/language_models/bert.py",
        rewrite(
            _TRANSFORMERS_5,
            "self.model(input_ids=$ids, attention_mask=mask, position_ids=$places, token_type_ids=$types,"
            " output_hidden_states=True)",
            "self.model(input_ids=$ids,"
            f" attention_mask={{{{{_BERT}:mask_for_bert}}}}(mask, self.model.dtype),"
            " position_ids=$places, token_type_ids=$types, output_hidden_states=True)",
        ),
        versions=">=3.2",
    ),
    Own(
        "models/utils/vlfuse_helper.py",
        rewrite(
            _TRANSFORMERS_5,
            "self.get_extended_attention_mask($mask, $shape, $device)",
            f"{{{{{_BERT}:additive_mask}}}}($mask, self.dtype)",
        ),
        versions=">=3.1",
    ),
    Own(
        "models/utils/vlfuse_helper.py",
        rewrite(  # The parent class now passes keywords that mmdet's attention lacks.
            _TRANSFORMERS_5,
            "self.attention($states, $mask, None, output_attentions=False, past_key_value=None)",
            "(self.attention.output(self.attention.self($states, $mask)[0], $states),)",
        ),
        versions=">=3.1",
    ),
)

_EVALUATOR = ("faster-coco-eval>=1.7",)  # For MMFOUNDATION_FAST=1.

RECORDS = [
    Repo(
        "mmdet",
        "<3",
        1,
        needs=_EVALUATOR,
        repairs=_FIRST,
        fragments=("common/*",),
        shortcuts=_mmdet_shortcuts.FIRST,
    ),
    Repo(
        "mmdet",
        ">=3.0.0a0,<4",
        2,
        needs=_EVALUATOR,
        repairs=_SECOND,
        fragments=("*common/*", "*/override_category.py", "*_tta.py"),
        shortcuts=_mmdet_shortcuts.SECOND,
    ),
]
