"""Small steps of initialising weights."""

from torch import Tensor, nn

from mmfoundation.cnn import constant_init
from mmfoundation.cnn.utils._init_log import _ledger, credit_changes

__all__ = ["last_zero_init", "no_grad_trunc_normal_", "update_init_info"]


def last_zero_init(m: nn.Module) -> None:
    """Zero a layer, or the last one of a sequence."""
    constant_init(m[-1] if isinstance(m, nn.Sequential) else m, 0)


def no_grad_trunc_normal_(tensor: Tensor, mean: float, std: float, a: float, b: float) -> Tensor:
    return nn.init.trunc_normal_(tensor, mean, std, a, b)


def update_init_info(module: nn.Module, init_info: str) -> None:
    """Name `init_info` as what set the parameters that have changed, in the report of `init_weights`."""
    # A fork's own copy of BaseModule keeps its report here, with the mean that each parameter last had.
    if (report := getattr(module, "_params_init_info", None)) is not None:
        for parameter in module.parameters():
            if (mean := parameter.detach().mean()) != report[parameter]["tmp_mean_value"]:
                report[parameter].update(init_info=init_info, tmp_mean_value=mean)
    elif _ledger.get():
        with credit_changes(module, init_info):
            pass
