"""VGG, with the state-dict keys of torchvision's."""

from collections.abc import Sequence
from itertools import islice
from typing import ClassVar

from torch import Tensor, nn

from mmfoundation.cnn._backbone import check_stages, freeze, hold_batch_norms, load_or_draw, one_or_tuple

__all__ = ["VGG", "make_vgg_layer"]

_WIDTHS = (64, 128, 256, 512, 512)


def make_vgg_layer(
    inplanes: int,
    planes: int,
    num_blocks: int,
    dilation: int = 1,
    with_bn: bool = False,
    ceil_mode: bool = False,
) -> list[nn.Module]:
    """The layers of one stage: `num_blocks` convolutions with their activations, then a pooling."""
    stage: list[nn.Module] = []
    for index in range(num_blocks):
        conv = nn.Conv2d(planes if index else inplanes, planes, 3, padding=dilation, dilation=dilation)
        stage += [conv, nn.BatchNorm2d(planes), nn.ReLU(True)] if with_bn else [conv, nn.ReLU(True)]
    return [*stage, nn.MaxPool2d(2, ceil_mode=ceil_mode)]


class VGG(nn.Module):
    """Returns the maps of the stages in `out_indices`, then any logits: a tuple, unless there is only one.

    Args:
        depth: 11, 13, 16 or 19.
        with_bn: Put a batch norm after each convolution.
        num_classes: If positive, add the classifier, which takes 224 by 224 images.
        num_stages: How many of the five stages to build.
        dilations: One for each stage.
        out_indices: Stages, counted from 0.
        frozen_stages: How many stages `train()` freezes.
        bn_eval: `train()` leaves the batch norms' statistics fixed.
        bn_frozen: With `bn_eval`, their weights too.
        ceil_mode: Poolings round sizes up.
        with_last_pool: Keep the last stage's pooling.
    """

    #: For each depth, the convolutions in each stage.
    arch_settings: ClassVar[dict[int, tuple[int, ...]]] = {
        depth: (early,) * 2 + (late,) * 3
        for depth, early, late in [(11, 1, 2), (13, 2, 2), (16, 2, 3), (19, 2, 4)]
    }

    def __init__(
        self,
        depth: int,
        with_bn: bool = False,
        num_classes: int = -1,
        num_stages: int = 5,
        dilations: Sequence[int] = (1, 1, 1, 1, 1),
        out_indices: Sequence[int] = (0, 1, 2, 3, 4),
        frozen_stages: int = -1,
        bn_eval: bool = True,
        bn_frozen: bool = False,
        ceil_mode: bool = False,
        with_last_pool: bool = True,
    ) -> None:
        super().__init__()
        if depth not in self.arch_settings:
            raise KeyError(f"a VGG's depth is one of {list(self.arch_settings)}, got {depth!r}")
        check_stages(num_stages, len(_WIDTHS), frozen_stages, dilations=dilations)
        if max(out_indices, default=0) > num_stages:  # One past the end stands for the classifier.
            raise ValueError(f"out_indices {out_indices} go past the {num_stages} stages")
        self.num_classes, self.out_indices = num_classes, out_indices
        self.frozen_stages, self.bn_eval, self.bn_frozen = frozen_stages, bn_eval, bn_frozen
        self.stage_blocks = self.arch_settings[depth][:num_stages]

        self.inplanes = 3
        self.features = nn.Sequential()
        self.range_sub_modules: list[list[int]] = []  # Where each stage starts and stops in `features`.
        for index, (blocks, dilation) in enumerate(zip(self.stage_blocks, dilations, strict=True)):
            stage = make_vgg_layer(self.inplanes, _WIDTHS[index], blocks, dilation, with_bn, ceil_mode)
            if index == num_stages - 1 and not with_last_pool:
                stage.pop()
            self.range_sub_modules.append([len(self.features), len(self.features) + len(stage)])
            self.features.extend(stage)
            self.inplanes = _WIDTHS[index]
        if num_classes > 0:
            self.classifier = nn.Sequential()
            for width in (512 * 7 * 7, 4096):
                self.classifier.extend([nn.Linear(width, 4096), nn.ReLU(True), nn.Dropout()])
            self.classifier.append(nn.Linear(4096, num_classes))

    def init_weights(self, pretrained: str | None = None) -> None:
        """Load a checkpoint, or without one draw new weights."""
        load_or_draw(self, pretrained)

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        outputs = []
        for index, (start, stop) in enumerate(self.range_sub_modules):
            for layer in islice(self.features, start, stop):
                x = layer(x)
            if index in self.out_indices:
                outputs.append(x)
        return one_or_tuple([*outputs, self.classifier(x.flatten(1))] if self.num_classes > 0 else outputs)

    def train(self, mode: bool = True) -> "VGG":
        """Set the mode, except in the parts that are held fixed."""
        super().train(mode)
        if self.bn_eval:
            hold_batch_norms(self, weights_too=self.bn_frozen)
        if mode and self.frozen_stages > 0:
            freeze(islice(self.features, self.range_sub_modules[self.frozen_stages - 1][1]))
        return self
