"""Get a model's result for every sample of a data loader."""

from typing import Any

import torch
from torch import nn

from mmfoundation.engine.collect import collect_results_cpu, collect_results_gpu
from mmfoundation.parallel import get_dist_info
from mmfoundation.utils import ProgressBar

__all__ = ["multi_gpu_test", "single_gpu_test"]


def single_gpu_test(model: nn.Module, data_loader: Any) -> list[Any]:
    """Join the lists that `model(return_loss=False, **batch)` returns. Any device will do."""
    return _infer(model, data_loader, rank=0, world_size=1)


def multi_gpu_test(
    model: nn.Module, data_loader: Any, tmpdir: str | None = None, gpu_collect: bool = False
) -> list[Any] | None:
    """`single_gpu_test` on each rank's share of the data. Rank 0 gets all the results, the others None.

    The loader's sampler must be distributed, and must not shuffle. `gpu_collect` chooses between
    `collect_results_gpu` and `collect_results_cpu`.
    """
    part, size = _infer(model, data_loader, *get_dist_info()), len(data_loader.dataset)
    return collect_results_gpu(part, size) if gpu_collect else collect_results_cpu(part, size, tmpdir)


@torch.no_grad()
def _infer(model: nn.Module, loader: Any, rank: int, world_size: int) -> list[Any]:
    model.eval()
    total = len(loader.dataset)
    bar = ProgressBar(total, start=rank == 0)
    results: list[Any] = []
    for batch in loader:
        results.extend(model(return_loss=False, **batch))
        bar.update(min(len(results) * world_size, total) - bar.completed)
    bar.close()
    return results
