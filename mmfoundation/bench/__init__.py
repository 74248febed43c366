"""Measures each op beside its peers, for `mmfoundation bench`. The rows lie with their ops."""

__all__: list[str] = []
