"""Point clouds: sampling, neighbours, grouping, and points in boxes."""

__all__: list[str] = []
