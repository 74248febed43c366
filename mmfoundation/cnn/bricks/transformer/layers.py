"""Transformer layers assembled from a list of operations, and stacks of them."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from mmfoundation.cnn.base_module import BaseModule, ModuleList
from mmfoundation.cnn.bricks._build import LayerConfig
from mmfoundation.cnn.bricks.norm import build_norm_layer
from mmfoundation.cnn.bricks.registry import TRANSFORMER_LAYER, TRANSFORMER_LAYER_SEQUENCE
from mmfoundation.cnn.bricks.transformer.builder import (
    build_attention,
    build_feedforward_network,
    build_transformer_layer,
)
from mmfoundation.cnn.bricks.transformer.ffn import INPLACE_RELU
from mmfoundation.cnn.utils.weight_init import InitConfig

__all__ = ["BaseTransformerLayer", "TransformerLayerSequence"]

_Configs = LayerConfig | Sequence[LayerConfig]
_Masks = Tensor | Sequence[Tensor | None] | None

_ATTENTIONS = ("self_attn", "cross_attn")
_OPERATIONS = (*_ATTENTIONS, "ffn", "norm")
_LAYER_NORM: LayerConfig = dict(type="LN")
_DEFAULT_FFN: LayerConfig = dict(
    type="FFN", embed_dims=256, feedforward_channels=1024, num_fcs=2, ffn_drop=0.0, act_cfg=INPLACE_RELU
)
_FFN_SHORTHANDS = dict(
    feedforward_channels="feedforward_channels", ffn_dropout="ffn_drop", ffn_num_fcs="num_fcs"
)


@TRANSFORMER_LAYER.register_module()
class BaseTransformerLayer(BaseModule):
    """An encoder or decoder layer that runs the operations listed in `operation_order`.

    Args:
        attn_cfgs: One config for every attention, or a list with one for each.
        ffn_cfgs: Likewise for the feed-forward networks. `type` defaults to "FFN", and `embed_dims` to that
            of the attentions.
        operation_order: "self_attn", "cross_attn", "ffn" and "norm", with at least one attention. If "norm"
            comes first the layer is pre-norm: each residual connection bypasses the norm before it.
        norm_cfg: For `build_norm_layer`.
        init_cfg: See `BaseModule`.
        batch_first: Tokens are (N, L, C) rather than (L, N, C).
        **kwargs: `feedforward_channels`, `ffn_dropout` and `ffn_num_fcs` override those settings in
            `ffn_cfgs`. Others are ignored.
    """

    def __init__(
        self,
        attn_cfgs: _Configs | None = None,
        ffn_cfgs: _Configs = _DEFAULT_FFN,
        operation_order: Sequence[str] | None = None,
        norm_cfg: LayerConfig = _LAYER_NORM,
        init_cfg: InitConfig | None = None,
        batch_first: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(init_cfg)
        order = operation_order or ()
        roles = [operation for operation in order if operation in _ATTENTIONS]
        if not roles or not set(order) <= set(_OPERATIONS):
            raise ValueError(
                f"operation_order must list only {_OPERATIONS}, with an attention, got {operation_order}"
            )
        self.operation_order, self.norm_cfg, self.batch_first = order, norm_cfg, batch_first
        self.num_attn, self.pre_norm = len(roles), order[0] == "norm"

        self.attentions = ModuleList()
        for role, cfg in zip(roles, _one_each("attn_cfgs", attn_cfgs, len(roles)), strict=True):
            attention = build_attention(_agreeing(cfg, "batch_first", batch_first))
            attention.operation_name = role
            self.attentions.append(attention)
        self.embed_dims: int = self.attentions[0].embed_dims  # type: ignore[assignment]

        overrides = {key: kwargs[short] for short, key in _FFN_SHORTHANDS.items() if short in kwargs}
        if ffn_cfgs is _DEFAULT_FFN:
            overrides["embed_dims"] = self.embed_dims
        self.ffns = ModuleList(
            build_feedforward_network(
                _agreeing({"type": "FFN", **cfg, **overrides}, "embed_dims", self.embed_dims)
            )
            for cfg in _one_each("ffn_cfgs", ffn_cfgs, order.count("ffn"))
        )
        self.norms = ModuleList(
            build_norm_layer(norm_cfg, self.embed_dims)[1] for _ in range(order.count("norm"))
        )

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        query_pos: Tensor | None = None,
        key_pos: Tensor | None = None,
        attn_masks: _Masks = None,
        query_key_padding_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """Update the queries. Shapes are those of `MultiheadAttention.forward`.

        `key`, `value`, `key_pos` and `key_padding_mask` serve cross-attention, and `query_key_padding_mask`
        self-attention. `attn_masks` is one mask for every attention, or a list with one for each. Every
        attention also gets `kwargs`.
        """
        masks = attn_masks if isinstance(attn_masks, Sequence) else [attn_masks] * self.num_attn
        if len(masks) != self.num_attn:
            raise ValueError(f"expected {self.num_attn} attn_masks, one for each attention, got {len(masks)}")
        attentions = zip(self.attentions, masks, strict=True)
        ffns, norms = iter(self.ffns), iter(self.norms)
        key_options = {
            "self_attn": dict(key_pos=query_pos, key_padding_mask=query_key_padding_mask),
            "cross_attn": dict(key_pos=key_pos, key_padding_mask=key_padding_mask),
        }

        # None lets each part add its own input. As in mmcv, only an attention moves the residual on.
        residual = query if self.pre_norm else None
        for operation in self.operation_order:
            if operation == "norm":
                query = next(norms)(query)
            elif operation == "ffn":
                query = next(ffns)(query, residual)
            else:
                attention, mask = next(attentions)
                memory = (query, query) if operation == "self_attn" else (key, value)
                options = dict(query_pos=query_pos, attn_mask=mask, **key_options[operation], **kwargs)
                query = attention(query, *memory, residual, **options)
                residual = query if self.pre_norm else None
        return query


@TRANSFORMER_LAYER_SEQUENCE.register_module()
class TransformerLayerSequence(BaseModule):
    """A stack of transformer layers: the base of encoders and decoders.

    Args:
        transformerlayers: One config for every layer, or a list with one for each.
        num_layers: The number of layers.
        init_cfg: See `BaseModule`.
    """

    def __init__(
        self,
        transformerlayers: _Configs | None = None,
        num_layers: int | None = None,
        init_cfg: InitConfig | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if num_layers is None or num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, got {num_layers}")
        layers = [
            build_transformer_layer(cfg)
            for cfg in _one_each("transformerlayers", transformerlayers, num_layers)
        ]
        self.layers = ModuleList(layers)
        self.num_layers, self.embed_dims, self.pre_norm = num_layers, layers[0].embed_dims, layers[0].pre_norm

    def forward(
        self,
        query: Tensor,
        key: Tensor | None,
        value: Tensor | None,
        query_pos: Tensor | None = None,
        key_pos: Tensor | None = None,
        attn_masks: _Masks = None,
        query_key_padding_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        **kwargs: Any,
    ) -> Tensor:
        """Pass the queries through each layer; see `BaseTransformerLayer.forward`."""
        kwargs.update(query_pos=query_pos, key_pos=key_pos, attn_masks=attn_masks)
        kwargs.update(query_key_padding_mask=query_key_padding_mask, key_padding_mask=key_padding_mask)
        for layer in self.layers:
            query = layer(query, key, value, **kwargs)
        return query


def _one_each(name: str, configs: _Configs | None, count: int) -> list[LayerConfig]:
    """Return `count` configs as separate copies, since a constructor may change the one it is given."""
    items = [configs] * count if isinstance(configs, Mapping) else configs
    if not isinstance(items, list | tuple):
        raise TypeError(f"{name} must be a dict or a list of dicts, got {configs!r}")
    if len(items) != count:
        raise ValueError(f"{name} must be one dict or a list of {count}, got a list of {len(items)}")
    return [copy.deepcopy(item) for item in items]


def _agreeing(cfg: LayerConfig, key: str, value: object) -> LayerConfig:
    """Give a part the layer's own value for `key`, refusing a different one."""
    if cfg.get(key, value) != value:
        raise ValueError(f"the layer has {key}={value}, but its {cfg.get('type')} has {key}={cfg[key]}")
    return {**cfg, key: value}
