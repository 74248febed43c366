"""Batch samples of unequal shape, move them to devices and run a model on them."""

from mmfoundation.parallel import distributed_deprecated  # noqa: F401  (registers the older wrapper)
from mmfoundation.parallel.collate import collate
from mmfoundation.parallel.data_container import DataContainer
from mmfoundation.parallel.data_parallel import MMDataParallel
from mmfoundation.parallel.distributed import MMDistributedDataParallel
from mmfoundation.parallel.fully_sharded import MMFullyShardedDataParallel
from mmfoundation.parallel.moments import RunningMoments
from mmfoundation.parallel.packing import DUMMY, is_dummy, pack_args_kwargs, unpack_args_kwargs
from mmfoundation.parallel.process_group import get_dist_info
from mmfoundation.parallel.scatter_gather import scatter, scatter_kwargs
from mmfoundation.parallel.wrappers import MODULE_WRAPPERS, is_module_wrapper

__all__ = [
    "DUMMY",
    "MODULE_WRAPPERS",
    "DataContainer",
    "MMDataParallel",
    "MMDistributedDataParallel",
    "MMFullyShardedDataParallel",
    "RunningMoments",
    "collate",
    "get_dist_info",
    "is_dummy",
    "is_module_wrapper",
    "pack_args_kwargs",
    "scatter",
    "scatter_kwargs",
    "unpack_args_kwargs",
]
