"""Multi-scale deformable attention (Zhu et al., 2021): a query looks at a few points of each feature map."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.cnn.base_module import BaseModule
from mmfoundation.cnn.utils.weight_init import InitConfig
from mmfoundation.ops._bilinear import sample_padded
from mmfoundation.ops._function import OpFunction
from mmfoundation.ops._native import Kernels
from mmfoundation.ops._op import Op
from mmfoundation.ops._tensors import INTEGERS, accumulation_dtype, check_range, check_tensor, unflatten
from mmfoundation.ops.deformable import _onnx
from mmfoundation.utils import deprecated_api_warning

__all__ = [
    "MultiScaleDeformableAttention",
    "MultiScaleDeformableAttnFunction",
    "multi_scale_deformable_attention",
    "multi_scale_deformable_attn_pytorch",
]

_MOST = 1 << 30  # Keys, channels of a key, and samples of a head: the kernels count them in int32.
_LONGEST_SIDE = 1 << 24  # Of a level, as in csrc/ops/deform_attn/math.h.


def multi_scale_deformable_attention(
    value: Tensor,
    spatial_shapes: Tensor,
    level_start_index: Tensor | None,
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """For each query and head, sum weighted bilinear samples of several feature maps, the levels.

    The levels must follow each other and fill `value`, or ValueError is raised. On CUDA, where checking
    would wait for the device, a level that does not lie within `value` counts as zeros.

    Locations and weights are used in float32, or in float64 with float64 values, and autocast casts nothing.
    There may be 2³⁰ keys, as many channels in all heads and points in all levels, and 2²⁴ pixels along a
    level's side.

    On the CPU, each thread's scratch memory is one head of one image, and twice that in the backward pass,
    which uses up to N * heads * levels threads. CUDA needs none, except a float32 copy of the gradient of a
    half-precision `value`.

    Args:
        value: (N, keys, heads, channels): the pixels of each level in turn, row by row.
        spatial_shapes: (levels, 2) integer heights and widths.
        level_start_index: The first key of each level, in a tensor of any shape; further entries are
            ignored. None works them out.
        sampling_locations: (N, queries, heads, levels, points, 2) x and y, from 0 to 1 between a level's
            outer edges, in any floating dtype. Levels are surrounded by zeros, and a location that
            is not finite gives zero.
        attention_weights: (N, queries, heads, levels, points), in any floating dtype. The last two axes may
            be one.

    Returns:
        (N, queries, heads * channels), in the dtype of `value`.
    """
    if level_start_index is None:
        check_tensor("spatial_shapes", spatial_shapes, ("levels", 2), dtypes=INTEGERS)
        pixels = spatial_shapes.prod(1)
        level_start_index = pixels.cumsum(0) - pixels
    weights = _by_level(attention_weights, sampling_locations)
    return _deform_attn(value, spatial_shapes, level_start_index, sampling_locations, weights)


class MultiScaleDeformableAttnFunction(OpFunction):
    """`multi_scale_deformable_attention` as mmcv spells it. `im2col_step` changes nothing."""

    @staticmethod
    def op(
        value: Tensor,
        value_spatial_shapes: Tensor,
        value_level_start_index: Tensor,
        sampling_locations: Tensor,
        attention_weights: Tensor,
        im2col_step: int = 64,
    ) -> Tensor:
        return multi_scale_deformable_attention(
            value, value_spatial_shapes, value_level_start_index, sampling_locations, attention_weights
        )


def multi_scale_deformable_attn_pytorch(
    value: Tensor,
    value_spatial_shapes: Tensor | Sequence[Sequence[int]],
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """`multi_scale_deformable_attention` on `grid_sample`: much slower, but made of torch's own ops."""
    shapes = [(int(height), int(width)) for height, width in value_spatial_shapes]
    batch, _, heads, channels = value.shape
    dtype = accumulation_dtype(value)
    maps = _heads_first(value.to(dtype)).transpose(1, 2).split([h * w for h, w in shapes], 2)
    grids = _heads_first(2 * sampling_locations.to(dtype) - 1).unbind(2)
    weights = _heads_first(_by_level(attention_weights, sampling_locations)).unbind(2)
    total = maps[0].new_zeros(batch * heads, channels, sampling_locations.size(1))
    for level, shape, grid, weight in zip(maps, shapes, grids, weights, strict=True):
        level = level.reshape(batch * heads, channels, *shape)
        samples = nn.functional.grid_sample(level, grid, align_corners=False)
        total = total + (samples * weight[:, None]).sum(3)
    return _heads_merged(total, value)


