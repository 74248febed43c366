"""From an image to its detections."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from mmfoundation.image import imnormalize, rescale_size
from mmfoundation.parallel import DataContainer, MMDataParallel, collate

from .tiling import Detections, cut_views, merge_views, plan_windows

__all__ = ["detect"]


@torch.inference_mode()
def detect(
    model: nn.Module,
    image: np.ndarray,
    *,
    mean: Sequence[float],
    std: Sequence[float],
    scale: Sequence[int],
    tiles_per_side: int,
    tile_overlap: float,
    batch_size: int,
    score_threshold: float,
    iou_threshold: float,
) -> Detections:
    """Run `model`, on whichever device it is, over a BGR image and its tiles.

    Args:
        model: A `DETR` in evaluation mode.
        image: Shape (H, W, 3).
        mean: The RGB mean that the model was trained with.
        std: Likewise.
        scale: Limits on a view's long and short side. Tiles are enlarged to the size of the whole view.
        tiles_per_side: 1 for the whole image alone.
        tile_overlap: The fraction of its side that a tile shares with the next.
        batch_size: The number of views in one forward pass.
        score_threshold: The lowest score to report.
        iou_threshold: Boxes of one class that overlap by more are one object.
    """
    height, width = image.shape[:2]
    view_width, view_height = (max(side, 1) for side in rescale_size((width, height), scale))
    windows = plan_windows(width, height, tiles_per_side, tile_overlap)
    pixels = torch.from_numpy(imnormalize(image, mean, std)).permute(2, 0, 1)
    views = cut_views(pixels, windows, (view_height, view_width))

    samples = [dict(images=DataContainer(view, stack=True)) for view in views]
    batches = DataLoader(samples, batch_size, collate_fn=partial(collate, samples_per_gpu=batch_size))  # type: ignore[arg-type, var-annotated]
    wrapped = MMDataParallel(model, device_ids=[])  # The data goes to wherever the model is.
    outputs = [wrapped(**batch) for batch in tqdm(batches, unit="batch", leave=False, disable=None)]
    logits, boxes = (torch.cat(parts).cpu() for parts in zip(*outputs, strict=True))
    return merge_views(logits, boxes, windows, score_threshold, iou_threshold)
