"""Reading, writing and transforming images held as (H, W) or (H, W, C) numpy arrays, BGR by default."""

from mmfoundation.image.colorspace import bgr2rgb, rgb2bgr
from mmfoundation.image.geometric import impad, impad_to_multiple, imrescale, imresize, rescale_size
from mmfoundation.image.io import imfrombytes, imread, imwrite, supported_backends, use_backend
from mmfoundation.image.photometric import imdenormalize, imnormalize, imnormalize_

__all__ = [
    "bgr2rgb",
    "imdenormalize",
    "imfrombytes",
    "imnormalize",
    "imnormalize_",
    "impad",
    "impad_to_multiple",
    "imread",
    "imrescale",
    "imresize",
    "imwrite",
    "rescale_size",
    "rgb2bgr",
    "supported_backends",
    "use_backend",
]
