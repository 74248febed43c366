"""Ops that find and straighten text in images."""

__all__: list[str] = []
