"""Axis-aligned boxes: their overlaps, and non-maximum suppression."""

__all__: list[str] = []
