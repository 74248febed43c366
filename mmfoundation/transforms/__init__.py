"""Steps of a data pipeline. Each takes a sample, which is a dict, and returns it."""

from mmfoundation.transforms.base import TRANSFORMS, BaseTransform
from mmfoundation.transforms.color import Normalize, RandomGrayscale
from mmfoundation.transforms.compose import Compose, RandomApply, RandomChoice
from mmfoundation.transforms.flip import RandomFlip
from mmfoundation.transforms.formatting import ImageToTensor, ToTensor, to_tensor
from mmfoundation.transforms.framing import CenterCrop, Pad
from mmfoundation.transforms.loading import LoadAnnotations, LoadImageFromFile
from mmfoundation.transforms.mapping import KeyMapper, TransformBroadcaster
from mmfoundation.transforms.randomness import avoid_cache_randomness, cache_random_params, cache_randomness
from mmfoundation.transforms.resize import RandomChoiceResize, RandomResize, Resize
from mmfoundation.transforms.tta import MultiScaleFlipAug, TestTimeAug

__all__ = [
    "TRANSFORMS",
    "BaseTransform",
    "CenterCrop",
    "Compose",
    "ImageToTensor",
    "KeyMapper",
    "LoadAnnotations",
    "LoadImageFromFile",
    "MultiScaleFlipAug",
    "Normalize",
    "Pad",
    "RandomApply",
    "RandomChoice",
    "RandomChoiceResize",
    "RandomFlip",
    "RandomGrayscale",
    "RandomResize",
    "Resize",
    "TestTimeAug",
    "ToTensor",
    "TransformBroadcaster",
    "avoid_cache_randomness",
    "cache_random_params",
    "cache_randomness",
    "to_tensor",
]
