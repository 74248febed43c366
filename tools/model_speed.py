"""Time whole mmdet 2 models on our ops, beside the same models on torchvision's and plain PyTorch's.

    build/mmcv1/bin/python tools/model_speed.py [--size HEIGHT WIDTH] [--device cuda]

The weights are random. Each detector has one class, so that it keeps 100 detections as a trained one would.
"""

import argparse
import contextlib
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import mmdet
import numpy as np
import torch
import torchvision
from mmdet.core import BitmapMasks
from mmdet.models import build_detector
from torch import Tensor, nn

from mmfoundation import Config, ops
from mmfoundation.bench._timing import agree, best_seconds
from mmfoundation.ops.deformable.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

CONFIGS = {
    "Mask R-CNN R50-FPN": "mask_rcnn/mask_rcnn_r50_fpn_1x_coco.py",
    "ResNet-50 with DCNv2 in c3-c5": "dcnv2/faster_rcnn_r50_fpn_mdconv_c3-c5_1x_coco.py",
    "Deformable DETR R50": "deformable_detr/deformable_detr_r50_16x2_50e_coco.py",
}


def _batched_nms(boxes: Tensor, scores: Tensor, groups: Tensor, cfg: dict[str, Any]) -> tuple[Tensor, Tensor]:
    keep = torchvision.ops.batched_nms(boxes, scores, groups, cfg["iou_threshold"])
    return torch.cat([boxes[keep], scores[keep, None]], 1), keep


def _roi_align(x: Tensor, rois: Tensor, size: Any, scale: float, ratio: int, mode: str, aligned: bool) -> Any:
    return torchvision.ops.roi_align(x, rois, size, scale, ratio, aligned)


def _deform_conv(x: Tensor, offset: Tensor, mask: Tensor, *layer: Any) -> Any:
    return torchvision.ops.deform_conv2d(x, offset, *layer[:5], mask=mask)  # It infers the groups.


def _attention(value: Tensor, shapes: Tensor, starts: Tensor, *sampling: Tensor) -> Tensor:
    return multi_scale_deformable_attn_pytorch(value, shapes, *sampling)


PEERS = {
    "batched_nms": _batched_nms,
    "roi_align": _roi_align,
    "modulated_deform_conv2d": _deform_conv,
    "multi_scale_deformable_attention": _attention,
}


@contextlib.contextmanager
def _on_peers() -> Iterator[None]:
    """Replace each op wherever mmdet or one of our layers has imported it."""
    users = [
        module for name, module in sys.modules.items() if name.startswith(("mmdet.", "mmfoundation.ops."))
    ]
    with contextlib.ExitStack() as patches:
        for name, peer in PEERS.items():
            for module in users:
                if vars(module).get(name) is getattr(ops, name):
                    patches.enter_context(mock.patch.object(module, name, peer))
        yield


def _build(config: str) -> nn.Module:
    model = Config.fromfile(Path(mmdet.__file__).parent / ".mim/configs" / config).model
    model.backbone.init_cfg = None
    for head in (model.get("bbox_head"), *map(model.get("roi_head", {}).get, ("bbox_head", "mask_head"))):
        if head:
            head.num_classes = 1
    detector = build_detector(model)
    detector.init_weights()
    for name, parameter in detector.named_parameters():
        if name.endswith("conv_offset.bias"):  # They start at zero, where nothing is deformed.
            nn.init.normal_(parameter)
    return detector.backbone if "dcn" in model.backbone else detector


def _tasks(model: nn.Module, image: Tensor) -> dict[str, Callable[[], Tensor]]:
    """Inference, and a training step less the optimizer. Each returns something to compare."""
    height, width = image.shape[2:]
    shape = (height, width, 3)
    meta = dict(img_shape=shape, ori_shape=shape, pad_shape=shape, scale_factor=np.ones(4), flip=False)
    corners = torch.rand(8, 2, 2) / 2 + torch.tensor([[0.0], [0.5]])
    boxes = (corners * torch.tensor([width, height])).view(8, 4).to(image.device)
    truth = dict(gt_bboxes=[boxes], gt_labels=[boxes.new_zeros(8, dtype=torch.long)])
    if getattr(model, "with_mask", False):
        truth["gt_masks"] = [BitmapMasks(np.ones((8, height, width), np.uint8), height, width)]
    is_detector = hasattr(model, "simple_test")

    @torch.no_grad()
    def infer() -> Tensor:
        model.eval()
        if not is_detector:
            return model(image)[-1]
        (result,) = model([image], [[meta]], return_loss=False)
        return torch.from_numpy((result[0] if isinstance(result, tuple) else result)[0][:, 4])

    def train() -> Tensor:
        torch.manual_seed(0)
        model.train()
        model.zero_grad()
        if is_detector:
            loss = model.train_step(dict(img=image, img_metas=[meta], **truth), None)["loss"]  # type: ignore[operator]
        else:
            loss = model(image)[-1].mean()
        loss.backward()
        return loss

    return {"inference": infer, "training step": train}


def _with_peers(task: Callable[[], Tensor]) -> Tensor:
    with _on_peers():
        return task()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", type=int, nargs=2, default=(608, 800), metavar=("HEIGHT", "WIDTH"))
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many rounds counts")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)

    print("| model | task | ours, s | peers, s | speed-up |\n| --- | --- | ---: | ---: | ---: |")
    for name, config in CONFIGS.items():
        torch.manual_seed(0)
        model, image = _build(config).to(options.device), torch.randn(1, 3, *options.size).to(options.device)
        for what, task in _tasks(model, image).items():
            calls = task, partial(_with_peers, task)
            if not agree(*(call() for call in calls)):
                sys.exit(f"{name}: the {what} gives another result on the peers")
            ours, theirs = best_seconds(calls, options.device, options.repeats)
            print(f"| {name} | {what} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.2f}x |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
