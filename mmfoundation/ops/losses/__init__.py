"""Losses, and distances that serve as losses."""

__all__: list[str] = []
