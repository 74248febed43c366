"""Drawing boxes, and showing an image in a window. Only the window needs a display."""

import os
import sys
from collections.abc import Sequence

import cv2
import numpy as np

from mmfoundation.image import imread, imwrite
from mmfoundation.utils import StrPath
from mmfoundation.visualization.color import ColorLike, color_val

__all__ = ["imshow", "imshow_bboxes", "imshow_det_bboxes"]

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
_INSTEAD = "Write the image to a file instead, with imwrite or with show=False and out_file"


def imshow(img: np.ndarray | StrPath, win_name: str = "", wait_time: int = 0) -> None:
    """Show an image until a key is pressed or `wait_time` milliseconds pass; with 0, until it is closed.

    Raises:
        RuntimeError: There is no display, or OpenCV is a headless build.
    """
    pixels = imread(img)
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAY_VARIABLES)):  # Qt would abort.
        raise RuntimeError(f"cannot show a window: there is no display. {_INSTEAD}")
    try:
        cv2.namedWindow(win_name)
    except cv2.error as error:
        raise RuntimeError(
            f"cannot show a window: this OpenCV is headless or cannot reach the display. {_INSTEAD}, "
            "or replace opencv-python-headless with opencv-python"
        ) from error
    cv2.imshow(win_name, pixels)
    if wait_time:
        cv2.waitKey(wait_time)
        return
    # waitKey(0) would go on waiting after the window is closed, and ignore Ctrl-C.
    while cv2.waitKey(20) == -1 and cv2.getWindowProperty(win_name, cv2.WND_PROP_VISIBLE) >= 1:
        pass


def imshow_bboxes(
    img: np.ndarray | StrPath,
    bboxes: np.ndarray | Sequence[np.ndarray],
    colors: ColorLike | list[ColorLike] = "green",
    top_k: int = -1,
    thickness: int = 1,
    show: bool = True,
    win_name: str = "",
    wait_time: int = 0,
    out_file: StrPath | None = None,
) -> np.ndarray:
    """Draw boxes on an image and return it. A contiguous, writable array is drawn on in place.

    Args:
        img: A BGR image, or its path.
        bboxes: An (N, 4 or more) array whose rows start with (x1, y1, x2, y2), or a list of such groups.
        colors: One colour, or a list with one for each group.
        top_k: If positive, draw only the first so many of each group.
        thickness: Of the lines, in pixels.
        show: Pass the result to `imshow`, with `win_name` and `wait_time`.
        out_file: Write the result there.
    """
    groups = [_as_boxes(group) for group in ([bboxes] if isinstance(bboxes, np.ndarray) else bboxes)]
    palette = list(map(color_val, colors)) if isinstance(colors, list) else [color_val(colors)] * len(groups)
    if len(palette) != len(groups):
        raise ValueError(f"got {len(palette)} colors for {len(groups)} groups of boxes")
    canvas = _canvas(img)
    for boxes, color in zip(groups, palette, strict=True):
        for x1, y1, x2, y2 in boxes[: top_k if top_k > 0 else None, :4].astype(np.int32).tolist():
            cv2.rectangle(canvas, (x1, y1), (x2, y2), color, thickness)
    return _deliver(canvas, show, win_name, wait_time, out_file)


def imshow_det_bboxes(
    img: np.ndarray | StrPath,
    bboxes: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str] | None = None,
    score_thr: float = 0,
    bbox_color: ColorLike = "green",
    text_color: ColorLike = "green",
    thickness: int = 1,
    font_scale: float = 0.5,
    show: bool = True,
    win_name: str = "",
    wait_time: int = 0,
    out_file: StrPath | None = None,
) -> np.ndarray:
    """Draw boxes with their class and score above them. The other arguments are those of `imshow_bboxes`.

    Args:
        bboxes: Shape (N, 4), or (N, 5) with the score last.
        labels: Shape (N,), each box's class.
        class_names: The text for each class; without it, the number is shown.
        score_thr: If positive, draw only the boxes that score above it.
    """
    bboxes, labels = _as_boxes(bboxes), np.asarray(labels)
    if bboxes.shape[1] > 5 or labels.shape != bboxes.shape[:1]:
        raise ValueError(
            f"bboxes and labels must be (N, 4 or 5) and (N,), got {bboxes.shape}, {labels.shape}"
        )
    if score_thr > 0:
        if bboxes.shape[1] == 4:
            raise ValueError("score_thr needs scores, in a fifth column of bboxes")
        kept = bboxes[:, 4] > score_thr
        bboxes, labels = bboxes[kept], labels[kept]
    canvas, outline, ink = _canvas(img), color_val(bbox_color), color_val(text_color)
    for box, label in zip(bboxes, labels, strict=True):
        x1, y1, x2, y2 = box[:4].astype(np.int32).tolist()
        name = f"cls {label}" if class_names is None else class_names[label]
        caption = f"{name}|{box[4]:.2f}" if box.size == 5 else name
        cv2.rectangle(canvas, (x1, y1), (x2, y2), outline, thickness)
        cv2.putText(canvas, caption, (x1, y1 - 2), cv2.FONT_HERSHEY_COMPLEX, font_scale, ink)
    return _deliver(canvas, show, win_name, wait_time, out_file)


def _as_boxes(bboxes: np.ndarray) -> np.ndarray:
    boxes = np.asarray(bboxes)
    if boxes.shape == (0,):
        return np.empty((0, 5))
    if boxes.ndim != 2 or boxes.shape[1] < 4:
        raise ValueError(f"boxes must have shape (N, 4 or more), got {boxes.shape}")
    return boxes


def _canvas(img: np.ndarray | StrPath) -> np.ndarray:
    return np.require(imread(img), requirements=["C", "W"])


def _deliver(
    img: np.ndarray, show: bool, win_name: str, wait_time: int, out_file: StrPath | None
) -> np.ndarray:
    if out_file is not None:  # First, so that the file is there even if no window can be.
        imwrite(img, out_file)
    if show:
        imshow(img, win_name, wait_time)
    return img
