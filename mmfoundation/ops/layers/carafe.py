"""CARAFE: upsample by mixing each pixel's neighbourhood with weights predicted from the content."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn import normal_init, xavier_init
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import accumulation_dtype, check_range, check_tensor, empty_gradient, unflatten
from mmfoundation.ops.layers import _onnx

__all__ = ["CARAFE", "CARAFENaive", "CARAFEPack", "carafe", "carafe_naive"]


def carafe(features: Tensor, masks: Tensor, kernel_size: int, group_size: int, scale_factor: int) -> Tensor:
    """Give each output pixel a weighted sum of the input pixels around the one that it lies in.

    Both inputs get gradients, which are deterministic on CUDA too. The output is contiguous, and autocast
    changes nothing. `kernel_size` is at most 255, and `scale_factor` at most 1,024. `carafe_naive` is the
    same function.

    CUDA has tuned kernels for a `kernel_size` of 5 with a `scale_factor` of 2, in float32 and half precision,
    and plain ones for the rest. Scratch memory is a band of rows for each CPU thread, and none on CUDA.
    Half-precision masks are first copied to float32.

    Args:
        features: (N, C, H, W) maps, taken to be surrounded by zeros.
        masks: (N, group_size * kernel_size², scale_factor * H, scale_factor * W) weights, in any floating
            dtype. Their channels go by group, then row, then column.
        kernel_size: The odd side of the neighbourhood.
        group_size: The number of groups of channels, each with weights of its own.
        scale_factor: How many times larger each side becomes.

    Returns:
        (N, C, scale_factor * H, scale_factor * W), in the dtype of `features`.
    """
    return _carafe(features, masks, kernel_size, group_size, scale_factor)


class CARAFE(nn.Module):
    """`carafe` as a layer."""

    def __init__(self, kernel_size: int, group_size: int, scale_factor: int) -> None:
        super().__init__()
        _check_sizes(kernel_size, group_size, scale_factor)
        self.kernel_size = kernel_size
        self.group_size = group_size
        self.scale_factor = scale_factor

    def forward(self, features: Tensor, masks: Tensor) -> Tensor:
        return carafe(features, masks, self.kernel_size, self.group_size, self.scale_factor)

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_size}, group_size={self.group_size}, scale_factor={self.scale_factor}"
        )


carafe_naive = carafe
CARAFENaive = CARAFE


class CARAFEPack(nn.Module):
    """An upsampling layer that predicts its own masks. In configs, its type is "carafe".

    Args:
        channels: Of the input and the output.
        scale_factor: How many times larger each side becomes.
        up_kernel: The odd side of the neighbourhood that is mixed.
        up_group: The number of groups of channels, each with masks of its own.
        encoder_kernel: The side of the convolution that predicts the masks.
        encoder_dilation: Its dilation.
        compressed_channels: The channels that it reads, from a 1 x 1 convolution.
    """

    def __init__(
        self,
        channels: int,
        scale_factor: int,
        up_kernel: int = 5,
        up_group: int = 1,
        encoder_kernel: int = 3,
        encoder_dilation: int = 1,
        compressed_channels: int = 64,
    ) -> None:
        super().__init__()
        _check_sizes(up_kernel, up_group, scale_factor, channels)
        self.channels = channels
        self.scale_factor = scale_factor
        self.up_kernel = up_kernel
        self.up_group = up_group
        self.encoder_kernel = encoder_kernel
        self.encoder_dilation = encoder_dilation
        self.compressed_channels = compressed_channels
        self.channel_compressor = nn.Conv2d(channels, compressed_channels, 1)
        self.content_encoder = nn.Conv2d(
            compressed_channels,
            up_group * (up_kernel * scale_factor) ** 2,
            encoder_kernel,
            padding=encoder_dilation * (encoder_kernel - 1) // 2,
            dilation=encoder_dilation,
        )
        self.init_weights()

    def init_weights(self) -> None:
        for conv in self.channel_compressor, self.content_encoder:  # So a seed draws what it does in mmcv.
            xavier_init(conv, distribution="uniform")
        normal_init(self.content_encoder, std=0.001)

    def kernel_normalizer(self, mask: Tensor) -> Tensor:
        """Turn the encoder's output into masks at the finer size, whose weights sum to one."""
        logits = F.pixel_shuffle(mask, self.scale_factor)
        return unflatten(logits, 1, (self.up_group, self.up_kernel**2)).softmax(2).flatten(1, 2)

    def feature_reassemble(self, x: Tensor, mask: Tensor) -> Tensor:
        return carafe(x, mask, self.up_kernel, self.up_group, self.scale_factor)

    def forward(self, x: Tensor) -> Tensor:
        return self.feature_reassemble(
            x, self.kernel_normalizer(self.content_encoder(self.channel_compressor(x)))
        )


