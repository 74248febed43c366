"""Convolution and pooling on the occupied sites of a grid."""

__all__: list[str] = []
