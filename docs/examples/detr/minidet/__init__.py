"""DETR as a small package on top of mmfoundation. Importing it registers its modules."""

from .detr import DETR
from .encoding import SinePositionalEncoding
from .registry import MODELS
from .resnet import ResNet

__all__ = ["DETR", "MODELS", "ResNet", "SinePositionalEncoding"]
