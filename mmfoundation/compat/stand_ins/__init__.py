"""Modules that repos expect, and that cannot be installed."""

__all__: list[str] = []
