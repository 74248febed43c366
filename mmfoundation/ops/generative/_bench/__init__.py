"""This family's rows in `mmfoundation bench`."""

__all__: list[str] = []