class MultiScaleDeformableAttention(BaseModule):
    """Deformable DETR's attention layer: `identity + dropout(attention(query + query_pos, value))`.

    Args:
        embed_dims: The width C of a token.
        num_heads: The number of heads, which divides C.
        num_levels: The number of feature maps in `value`.
        num_points: How many points each head samples in each level.
        im2col_step: Changes nothing: any batch size works.
        dropout: Applied just before the residual sum.
        batch_first: Tokens are (N, L, C) rather than (L, N, C).
        norm_cfg: Kept as an attribute, and not used.
        init_cfg: See `BaseModule`.
        value_proj_ratio: The width of the projected values, as a share of C.
    """

    def __init__(
        self,
        embed_dims: int = 256,
        num_heads: int = 8,
        num_levels: int = 4,
        num_points: int = 4,
        im2col_step: int = 64,
        dropout: float = 0.1,
        batch_first: bool = False,
        norm_cfg: dict[str, Any] | None = None,
        init_cfg: InitConfig | None = None,
        value_proj_ratio: float = 1.0,
    ) -> None:
        super().__init__(init_cfg)
        value_dims = int(embed_dims * value_proj_ratio)
        if num_heads < 1 or embed_dims % num_heads or value_dims % num_heads:
            raise ValueError(
                f"num_heads must divide embed_dims and the values' width, got {num_heads}, {embed_dims} "
                f"and {value_dims}"
            )
        self.embed_dims = embed_dims
        self.num_heads = num_heads
        self.num_levels = num_levels
        self.num_points = num_points
        self.im2col_step = im2col_step
        self.batch_first = batch_first
        self.norm_cfg = norm_cfg
        samples = num_heads * num_levels * num_points
        self.dropout = nn.Dropout(dropout)
        self.sampling_offsets = nn.Linear(embed_dims, 2 * samples)
        self.attention_weights = nn.Linear(embed_dims, samples)
        self.value_proj = nn.Linear(embed_dims, value_dims)
        self.output_proj = nn.Linear(value_dims, embed_dims)
        self.init_weights()

    @torch.no_grad()
    def init_weights(self) -> None:
        """Give each head a direction of its own, and weigh equally its points 1, 2, ... pixels along it."""
        angles = torch.arange(self.num_heads) * (math.tau / self.num_heads)
        directions = torch.stack([angles.cos(), angles.sin()], 1)
        steps = nn.functional.normalize(directions, p=math.inf)[:, None, None]
        offsets = self.sampling_offsets.bias.view(self.num_heads, self.num_levels, self.num_points, 2)
        offsets.copy_(steps * torch.arange(1, self.num_points + 1)[:, None])
        self.sampling_offsets.weight.zero_()
        self.attention_weights.weight.zero_()
        self.attention_weights.bias.zero_()
        for projection in (self.value_proj, self.output_proj):
            nn.init.xavier_uniform_(projection.weight)
            projection.bias.zero_()
        self._is_init = True

    @deprecated_api_warning({"residual": "identity"}, cls_name="MultiScaleDeformableAttention")
    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        identity: Tensor | None = None,
        query_pos: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        reference_points: Tensor | None = None,
        spatial_shapes: Tensor | None = None,
        level_start_index: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """Attend from L queries to the S pixels of the levels, and return a tensor shaped like `query`.

        Args:
            query: (L, N, C).
            key: Ignored: the queries alone decide where to look.
            value: (S, N, C); by default `query`.
            identity: Added to the result; by default `query`.
            query_pos: Added to the queries.
            key_padding_mask: (N, S), True for the pixels that count as zero.
            reference_points: (N, L, levels, 2) x and y from 0 to 1, around which offsets count in pixels.
                With a width and a height after them, `num_points` steps reach the edge of that box.
            spatial_shapes: As for `multi_scale_deformable_attention`.
            level_start_index: Likewise.
            **kwargs: Ignored: a transformer layer hands the same extras to every kind of attention.
        """
        if reference_points is None or spatial_shapes is None:
            raise TypeError(f"{type(self).__name__} needs reference_points and spatial_shapes")
        value = query if value is None else value
        identity = query if identity is None else identity
        if query_pos is not None:
            query = query + query_pos
        if not self.batch_first:
            # Two projections read the queries, and each would make this copy.
            query, value = query.transpose(0, 1).contiguous(), value.transpose(0, 1)

        heads, levels, points = self.num_heads, self.num_levels, self.num_points
        values = self.value_proj(value)
        values = unflatten(values, -1, (heads, values.size(-1) // heads))
        if key_padding_mask is not None:
            values = values.masked_fill(key_padding_mask[..., None, None].bool(), 0)
        dtype = accumulation_dtype(values)
        offsets = unflatten(self.sampling_offsets(query), -1, (heads, levels, points, 2))
        locations = self._locate(offsets, reference_points.to(dtype), spatial_shapes)
        weights = unflatten(self.attention_weights(query), -1, (heads, levels * points)).softmax(-1, dtype)
        attended = multi_scale_deformable_attention(
            values, spatial_shapes, level_start_index, locations, unflatten(weights, -1, (levels, points))
        )

        update = self.dropout(self.output_proj(attended))
        return identity + (update if self.batch_first else update.transpose(0, 1))

    def _locate(self, offsets: Tensor, reference_points: Tensor, spatial_shapes: Tensor) -> Tensor:
        """The sampling locations, in the dtype of `reference_points`."""
        check_tensor("spatial_shapes", spatial_shapes, (self.num_levels, 2), dtypes=INTEGERS, beside=offsets)
        shape = tuple(reference_points.shape)
        if len(shape) != 4 or shape[2] not in (1, self.num_levels) or shape[3] not in (2, 4):
            raise ValueError(
                f"reference_points must have the shape (N, L, {self.num_levels}, 2 or 4), but got {shape}"
            )
        anchors = reference_points[:, :, None, :, None]
        if shape[3] == 2:
            return (offsets / spatial_shapes.flip(1)[:, None].to(anchors.dtype)).add_(anchors)
        return torch.addcmul(anchors[..., :2], offsets, anchors[..., 2:], value=0.5 / self.num_points)


def _by_level(weights: Tensor, locations: Tensor) -> Tensor:
    """Split an axis of levels * points in two. Any other shape is left for the op to judge."""
    is_merged = isinstance(weights, Tensor) and weights.dim() == 4 and getattr(locations, "ndim", 0) == 6
    if is_merged and weights.size(3) == locations.size(3) * locations.size(4):
        return unflatten(weights, -1, locations.shape[3:5])
    return weights


def _heads_first(tensor: Tensor) -> Tensor:
    """From (N, tokens, heads, ...) to (N * heads, tokens, ...)."""
    return tensor.transpose(1, 2).flatten(0, 1)


def _heads_merged(sums: Tensor, value: Tensor) -> Tensor:
    """From (N * heads, channels, queries) to (N, queries, heads * channels), in the dtype of `value`."""
    batch, _, heads, channels = value.shape
    return sums.reshape(batch, heads * channels, sums.size(2)).transpose(1, 2).to(value.dtype).contiguous()


def _dense(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return (tensor if tensor.dtype == dtype else tensor.to(dtype)).contiguous()  # Even an idle `to` is slow.


def _kernel_arguments(
    value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
) -> list[Tensor]:
    dtype = accumulation_dtype(value)
    if starts.shape != shapes.shape[:1]:
        starts = starts.flatten()[: shapes.size(0)]
    levels = _dense(shapes, torch.int64), _dense(starts, torch.int64)
    return [value.contiguous(), *levels, _dense(locations, dtype), _dense(weights, dtype)]


class _DeformAttn(Op):
    name = "deform_attn"
    differentiable = ("value", "locations", "weights")
    atomic_backward = True
    onnx = staticmethod(_onnx.deform_attn)

    @staticmethod
    def reference(
        value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor
    ) -> Tensor:
        dtype = accumulation_dtype(value)
        keys = _heads_first(value.to(dtype)).transpose(1, 2)
        locations, weights = _heads_first(locations.to(dtype)), _heads_first(weights.to(dtype))
        zero = keys[:0].sum() + locations[:0].sum() + weights[:0].sum()  # Its gradients are zero, not None.
        total = zero.expand(*keys.shape[:2], weights.size(1))
        levels = zip(shapes.tolist(), starts.flatten().tolist(), strict=False)
        for level, ((height, width), start) in enumerate(levels):
            sides_fit = 0 < height <= _LONGEST_SIDE and 0 < width <= _LONGEST_SIDE
            if sides_fit and 0 <= start <= keys.size(2) - height * width:
                maps = keys[..., start : start + height * width].unflatten(2, (height, width))
                x, y = locations[:, :, level].unbind(3)
                samples = sample_padded(maps, y * height - 0.5, x * width - 0.5)
                total = total + (samples * weights[:, None, :, level]).sum(3)
        return _heads_merged(total, value)

    @staticmethod
    def check(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> None:
        check_tensor("value", value, ("N", "keys", "heads", "channels"))
        batch, keys, heads, channels = value.shape
        check_tensor("spatial_shapes", shapes, ("levels", 2), dtypes=INTEGERS, beside=value)
        levels = shapes.size(0)
        is_enough = isinstance(starts, Tensor) and starts.numel() >= levels
        wanted = starts.shape if is_enough else (levels,)
        check_tensor("level_start_index", starts, wanted, dtypes=INTEGERS, beside=value)
        shape = batch, "queries", heads, levels, "points", 2
        check_tensor("sampling_locations", locations, shape, beside=value)
        check_tensor("attention_weights", weights, locations.shape[:5], beside=value)
        check_range("the number of keys", keys, 0, _MOST)
        check_range("heads * channels", heads * channels, 0, _MOST)
        check_range("levels * points", levels * weights.size(4), 0, _MOST)

    @staticmethod
    def fake(value: Tensor, shapes: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
        batch, _, heads, channels = value.shape
        return value.new_empty((batch, weights.size(1), heads * channels))

    @staticmethod
    def forward(kernels: Kernels, *args: Tensor) -> Tensor:
        output = _DeformAttn.fake(*args)
        kernels.for_width(args[0].size(3)).deform_attn(*_kernel_arguments(*args), output)
        return output

    @staticmethod
    def backward(
        kernels: Kernels, grad: Tensor, needed: Sequence[bool], *args: Tensor
    ) -> list[Tensor | None]:
        value, shapes, starts, locations, weights = _kernel_arguments(*args)
        grads = [torch.empty_like(value) if needed[0] else None]
        grads += [torch.empty_like(x) if needed[1] or needed[2] else None for x in (locations, weights)]
        kernels.for_width(value.size(3)).deform_attn_backward(
            grad.contiguous(), value, shapes, starts, locations, weights, *grads
        )
        givens = args[0], args[3], args[4]
        return [x if x is None else _dense(x, given.dtype) for x, given in zip(grads, givens, strict=True)]

    @staticmethod
    def example(device: torch.device) -> tuple[Any, ...]:
        shapes = torch.tensor([[5, 7], [3, 4], [1, 2]], device=device)
        starts = torch.tensor([0, 35, 47], device=device)
        locations = 1.2 * torch.rand(2, 5, 2, 3, 4, 2, device=device) - 0.1
        weights = torch.rand(2, 5, 2, 3, 4, device=device)
        return torch.randn(2, 49, 2, 32, device=device), shapes, starts, locations, weights


_deform_attn = _DeformAttn()
