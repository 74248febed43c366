"""Earlier releases of `mmfoundation install` left a .pth file in the environment, which calls `watch`."""

from _mmfoundation_startup import install as watch

__all__ = ["watch"]
