"""Spatial attention as four terms that can each be switched off (arXiv 1904.05873)."""

import re

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn.bricks.registry import PLUGIN_LAYERS
from mmfoundation.cnn.utils import caffe2_xavier_init

__all__ = ["GeneralizedAttention"]

# By the number of channels, the side of the map whose mask mmcv's checkpoints hold.
_STORED_MASK_SIDES = {256: 84, 512: 42}


@PLUGIN_LAYERS.register_module()
class GeneralizedAttention(nn.Module):
    """Multi-head attention over an (N, C, H, W) map, added to it with a gain `gamma` that starts at zero.

    With the second term and without the fourth, as in "0100", row offsets are scored with the query at the
    transposed position. Published weights learned that from mmcv, so it stays.

    Args:
        in_channels: C. Each head has `C // num_heads` channels.
        spatial_range: How many pixels away a key may be, widened to the grid of keys. Negative for no limit.
        num_heads: The number of heads.
        position_embedding_dim: The width of the encoding of offsets, a multiple of 4. -1 for C.
        position_magnitude: Multiplies the offsets.
        kv_stride: The step between the pixels that serve as keys and values.
        q_stride: The step between the queries. Their results are interpolated to the whole map.
        attention_type: A 0 or 1 for each term of the logits: query and key; query and offset; key alone;
            offset alone. The second without the fourth needs a square map.
    """

    _abbr_ = "gen_attention_block"

    def __init__(
        self,
        in_channels: int,
        spatial_range: int = -1,
        num_heads: int = 9,
        position_embedding_dim: int = -1,
        position_magnitude: int = 1,
        kv_stride: int = 2,
        q_stride: int = 1,
        attention_type: str = "1111",
    ) -> None:
        super().__init__()
        if not (isinstance(attention_type, str) and re.fullmatch("[01]{4}", attention_type)):
            raise ValueError(f"attention_type must be a string of four 0s and 1s, got {attention_type!r}")
        if not 0 < num_heads <= in_channels:
            raise ValueError(f"num_heads must be from 1 to in_channels ({in_channels}), got {num_heads}")
        self.in_channels, self.num_heads, self.spatial_range = in_channels, num_heads, spatial_range
        self.q_stride, self.kv_stride, self.position_magnitude = q_stride, kv_stride, position_magnitude
        self.position_embedding_dim = position_embedding_dim if position_embedding_dim > 0 else in_channels
        self.attention_type = [digit == "1" for digit in attention_type]
        self.qk_embed_dim = self.v_dim = in_channels // num_heads
        width = self.v_dim * num_heads

        query_key, query_offset, key_alone, offset_alone = self.attention_type
        if query_key or query_offset:
            self.query_conv = nn.Conv2d(in_channels, width, 1, bias=False)
        if query_key or key_alone:
            self.key_conv = nn.Conv2d(in_channels, width, 1, bias=False)
        self.value_conv = nn.Conv2d(in_channels, width, 1, bias=False)
        if query_offset or offset_alone:
            if (encoded := self.position_embedding_dim) % 4:
                raise ValueError(f"position_embedding_dim must be a multiple of 4, got {encoded}")
            self.appr_geom_fc_x = nn.Linear(encoded // 2, width, bias=False)
            self.appr_geom_fc_y = nn.Linear(encoded // 2, width, bias=False)
        bound = (2 * self.qk_embed_dim) ** -0.5
        if key_alone:
            self.appr_bias = nn.Parameter(bound - 2 * bound * torch.rand(width))
        if offset_alone:
            self.geom_bias = nn.Parameter(bound - 2 * bound * torch.rand(width))
        self.proj_conv = nn.Conv2d(width, in_channels, 1)
        self.gamma = nn.Parameter(torch.zeros(1))
        if spatial_range >= 0 and (side := _STORED_MASK_SIDES.get(in_channels)):
            # Only so that checkpoints match: the forward makes a mask of the size that it needs.
            keys = len(range(0, side, kv_stride))
            mask = self._out_of_range(side, side, keys, keys, self.gamma.device)
            self.local_constraint_map = nn.Parameter(mask.byte(), requires_grad=False)
        self.init_weights()

    def init_weights(self) -> None:
        """Draw the weights of the projections."""
        for projection in self.children():
            caffe2_xavier_init(projection)

    def get_position_embedding(
        self,
        h: int,
        w: int,
        h_kv: int,
        w_kv: int,
        q_stride: int,
        kv_stride: int,
        device: torch.device,
        dtype: torch.dtype,
        feat_dim: int,
        wave_length: float = 1000,
    ) -> tuple[Tensor, Tensor]:
        """Sines, then cosines, of the offsets: (w, w_kv, feat_dim / 2) and (h, h_kv, feat_dim / 2)."""

        def count(stop: float) -> Tensor:
            return torch.arange(stop, device=device, dtype=torch.promote_types(dtype, torch.float32))

        def encode(queries: int, keys: int) -> Tensor:
            offsets = (count(queries)[:, None] * q_stride - count(keys) * kv_stride) * self.position_magnitude
            angles = offsets[..., None] / wave_length ** (count(feat_dim / 4) * (4 / feat_dim))
            return torch.cat([angles.sin(), angles.cos()], dim=2).to(dtype)

        return encode(w, w_kv), encode(h, h_kv)

    def forward(self, x_input: Tensor) -> Tensor:
        at_queries, at_keys = (x_input[:, :, ::step, ::step] for step in (self.q_stride, self.kv_stride))
        weights = self._logits(at_queries, at_keys).flatten(4).softmax(4)
        values = self._heads(self.value_conv(at_keys)).flatten(3)
        update = self.proj_conv(torch.einsum("nmyxk,nmck->nmcyx", weights, values).flatten(1, 2))
        if self.q_stride > 1:
            update = F.interpolate(update, x_input.shape[2:], mode="bilinear")
        return x_input + self.gamma * update

    def _logits(self, at_queries: Tensor, at_keys: Tensor) -> Tensor:
        """(N, heads, h, w, h_kv, w_kv), with a size of 1 along the axes that no term depends on.

        In the subscripts, m is the head, (y, x) the query and (v, u) the key.
        """
        query_key, query_offset, key_alone, offset_alone = self.attention_type
        (h, w), (h_kv, w_kv) = at_queries.shape[2:], at_keys.shape[2:]
        content = self._heads(self.query_conv(at_queries)) if query_key or query_offset else 0

        def query(with_content: bool, bias: Tensor | None) -> Tensor:
            """A term that ignores the query is one whose query is a learned constant."""
            constant = 0 if bias is None else self._heads(bias.view(1, -1, 1, 1))
            return (content if with_content else 0) + constant  # type: ignore[return-value]

        if query_key or key_alone:
            queries = query(query_key, self.appr_bias if key_alone else None)
            logits = torch.einsum("nmcyx,nmcvu->nmyxvu", queries, self._heads(self.key_conv(at_keys)))
        else:
            logits = at_keys.new_zeros(1, self.num_heads, 1, 1, h_kv, w_kv)
        if query_offset or offset_alone:
            queries = query(query_offset, self.geom_bias if offset_alone else None)
            logits = logits + self._offset_logits(queries, at_queries, at_keys)
        if self.spatial_range >= 0:
            logits = torch.where(self._out_of_range(h, w, h_kv, w_kv, logits.device), -torch.inf, logits)
        return logits

    def _offset_logits(self, queries: Tensor, at_queries: Tensor, at_keys: Tensor) -> Tensor:
        (h, w), (h_kv, w_kv) = at_queries.shape[2:], at_keys.shape[2:]
        strides, kind = (self.q_stride, self.kv_stride), (at_keys.device, at_keys.dtype)
        across, down = self.get_position_embedding(
            h, w, h_kv, w_kv, *strides, *kind, self.position_embedding_dim
        )
        across = self._heads(self.appr_geom_fc_x(across), dim=2) * 0.5**0.5
        down = self._heads(self.appr_geom_fc_y(down), dim=2) * 0.5**0.5
        row_queries = queries
        if not self.attention_type[3]:
            # Here mmcv scores rows with the query at (x, y), and published models such as GRoIE learned that.
            if h != w:
                raise ValueError(f"attention_type '?1?0' needs a square map of queries, got {h} by {w}")
            row_queries = queries.transpose(3, 4)
        rows = torch.einsum("nmcyx,yvmc->nmyxv", row_queries, down)
        columns = torch.einsum("nmcyx,xumc->nmyxu", queries, across)
        return rows.unsqueeze(5) + columns.unsqueeze(4)

    def _out_of_range(self, h: int, w: int, h_kv: int, w_kv: int, device: torch.device) -> Tensor:
        def too_far(queries: int, keys: int) -> Tensor:
            query, key = torch.arange(queries, device=device)[:, None], torch.arange(keys, device=device)
            first, last = query - self.spatial_range, query + self.spatial_range + 1
            return (key < first // self.kv_stride) | (key > last // self.kv_stride)

        return too_far(h, h_kv)[:, None, :, None] | too_far(w, w_kv)[:, None]

    def _heads(self, tensor: Tensor, dim: int = 1) -> Tensor:
        return tensor.unflatten(dim, (self.num_heads, self.v_dim))