def _check_sizes(side: int, groups: int, scale: int, channels: int = 0) -> None:
    limits = ("kernel_size", side, 255), ("group_size", groups, 1 << 24), ("scale_factor", scale, 1024)
    for name, value, largest in limits:
        if not isinstance(value, (int, torch.SymInt)):
            raise TypeError(f"{name} must be an integer, but got {value!r}")
        check_range(name, value, 1, largest)
    if side % 2 == 0:
        raise ValueError(f"kernel_size must be odd, but got {side}")
    if channels % groups:
        raise ValueError(f"group_size must divide the {channels} channels, but got {groups}")


class _Carafe(Op):
    name = "carafe"
    differentiable = ("features", "masks")
    onnx = staticmethod(_onnx.carafe)

    @staticmethod
    def reference(features: Tensor, masks: Tensor, side: int, groups: int, scale: int) -> Tensor:
        batch, channels, height, width = features.shape
        padded = F.pad(features.to(accumulation_dtype(features)), [side // 2] * 4)
        padded = padded.unflatten(1, (groups, channels // groups))
        weights = masks.to(padded.dtype).reshape(batch, groups, 1, side * side, height, scale, width, scale)
        output: Any = 0
        for tap, weight in enumerate(weights.unbind(3)):
            y, x = divmod(tap, side)
            output = output + weight * padded[..., y : y + height, None, x : x + width, None]
        return output.reshape(batch, channels, height * scale, width * scale).to(features.dtype).contiguous()

    @staticmethod
    def check(features: Tensor, masks: Tensor, side: int, groups: int, scale: int) -> None:
        check_tensor("features", features, ("N", "C", "H", "W"))
        batch, channels, height, width = features.shape
        _check_sizes(side, groups, scale, channels)
        shape = batch, groups * side * side, height * scale, width * scale
        check_tensor("masks", masks, shape, beside=features)

    @staticmethod
    def fake(features: Tensor, masks: Tensor, *_: int) -> Tensor:
        return features.new_empty((*features.shape[:2], *masks.shape[2:]))

    @staticmethod
    def forward(kernels: Kernels, features: Tensor, masks: Tensor, side: int, *_: int) -> Tensor:
        output = _Carafe.fake(features, masks)
        if output.numel():
            kernels.carafe(features, _in_rows(kernels, masks.to(accumulation_dtype(features))), side, output)
        return output

    @staticmethod
    def backward(
        kernels: Kernels,
        grad: Tensor,
        needed: Sequence[bool],
        features: Tensor,
        masks: Tensor,
        side: int,
        *_: int,
    ) -> tuple[Tensor | None, Tensor | None]:
        if not grad.numel():
            return torch.zeros_like(features), torch.zeros_like(masks)
        weights = _in_rows(kernels, masks.to(accumulation_dtype(features)))
        grad_features = empty_gradient(features) if needed[0] else None
        grad_masks = weights.new_empty(weights.shape) if needed[1] else None
        kernels.carafe_backward(_in_rows(kernels, grad), features, weights, side, grad_features, grad_masks)
        return grad_features, None if grad_masks is None else grad_masks.to(masks.dtype)

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        return torch.randn(2, 18, 4, 5, device=device), torch.rand(2, 25, 8, 10, device=device) / 12, 5, 1, 2


def _in_rows(kernels: Kernels, maps: Tensor) -> Tensor:
    """The fast CUDA kernels read neighbouring subpixels together; the CPU's take any strides."""
    return maps.contiguous() if kernels.is_cuda else maps


_carafe = _Carafe()
