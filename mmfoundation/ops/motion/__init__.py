"""Ops for optical flow and video."""

__all__: list[str] = []
