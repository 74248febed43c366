"""The one op behind plain and modulated deformable convolution."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight

from mmfoundation.ops._bilinear import sample_padded
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import (
    LONGEST_SIDE,
    accumulation_dtype,
    check_range,
    check_tensor,
    gradient_format,
)
from mmfoundation.ops.deformable import _onnx

__all__ = ["check_groups", "deform_conv", "output_size"]

_MOST_PIXELS = 1 << 30  # Of one map.
_TILE_BYTES = 256 << 20  # Of columns, on CUDA, unless that would take more tiles than the next line allows.
_MOST_TILES = 4  # Each costs Python's time and a few launches.
_SMALL_PRODUCT = 1 << 26  # Multiplications that take a GPU about as long as a launch does.


def output_size(
    input: Tensor, weight: Tensor, stride: Sequence[int], padding: Sequence[int], dilation: Sequence[int]
) -> tuple[int, int]:
    """The output's height and width."""
    (_, _, height, width), (_, _, taps_y, taps_x) = input.shape, weight.shape
    return (
        (height + 2 * padding[0] - dilation[0] * (taps_y - 1) - 1) // stride[0] + 1,
        (width + 2 * padding[1] - dilation[1] * (taps_x - 1) - 1) // stride[1] + 1,
    )


def check_groups(in_channels: int, out_channels: int, groups: int, deform_groups: int) -> None:
    if groups < 1 or in_channels % groups or out_channels % groups:
        raise ValueError(
            f"groups must divide the {in_channels} input and {out_channels} output channels, but is {groups}"
        )
    if deform_groups < 1 or in_channels % deform_groups:
        raise ValueError(
            f"deform_groups must divide the {in_channels} input channels, but is {deform_groups}"
        )


