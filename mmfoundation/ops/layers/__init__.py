"""Layers on whole feature maps."""

__all__: list[str] = []
