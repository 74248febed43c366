"""Placeholders for the functions on mmcv's lists of index pairs, which our sparse layers do without."""

from mmfoundation.compat.placeholders import any_name

__all__: list[str] = []

__getattr__ = any_name(__name__, "the sparse layers keep other neighbour lists than mmcv's; use a layer")
