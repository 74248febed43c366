"""Multi-head attention with positional encodings and a residual connection."""

import warnings
from typing import Any

from torch import Tensor, nn

from mmfoundation.cnn.base_module import BaseModule
from mmfoundation.cnn.bricks._build import LayerConfig
from mmfoundation.cnn.bricks.drop import build_dropout
from mmfoundation.cnn.bricks.registry import ATTENTION
from mmfoundation.cnn.utils.weight_init import InitConfig
from mmfoundation.utils import deprecated_api_warning

__all__ = ["MultiheadAttention"]

_NO_DROPOUT: LayerConfig = dict(type="Dropout", drop_prob=0.0)


@ATTENTION.register_module()
class MultiheadAttention(BaseModule):
    """`identity + attention(query + query_pos, key + key_pos, value)`.

    The weights live in `attn`, a sequence-first `nn.MultiheadAttention`. It is never asked for attention
    maps, so it runs on `scaled_dot_product_attention` and its fused kernels.

    Args:
        embed_dims: The width C of a token.
        num_heads: The number of heads, which divides C.
        attn_drop: Dropout on the attention map.
        proj_drop: Dropout on the output projection.
        dropout_layer: For `build_dropout`, applied just before the residual sum.
        init_cfg: See `BaseModule`.
        batch_first: Tokens are (N, L, C) rather than (L, N, C).
        dropout: Sets both `attn_drop` and the probability of `dropout_layer`.
        **kwargs: For `nn.MultiheadAttention`.
    """

    def __init__(
        self,
        embed_dims: int,
        num_heads: int,
        attn_drop: float = 0.0,
        proj_drop: float = 0.0,
        dropout_layer: LayerConfig | None = _NO_DROPOUT,
        init_cfg: InitConfig | None = None,
        batch_first: bool = False,
        *,
        dropout: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(init_cfg)
        if num_heads < 1 or embed_dims % num_heads:
            raise ValueError(f"num_heads must divide embed_dims, got {num_heads} and {embed_dims}")
        if dropout is not None:
            attn_drop, dropout_layer = dropout, dict(dropout_layer or _NO_DROPOUT, drop_prob=dropout)
        self.embed_dims = embed_dims
        self.num_heads = num_heads
        self.batch_first = batch_first
        self.attn = nn.MultiheadAttention(embed_dims, num_heads, attn_drop, **kwargs)
        self.proj_drop = nn.Dropout(proj_drop)
        self.dropout_layer = build_dropout(dropout_layer) if dropout_layer else nn.Identity()

    @deprecated_api_warning({"residual": "identity"}, cls_name="MultiheadAttention")
    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        identity: Tensor | None = None,
        query_pos: Tensor | None = None,
        key_pos: Tensor | None = None,
        attn_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """Attend from L queries to S keys, and return a tensor shaped like `query`.

        Args:
            query: (L, N, C).
            key: (S, N, C); by default `query`.
            value: (S, N, C); by default `key`.
            identity: Added to the result; by default `query`.
            query_pos: Added to the queries.
            key_pos: Added to the keys; by default `query_pos`, if that has their shape.
            attn_mask: (L, S) or (N * num_heads, L, S). True forbids a pair; floats are added to the logits.
            key_padding_mask: (N, S), True for the keys to ignore.
            **kwargs: Ignored: a transformer layer hands the same extras to every kind of attention.
        """
        key = query if key is None else key
        value = key if value is None else value
        identity = query if identity is None else identity
        if query_pos is not None and key_pos is None:
            key_pos = query_pos if query_pos.shape == key.shape else None
            if key_pos is None:
                warnings.warn(f"{type(self).__name__} got query_pos but no key_pos", stacklevel=2)

        tokens = [
            query if query_pos is None else query + query_pos,
            key if key_pos is None else key + key_pos,
            value,
        ]
        if self.batch_first:
            tokens = [tensor.transpose(0, 1) for tensor in tokens]
        update, _ = self.attn(*tokens, key_padding_mask, need_weights=False, attn_mask=attn_mask)
        if self.batch_first:
            update = update.transpose(0, 1)
        return identity + self.dropout_layer(self.proj_drop(update))
