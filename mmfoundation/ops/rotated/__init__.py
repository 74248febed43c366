"""Rotated boxes, polygons and point sets, and sampling at them."""

__all__: list[str] = []