class _DeformConv(Op):
    name = "deform_conv"
    differentiable = ("input", "offset", "mask", "weight", "bias")
    autocast = ("input", "weight", "bias")
    atomic_backward = True
    onnx = staticmethod(_onnx.deform_conv)

    @staticmethod
    def reference(
        input: Tensor,
        offset: Tensor,
        mask: Tensor | None,
        weight: Tensor,
        bias: Tensor | None,
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        groups: int,
        deform_groups: int,
    ) -> Tensor:
        dtype = accumulation_dtype(input)
        (batch, channels), size, kernel = input.shape[:2], offset.shape[2:], weight.shape[2:]

        def grid(axis: int) -> Tensor:
            taps, outputs = (torch.arange(n[axis], device=input.device) for n in (kernel, size))
            return taps[:, None] * dilation[axis] + outputs * stride[axis] - padding[axis]

        maps = input.to(dtype).unflatten(1, (deform_groups, channels // deform_groups)).flatten(0, 1)
        shifts = offset.to(dtype).reshape(len(maps), *kernel, 2, *size)
        y, x = grid(0)[:, None, :, None] + shifts[:, :, :, 0], grid(1)[:, None] + shifts[:, :, :, 1]
        columns = sample_padded(maps, y, x)
        if mask is not None:
            columns = columns * mask.to(dtype).reshape(len(maps), 1, *kernel, *size)
        filters = weight.to(dtype).flatten(1).unflatten(0, (groups, len(weight) // groups))
        output = filters @ columns.reshape(batch, groups, filters.size(2), size[0] * size[1])
        output = output.reshape(batch, len(weight), *size)
        if bias is not None:
            output = output + bias.to(dtype)[:, None, None]
        return _laid_out(output, input.dtype, gradient_format(input))

    @staticmethod
    def check(
        input: Tensor,
        offset: Tensor,
        mask: Tensor | None,
        weight: Tensor,
        bias: Tensor | None,
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        groups: int,
        deform_groups: int,
    ) -> None:
        check_tensor("input", input, ("N", "C", "H", "W"))
        check_tensor("weight", weight, ("O", "C / groups", "kH", "kW"), beside=input)
        (batch, channels, *sides), (outputs, group_channels, *kernel) = input.shape, weight.shape
        check_groups(channels, outputs, groups, deform_groups)
        if group_channels * groups != channels:
            check_tensor("weight", weight, (outputs, channels // groups, *kernel))
        for axis in (0, 1):
            check_range("the height and width of input", sides[axis], 1, LONGEST_SIDE)
            check_range("the height and width of weight", kernel[axis], 1, 1024)
            check_range("stride", stride[axis], 1, LONGEST_SIDE)
            check_range("padding", padding[axis], 0, LONGEST_SIDE)
            check_range("dilation", dilation[axis], 1, LONGEST_SIDE)
        size = output_size(input, weight, stride, padding, dilation)
        if min(size) < 1:
            raise ValueError(f"input must be larger: it is {tuple(sides)}, so the output would be {size}")
        check_range("the pixels of a map", max(sides[0] * sides[1], size[0] * size[1]), 1, _MOST_PIXELS)
        samples = deform_groups * kernel[0] * kernel[1]
        check_tensor("offset", offset, (batch, 2 * samples, *size), beside=input)
        if mask is not None:
            check_tensor("mask", mask, (batch, samples, *size), beside=input)
        if bias is not None:
            check_tensor("bias", bias, (outputs,), beside=input)

    @staticmethod
    def fake(input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, *_: Any) -> Tensor:
        shape = input.size(0), weight.size(0), *offset.shape[2:]
        return torch.empty(
            shape, dtype=input.dtype, device=input.device, memory_format=gradient_format(input)
        )

    @staticmethod
    def forward(kernels: Kernels, *args: Any) -> Tensor:
        if _has_nothing_to_sum(*args):
            return _DeformConv.reference(*args)
        return (_cuda_forward if kernels.is_cuda else _cpu_forward)(kernels, *args)

    def backward(  # type: ignore[override]
        self, kernels: Kernels, grad: Tensor, needed: Sequence[bool], *args: Any
    ) -> Sequence[Tensor | None]:
        if _has_nothing_to_sum(*args):
            return self._reference_backward(grad, needed, *args)
        grads = (_cuda_backward if kernels.is_cuda else _cpu_backward)(kernels, grad, needed, *args)
        return [
            None if each is None else _laid_out(each, arg.dtype, gradient_format(arg))
            for each, arg in zip(grads, args, strict=False)
        ]

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        shapes = (2, 16, 5, 7), (2, 24, 3, 6), (2, 12, 3, 6), (10, 8, 3, 2), (10,)
        input, offset, mask, weight, bias = (torch.randn(shape, device=device) for shape in shapes)
        return input, offset, mask.sigmoid(), weight / 8, bias, (2, 1), (1, 1), (1, 3), 2, 2


def _has_nothing_to_sum(input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, *_: Any) -> bool:
    return input.numel() == 0 or weight.numel() == 0


def _laid_out(tensor: Any, dtype: torch.dtype, layout: torch.memory_format = torch.contiguous_format) -> Any:
    """A dense tensor of that dtype and layout, copied only if need be. None stays None."""
    if tensor is None:
        return None
    if tensor.dtype != dtype:
        return tensor.to(dtype, memory_format=layout)
    return tensor.contiguous(memory_format=layout)


def _fitting(kernels: Kernels, input: Tensor, groups: int, deform_groups: int) -> Kernels:
    return kernels.for_width(input.size(1) // max(groups, deform_groups))


def _cpu_forward(kernels: Kernels, input: Tensor, *args: Any) -> Tensor:
    *tensors, stride, padding, dilation, _, _ = args
    dtype = accumulation_dtype(input)
    maps = _laid_out(input, dtype, gradient_format(input))
    offset, mask, weight, bias = (_laid_out(each, dtype) for each in tensors)
    output = _DeformConv.fake(maps, offset, mask, weight)
    _fitting(kernels, input, *args[-2:]).deform_conv(
        maps, offset, mask, weight, *stride, *padding, *dilation, bias, output
    )
    return _laid_out(output, input.dtype, gradient_format(input))


def _cpu_backward(
    kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, *args: Any
) -> Sequence[Tensor | None]:
    *tensors, stride, padding, dilation, _, _ = args
    dtype = accumulation_dtype(input)
    maps, grad = (_laid_out(each, dtype, gradient_format(each)) for each in (input, grad))
    dense = [maps, *(_laid_out(each, dtype) for each in tensors)]
    grads = [torch.empty_like(each) if need else None for each, need in zip(dense, needed, strict=True)]
    _fitting(kernels, input, *args[-2:]).deform_conv_backward(
        *dense[:4], *stride, *padding, *dilation, grad, *grads
    )
    return grads


class _ConvolutionProducts:
    """The product of (N, C * taps, h, w) columns with the weight, and its gradients, as 1 x 1 convolutions.

    They use TF32 whenever the plain convolution does, which torch's matrix products cannot be told to do.
    """

    def __init__(self, filters: Tensor, groups: int) -> None:
        self.filters, self.groups = filters.view(filters.size(0), -1, 1, 1), groups

    def output(self, columns: Tensor) -> Tensor:
        return F.conv2d(columns, self.filters, groups=self.groups)

    def grad_columns(self, grad: Tensor) -> Tensor:
        return F.conv_transpose2d(grad, self.filters, groups=self.groups)

    def grad_filters(self, columns: Tensor, grad: Tensor) -> Tensor:
        return conv2d_weight(columns, self.filters.shape, grad, groups=self.groups)


class _MatrixProducts:
    """The same as one batched product, however many groups there are. cuDNN may take them one at a time.

    It also serves a call so small that TF32 would lose precision and save no time.
    """

    def __init__(self, filters: Tensor, groups: int) -> None:
        self.filters, self.split = filters.view(groups, filters.size(0) // groups, -1), (groups, -1)

    def output(self, columns: Tensor) -> Tensor:
        return torch.einsum("ngkyx,gok->ngoyx", columns.unflatten(1, self.split), self.filters).flatten(1, 2)

    def grad_columns(self, grad: Tensor) -> Tensor:
        return torch.einsum("ngoyx,gok->ngkyx", grad.unflatten(1, self.split), self.filters).flatten(1, 2)

    def grad_filters(self, columns: Tensor, grad: Tensor) -> Tensor:
        return torch.einsum("ngoyx,ngkyx->gok", *(each.unflatten(1, self.split) for each in (grad, columns)))


class _CudaPlan:
    """On CUDA, the kernels make the columns of one tile of the output at a time, and torch multiplies them.

    Attributes:
        source: The arguments with which both kernels begin.
        length: Of one pixel's column.
    """

    def __init__(
        self, input: Tensor, offset: Tensor, mask: Tensor | None, weight: Tensor, groups: int, *geometry: int
    ) -> None:
        self.maps = input.contiguous(memory_format=torch.channels_last)
        self.offset, self.mask = (_laid_out(each, accumulation_dtype(input)) for each in (offset, mask))
        self.source = self.maps, self.offset, self.mask, weight, *geometry
        self.length = input.size(1) * weight.size(2) * weight.size(3)
        is_small = weight.numel() * (offset.numel() // offset.size(1)) < _SMALL_PRODUCT
        filters = _laid_out(weight.permute(0, 2, 3, 1), input.dtype)
        self.products = (_MatrixProducts if is_small or groups > 1 else _ConvolutionProducts)(filters, groups)

    def tiles(self) -> list[tuple[slice, slice]]:
        """Images and rows: whole images, unless there are fewer of them than tiles."""
        batch, _, height, width = self.offset.shape
        size = batch * height * width * self.length * self.maps.element_size()
        count = min(-(-size // _TILE_BYTES), _MOST_TILES)
        bands = _even_slices(height, max(count // batch, 1))
        return [(images, band) for images in _even_slices(batch, count) for band in bands]


def _even_slices(count: int, pieces: int) -> list[slice]:
    step = -(-count // pieces)
    return [slice(start, start + step) for start in range(0, count, step)]


def _cuda_forward(kernels: Kernels, input: Tensor, *args: Any) -> Tensor:
    offset, mask, weight, bias, stride, padding, dilation, groups, _ = args
    plan = _CudaPlan(input, offset, mask, weight, groups, *stride, *padding, *dilation)
    output = _DeformConv.fake(input, offset, mask, weight)
    for images, rows in plan.tiles():
        target = output[images, :, rows]
        count, _, height, width = target.shape
        columns = torch.empty(
            (count, plan.length, height, width),
            dtype=input.dtype,
            device=input.device,
            memory_format=torch.channels_last,
        )
        kernels.deform_conv_gather(*plan.source, images.start, rows.start, columns)
        if bias is None:
            target.copy_(plan.products.output(columns))
        else:
            torch.add(plan.products.output(columns), bias.view(-1, 1, 1), out=target)
        del columns  # Or two tiles would be held while the next is made.
    return output


def _cuda_backward(
    kernels: Kernels, grad: Tensor, needed: Sequence[bool], input: Tensor, *args: Any
) -> Sequence[Tensor | None]:
    offset, mask, weight, _, stride, padding, dilation, groups, _ = args
    plan = _CudaPlan(input, offset, mask, weight, groups, *stride, *padding, *dilation)
    dtype = accumulation_dtype(input)
    grad_input = torch.zeros_like(plan.maps, dtype=dtype) if needed[0] else None
    grad_offset = torch.empty_like(plan.offset) if needed[1] else None
    grad_mask = torch.empty_like(plan.mask) if needed[2] else None
    grad_weight = None
    for images, rows in plan.tiles():
        part = _laid_out(grad[images, :, rows], input.dtype, torch.channels_last)
        columns = plan.products.grad_columns(part).contiguous(memory_format=torch.channels_last)
        kernels.deform_conv_scatter(
            *plan.source, images.start, rows.start, columns, grad_input, grad_offset, grad_mask
        )
        if needed[3]:
            share = plan.products.grad_filters(columns, part)
            grad_weight = share.to(dtype) if grad_weight is None else grad_weight.add_(share)
        del columns
    if grad_weight is not None:
        grad_weight = grad_weight.reshape(weight.size(0), *weight.shape[2:], -1).permute(0, 3, 1, 2)
    grad_bias = grad.sum((0, 2, 3), dtype=dtype) if needed[4] else None
    return grad_input, grad_offset, grad_mask, grad_weight, grad_bias


deform_conv = _DeformConv()
