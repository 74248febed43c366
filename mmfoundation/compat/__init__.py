"""Everything that exists only so that code written for mmcv runs unchanged."""

from mmfoundation.compat.location import MmcvLocation, locate_mmcv

__all__ = ["MmcvLocation", "locate_mmcv"]
