"""Drawing boxes and optical flow, and showing images."""

from mmfoundation.visualization.color import Color, ColorLike, color_val
from mmfoundation.visualization.image import imshow, imshow_bboxes, imshow_det_bboxes
from mmfoundation.visualization.optflow import flow2rgb, flowshow, make_color_wheel

__all__ = [
    "Color",
    "ColorLike",
    "color_val",
    "flow2rgb",
    "flowshow",
    "imshow",
    "imshow_bboxes",
    "imshow_det_bboxes",
    "make_color_wheel",
]
