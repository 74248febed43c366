"""Installing repos with what they really need, on top of pip."""

from mmfoundation.compat.installing.installer import install

__all__ = ["install"]
