"""ResNet without its classifier, with the state-dict keys of torchvision's."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from mmfoundation.cnn._backbone import check_stages, freeze, hold_batch_norms, load_or_draw, one_or_tuple

__all__ = ["BasicBlock", "Bottleneck", "ResNet", "make_res_layer"]


def _conv(channels_in: int, channels_out: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(channels_in, channels_out, size, stride, size // 2 * dilation, dilation, bias=False)


class _Block(nn.Module):
    """A branch added to a shortcut, from `inplanes` to `planes * expansion` channels."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        dilation: int = 1,
        downsample: nn.Module | None = None,
        style: str = "pytorch",
        with_cp: bool = False,
    ) -> None:
        super().__init__()
        if style not in ("pytorch", "caffe"):
            raise ValueError(f"style must be 'pytorch' or 'caffe', got {style!r}")
        self.stride, self.dilation, self.style, self.with_cp = stride, dilation, style, with_cp
        self._build_branch(inplanes, planes)
        self.relu = nn.ReLU(inplace=True)
        self.downsample = downsample

    def _build_branch(self, inplanes: int, planes: int) -> None:
        raise NotImplementedError

    def _branch(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        recompute = self.with_cp and self.training
        branch = checkpoint(self._branch, x, use_reentrant=False) if recompute else self._branch(x)
        return self.relu(branch + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3 by 3 convolutions. The first has the stride and the dilation."""

    def _build_branch(self, inplanes: int, planes: int) -> None:
        self.conv1, self.bn1 = _conv(inplanes, planes, 3, self.stride, self.dilation), nn.BatchNorm2d(planes)
        self.conv2, self.bn2 = _conv(planes, planes, 3), nn.BatchNorm2d(planes)

    def _branch(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))


class Bottleneck(_Block):
    """Convolutions of size 1, 3 and 1. The second has the stride, or in the "caffe" style the first."""

    expansion = 4

    def _build_branch(self, inplanes: int, planes: int) -> None:
        first, second = (self.stride, 1) if self.style == "caffe" else (1, self.stride)
        wide = planes * self.expansion
        # An optimizer's saved state follows the order of the parameters, so this order is mmcv's.
        self.conv1 = _conv(inplanes, planes, 1, first)
        self.conv2 = _conv(planes, planes, 3, second, self.dilation)
        self.bn1, self.bn2 = nn.BatchNorm2d(planes), nn.BatchNorm2d(planes)
        self.conv3, self.bn3 = _conv(planes, wide, 1), nn.BatchNorm2d(wide)

    def _branch(self, x: Tensor) -> Tensor:
        for conv, norm in (self.conv1, self.bn1), (self.conv2, self.bn2):
            x = self.relu(norm(conv(x)))
        return self.bn3(self.conv3(x))


def make_res_layer(
    block: Any,
    inplanes: int,
    planes: int,
    blocks: int,
    stride: int = 1,
    dilation: int = 1,
    style: str = "pytorch",
    with_cp: bool = False,
) -> nn.Sequential:
    """One stage: `blocks` instances of the class `block`, of which the first changes the size and width."""
    wide = planes * block.expansion
    keeps_shape = stride == 1 and inplanes == wide
    shortcut = None if keeps_shape else nn.Sequential(_conv(inplanes, wide, 1, stride), nn.BatchNorm2d(wide))
    options = dict(style=style, with_cp=with_cp)
    first = block(inplanes, planes, stride, dilation, shortcut, **options)
    return nn.Sequential(first, *(block(wide, planes, 1, dilation, **options) for _ in range(blocks - 1)))


class ResNet(nn.Module):
    """Returns the maps of the stages in `out_indices`: a tuple, unless there is only one.

    Args:
        depth: 18, 34, 50, 101 or 152.
        num_stages: How many of the four stages to build.
        strides: One for each stage.
        dilations: One for each stage.
        out_indices: Stages, counted from 0.
        style: "pytorch" or "caffe"; see `Bottleneck`.
        frozen_stages: `train()` freezes the stem and this many stages. -1 for nothing.
        bn_eval: `train()` leaves the batch norms' statistics fixed.
        bn_frozen: With `bn_eval`, their weights too.
        with_cp: Save memory by running each block again in the backward pass.
    """

    #: For each depth, the kind of block and how many each stage has.
    arch_settings: ClassVar[dict[int, tuple[Any, tuple[int, ...]]]] = {
        18: (BasicBlock, (2, 2, 2, 2)),
        34: (BasicBlock, (3, 4, 6, 3)),
        50: (Bottleneck, (3, 4, 6, 3)),
        101: (Bottleneck, (3, 4, 23, 3)),
        152: (Bottleneck, (3, 8, 36, 3)),
    }

    def __init__(
        self,
        depth: int,
        num_stages: int = 4,
        strides: Sequence[int] = (1, 2, 2, 2),
        dilations: Sequence[int] = (1, 1, 1, 1),
        out_indices: Sequence[int] = (0, 1, 2, 3),
        style: str = "pytorch",
        frozen_stages: int = -1,
        bn_eval: bool = True,
        bn_frozen: bool = False,
        with_cp: bool = False,
    ) -> None:
        super().__init__()
        if depth not in self.arch_settings:
            raise KeyError(f"a ResNet's depth is one of {list(self.arch_settings)}, got {depth!r}")
        block, counts = self.arch_settings[depth]
        check_stages(num_stages, len(counts), frozen_stages, strides=strides, dilations=dilations)
        if max(out_indices) >= num_stages:
            raise ValueError(f"out_indices {out_indices} go past the {num_stages} stages")
        self.out_indices, self.style, self.with_cp = out_indices, style, with_cp
        self.frozen_stages, self.bn_eval, self.bn_frozen = frozen_stages, bn_eval, bn_frozen

        width = 64
        self.conv1, self.bn1 = _conv(3, width, 7, stride=2), nn.BatchNorm2d(width)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, stride=2, padding=1)
        self.res_layers = [f"layer{index + 1}" for index in range(num_stages)]
        for index, name in enumerate(self.res_layers):
            planes, geometry = 64 << index, (counts[index], strides[index], dilations[index])
            self.add_module(name, make_res_layer(block, width, planes, *geometry, style, with_cp))
            width = planes * block.expansion
        self.inplanes = self.feat_dim = width

    def init_weights(self, pretrained: str | None = None) -> None:
        """Load a checkpoint, or without one draw new weights."""
        load_or_draw(self, pretrained)

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        outputs = []
        for index, name in enumerate(self.res_layers):
            x = getattr(self, name)(x)
            if index in self.out_indices:
                outputs.append(x)
        return one_or_tuple(outputs)

    def train(self, mode: bool = True) -> "ResNet":
        """Set the mode, except in the parts that are held fixed."""
        super().train(mode)
        if self.bn_eval:
            hold_batch_norms(self, weights_too=self.bn_frozen)
        if mode and self.frozen_stages >= 0:
            freeze(map(self.get_submodule, ["conv1", "bn1", *self.res_layers[: self.frozen_stages]]))
        return self
