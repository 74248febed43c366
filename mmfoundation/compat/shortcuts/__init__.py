"""Faster forms of the toolboxes' own code, which `MMFOUNDATION_FAST=1` puts in its place on import.

A repo's record says where each of them goes. A fork that has changed such a place keeps its own code there.
"""

__all__: list[str] = []
