"""Deformable convolution and attention."""

__all__: list[str] = []
