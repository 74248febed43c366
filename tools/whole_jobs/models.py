"""mmdet's stock models on one image, with random weights that behave like trained ones."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import mmcv
import numpy as np
import torch
from parity_checks.configs import stock_folder
from parity_checks.recipes import replace_all
from torch import Tensor, nn

__all__ = [
    "deformable_rcnn_inference",
    "mask_rcnn_inference",
    "mask_rcnn_training",
    "rtmdet_inference",
    "yolox_inference",
]

_MASK_RCNN = "mask_rcnn/mask_rcnn_r50_fpn_1x_coco.py"
_ONE_STAGE_SIZE = 640, 640
_CANDIDATES = 1000  # How many boxes of a one-stage detector go into NMS.


def _detector(config: str, device: str, **settings: Any) -> Any:
    from mmdet.models import build_detector

    cfg = mmcv.Config.fromfile(str(stock_folder("mmdet") / config)).model
    cfg.backbone.init_cfg = None
    replace_all(cfg, **settings)
    model = build_detector(cfg)
    model.init_weights()
    return model.to(device)


def _image(size: tuple[int, int], device: str) -> tuple[Tensor, dict[str, Any]]:
    shape = (*size, 3)
    meta = dict(img_shape=shape, ori_shape=shape, pad_shape=shape, scale_factor=np.ones(4, "f4"), flip=False)
    return torch.randn(1, 3, *size).to(device), meta


def _two_stage(config: str, options: Namespace) -> tuple[Any, Tensor, dict[str, Any]]:
    """With one class, it keeps 100 detections as a trained one would."""
    model = _detector(config, options.device, num_classes=1)
    for name, parameter in model.named_parameters():  # These start at zero, where they have no effect.
        if name.endswith("conv_offset.bias"):
            nn.init.normal_(parameter)
        elif name.endswith("bn3.weight"):
            nn.init.constant_(parameter, 0.2)
    return model, *_image(options.size, options.device)


def _inference(model: Any, image: Tensor, meta: dict[str, Any]) -> Callable[[], Any]:
    model.eval()

    @torch.no_grad()
    def best_scores() -> Any:
        (result,) = model([image], [[meta]], return_loss=False)
        return np.sort(np.concatenate(result[0] if isinstance(result, tuple) else result)[:, 4])[-20:]

    return best_scores


def mask_rcnn_inference(options: Namespace) -> Callable[[], Any]:
    return _inference(*_two_stage(_MASK_RCNN, options))


def deformable_rcnn_inference(options: Namespace) -> Callable[[], Any]:
    return _inference(*_two_stage("dcnv2/faster_rcnn_r50_fpn_mdconv_c3-c5_1x_coco.py", options))


def mask_rcnn_training(options: Namespace) -> Callable[[], Any]:
    """At a learning rate of zero, so that every step is the same."""
    from mmdet.core import BitmapMasks

    model, image, meta = _two_stage(_MASK_RCNN, options)
    optimizer = torch.optim.SGD(model.train().parameters(), lr=0, momentum=0.9, weight_decay=1e-4)
    height, width = options.size
    corners = torch.rand(8, 2, 2) / 2 + torch.tensor([[0.0], [0.5]])
    boxes = (corners * torch.tensor([width, height])).view(8, 4).to(image.device)
    masks = BitmapMasks(np.ones((8, height, width), np.uint8), height, width)
    truth = dict(gt_bboxes=[boxes], gt_labels=[boxes.new_zeros(8, dtype=torch.long)], gt_masks=[masks])

    def step() -> Any:
        optimizer.zero_grad()
        loss = model.train_step(dict(img=image, img_metas=[meta], **truth), optimizer)["loss"]
        loss.backward()
        optimizer.step()
        return loss.item(), model.rpn_head.rpn_conv.weight.grad.norm().item()

    return step


@torch.no_grad()
def _calibrate(model: Any, image: Tensor) -> None:
    """Give the norms the statistics of this image, and choose a threshold that leaves `_CANDIDATES` boxes."""
    for module in model.train().modules():
        if hasattr(module, "running_mean"):
            module.momentum = 1.0
    classes, _, *objectness = model.bbox_head(model.extract_feat(image))
    scores = [
        torch.stack(torch.broadcast_tensors(*factors)).sigmoid().prod(0).flatten()
        for factors in zip(classes, *objectness, strict=True)
    ]
    model.bbox_head.test_cfg["score_thr"] = torch.cat(scores).topk(_CANDIDATES).values[-1].item()


def yolox_inference(options: Namespace) -> Callable[[], Any]:
    model = _detector("yolox/yolox_s_8x8_300e_coco.py", options.device)
    image, meta = _image(_ONE_STAGE_SIZE, options.device)
    _calibrate(model, image)
    return _inference(model, image, meta)


def rtmdet_inference(options: Namespace) -> Callable[[], Any]:
    from mmdet.registry import MODELS
    from mmdet.structures import DetDataSample
    from mmengine import Config, init_default_scope
    from mmengine.model import revert_sync_batchnorm

    init_default_scope("mmdet")
    cfg = Config.fromfile(stock_folder("mmdet") / "rtmdet/rtmdet_tiny_8xb32-300e_coco.py").model
    replace_all(cfg, init_cfg=None)
    model = revert_sync_batchnorm(MODELS.build(cfg))
    model.init_weights()
    image = torch.randint(256, (3, *_ONE_STAGE_SIZE), dtype=torch.uint8)
    meta = dict(img_shape=_ONE_STAGE_SIZE, ori_shape=_ONE_STAGE_SIZE, scale_factor=(1.0, 1.0))

    def batch() -> dict[str, Any]:
        return dict(inputs=[image], data_samples=[DetDataSample(metainfo=meta)])

    _calibrate(model.to(options.device), model.data_preprocessor(batch())["inputs"])
    model.eval()
    return torch.no_grad()(lambda: model.test_step(batch())[0].pred_instances.scores[:20].tolist())
