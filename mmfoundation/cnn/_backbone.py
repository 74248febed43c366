"""What the plain backbones share.

These are functions, not a base class: mmdet's SSDVGG reaches `BaseModule.init_weights` by skipping only VGG.
"""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn

from mmfoundation.checkpoint import load_checkpoint
from mmfoundation.cnn.utils import constant_init, kaiming_init, normal_init
from mmfoundation.cnn.utils._init_log import init_logger

__all__ = ["check_stages", "freeze", "hold_batch_norms", "load_or_draw", "one_or_tuple"]


def check_stages(num_stages: int, most: int, frozen_stages: int, **per_stage: Sequence[int]) -> None:
    """Raise ValueError unless the settings fit `num_stages`."""
    if not 1 <= num_stages <= most:
        raise ValueError(f"num_stages must be from 1 to {most}, got {num_stages}")
    if frozen_stages > num_stages:
        raise ValueError(f"frozen_stages is {frozen_stages}, but there are {num_stages} stages")
    for name, values in per_stage.items():
        if len(values) != num_stages:
            raise ValueError(f"{name} must have one entry for each of {num_stages} stages, got {values}")


def load_or_draw(model: nn.Module, pretrained: str | None) -> None:
    """Load the checkpoint `pretrained`, or without one initialise each layer by its kind."""
    if pretrained is not None:
        load_checkpoint(model, pretrained, map_location="cpu", logger=init_logger())
        return
    for layer in model.modules():
        match layer:
            case nn.Conv2d():
                kaiming_init(layer)
            case nn.BatchNorm2d():
                constant_init(layer, 1)
            case nn.Linear():
                normal_init(layer, std=0.01)


def freeze(layers: Iterable[nn.Module]) -> None:
    """Stop the layers' weights and statistics from changing."""
    for layer in layers:
        layer.eval()
        layer.requires_grad_(False)


def hold_batch_norms(model: nn.Module, weights_too: bool) -> None:
    """Stop the batch norms' statistics from changing."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()
            if weights_too:
                layer.requires_grad_(False)


def one_or_tuple(outputs: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...]:
    """A single output as itself, and any other number as a tuple."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
