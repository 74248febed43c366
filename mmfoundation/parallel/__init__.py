"""Batch samples of unequal shape, move them to devices and run a model on them."""

from . import distributed_deprecated  # noqa: F401  (registers the older wrapper)
from .collate import collate
from .data_container import DataContainer
from .data_parallel import MMDataParallel
from .distributed import MMDistributedDataParallel
from .process_group import get_dist_info
from .scatter_gather import scatter, scatter_kwargs
from .wrappers import MODULE_WRAPPERS, is_module_wrapper

__all__ = [
    "MODULE_WRAPPERS",
    "DataContainer",
    "MMDataParallel",
    "MMDistributedDataParallel",
    "collate",
    "get_dist_info",
    "is_module_wrapper",
    "scatter",
    "scatter_kwargs",
]
