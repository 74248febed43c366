"""A convolution that is wanted only at some positions, as in guided anchoring."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.ops._function import OpFunction
from mmfoundation.ops._tensors import FLOATS, INTEGERS, as_pair, check_range, check_tensor

__all__ = ["MaskedConv2d", "MaskedConv2dFunction", "masked_conv2d"]

_SPARSE_SHARE = 0.25  # Of the positions. Above it, gathering costs more than the arithmetic that it saves.
_MOST_GATHERED = 1 << 21  # Elements at a time.


def masked_conv2d(
    features: Tensor,
    mask: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: int | Sequence[int] = 0,
    stride: int | Sequence[int] = 1,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` where `mask` is positive, and zero elsewhere.

    It is written in plain PyTorch. On the CPU, a mask that selects under a quarter of the positions is
    computed only there. On a GPU, with groups, and under `torch.compile`, everything is computed and then
    masked, so that nothing waits for the device.

    Args:
        features: (N, C, H, W) maps.
        mask: (N or 1, output height, output width), of any real dtype. It gets no gradient.
        weight: (output channels, C / groups, kernel height, kernel width).
        bias: (output channels,), or None.
        padding: As in `conv2d`, as are `stride`, `dilation` and `groups`.
    """
    padding, stride = as_pair("padding", padding), as_pair("stride", stride)
    dilation = as_pair("dilation", dilation)
    check_tensor("weight", weight, ("O", "C", "kH", "kW"))
    check_range("groups", groups, 1, weight.size(0))
    check_tensor("features", features, ("N", weight.size(1) * groups, "H", "W"), beside=weight)
    if bias is not None:
        check_tensor("bias", bias, weight.shape[:1], beside=weight)
    size = []
    for side, kernel, pad, step, gap in zip(
        features.shape[2:], weight.shape[2:], padding, stride, dilation, strict=True
    ):
        reach = gap * (kernel - 1) + 1
        check_range("padding", pad, 0, 1 << 24)
        check_range("stride", step, 1, 1 << 24)
        check_range("dilation", gap, 1, 1 << 24)
        check_range("the size of the dilated kernel", reach, 1, side + 2 * pad)
        size.append((side + 2 * pad - reach) // step + 1)
    is_shared = isinstance(mask, Tensor) and mask.shape[:1] == (1,)
    shape = 1 if is_shared else features.size(0), *size
    check_tensor("mask", mask, shape, dtypes=(torch.bool, *FLOATS, *INTEGERS), beside=weight)

    wanted = mask if mask.dtype == torch.bool else mask > 0
    if groups == 1 and _is_worth_gathering(wanted):
        wanted = wanted.expand(features.size(0), -1, -1)
        return _convolve_at(wanted, features, weight, bias, padding, stride, dilation)
    return F.conv2d(features, weight, bias, stride, padding, dilation, groups).where(wanted.unsqueeze(1), 0)


class MaskedConv2dFunction(OpFunction):
    """`masked_conv2d` under the name that mmcv gives it as an autograd function."""

    op = staticmethod(masked_conv2d)


class MaskedConv2d(nn.Conv2d):
    """`nn.Conv2d`, which becomes `masked_conv2d` when it is also given a mask."""

    def forward(self, input: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return super().forward(input)
        if isinstance(self.padding, str) or self.padding_mode != "zeros":
            raise ValueError(
                "with a mask, padding must be a number of zeros, "
                f"but got padding={self.padding!r} and padding_mode={self.padding_mode!r}"
            )
        geometry = self.padding, self.stride, self.dilation, self.groups
        return masked_conv2d(input, mask, self.weight, self.bias, *geometry)


def _is_worth_gathering(wanted: Tensor) -> bool:
    # Counting would make a GPU wait, and would tie a recorded graph to one mask.
    if not wanted.is_cpu or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    return int(wanted.sum()) < _SPARSE_SHARE * wanted.numel()


def _convolve_at(
    wanted: Tensor,
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    padding: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
) -> Tensor:
    """Gather the pixels under the kernel at each wanted position, and multiply."""
    channels, height, width = features.shape[1:]
    rows, columns = (torch.arange(weight.size(2 + i)) * dilation[i] - padding[i] for i in range(2))
    matrix = weight.flatten(1)
    # Under autograd every piece is kept, and each would cost a gradient of the whole map.
    whole = torch.is_grad_enabled() and features.requires_grad
    at_once = wanted.numel() if whole else max(_MOST_GATHERED // max(matrix.size(1), 1), 1)

    def convolve(pixels: Tensor, positions: Tensor) -> Tensor:
        y = positions[:, 0] * stride[0] + rows[:, None, None]
        x = positions[:, 1] * stride[1] + columns[:, None]
        outside = ((y < 0) | (y >= height) | (x < 0) | (x >= width)).flatten()
        sources = (y * width + x).flatten().masked_fill_(outside, 0)
        taps = pixels.gather(1, sources.expand(channels, -1)).index_fill_(1, outside.nonzero()[:, 0], 0)
        taps = taps.view(matrix.size(1), len(positions))
        return matrix @ taps if bias is None else torch.addmm(bias[:, None], matrix, taps)

    pieces = [
        convolve(pixels, positions)
        for pixels, chosen in zip(features.flatten(2), wanted, strict=True)
        for positions in chosen.nonzero().split(at_once)
    ]
    values = torch.cat(pieces, 1)
    output = values.new_zeros(len(features), len(weight), *wanted.shape[1:])
    images, y, x = wanted.nonzero(as_tuple=True)
    output[images, :, y, x] = values.T
    return output
