"""Names that mmcv does not export, but that forks import from inside its modules. `table.py` says where."""

__all__: list[str] = []
