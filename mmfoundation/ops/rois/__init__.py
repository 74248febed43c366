"""Pooling and sampling from regions of interest."""

__all__: list[str] = []
