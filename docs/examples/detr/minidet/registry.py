"""This package's branches of mmfoundation's registries. Their scope, "minidet", is the package's name."""

from mmfoundation import cnn
from mmfoundation.cnn.bricks import transformer
from mmfoundation.registry import Registry

__all__ = ["MODELS", "POSITIONAL_ENCODING"]

MODELS = Registry("model", parent=cnn.MODELS)
POSITIONAL_ENCODING = Registry("positional encoding", parent=transformer.POSITIONAL_ENCODING)
