"""Turn synchronised batch norms into ones that need no process group."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

__all__ = ["revert_sync_batchnorm"]

_SHARED = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked", "training", "qconfig")


class _BatchNormXd(_BatchNorm):
    """Batch norm for any number of dimensions, since a synchronised one does not say how many it takes."""

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"batch norm takes (N, C, ...), got shape {tuple(input.shape)}")


def revert_sync_batchnorm(module: nn.Module) -> nn.Module:
    """Replace each "SyncBN" and "MMSyncBN" layer by a plain batch norm with the same tensors.

    Returns:
        `module`, changed in place, or its replacement if it is such a layer itself.
    """
    from mmfoundation.cnn.bricks.registry import NORM_LAYERS  # The bricks import this package.

    kinds: Any = nn.SyncBatchNorm, NORM_LAYERS.get("MMSyncBN")
    if isinstance(module, kinds):
        return _plain(module)
    plain = {layer: _plain(layer) for layer in module.modules() if isinstance(layer, kinds)}
    for name, layer in list(module.named_modules(remove_duplicate=False)):
        if layer in plain:
            module.set_submodule(name, plain[layer])
    return module


def _plain(norm: Any) -> _BatchNormXd:
    plain = _BatchNormXd(norm.num_features, norm.eps, norm.momentum, norm.affine, norm.track_running_stats)
    for name in _SHARED:
        if hasattr(norm, name):
            setattr(plain, name, getattr(norm, name))
    return plain
