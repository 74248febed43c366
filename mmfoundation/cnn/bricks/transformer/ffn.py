"""The feed-forward network of a transformer layer."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from mmfoundation.cnn.base_module import BaseModule, Sequential
from mmfoundation.cnn.bricks._build import LayerConfig
from mmfoundation.cnn.bricks.activation import build_activation_layer
from mmfoundation.cnn.bricks.drop import build_dropout
from mmfoundation.cnn.bricks.registry import FEEDFORWARD_NETWORK
from mmfoundation.cnn.bricks.scale import LayerScale
from mmfoundation.cnn.utils.weight_init import InitConfig
from mmfoundation.utils import deprecated_api_warning

__all__ = ["FFN"]

INPLACE_RELU: LayerConfig = dict(type="ReLU", inplace=True)


@FEEDFORWARD_NETWORK.register_module()
class FFN(BaseModule):
    """`identity + mlp(x)` on tokens of shape (..., embed_dims).

    Args:
        embed_dims: The width of the input and the output.
        feedforward_channels: The width of the hidden layers.
        num_fcs: The number of linear layers, at least 2.
        act_cfg: The activation between them.
        ffn_drop: Dropout after each of them.
        dropout_layer: For `build_dropout`, applied just before the residual sum.
        add_identity: Whether there is a residual sum.
        init_cfg: See `BaseModule`.
        layer_scale_init_value: If positive, the result goes through a `LayerScale` that starts at this.
        **kwargs: Ignored.
    """

    @deprecated_api_warning({"dropout": "ffn_drop", "add_residual": "add_identity"}, cls_name="FFN")
    def __init__(
        self,
        embed_dims: int = 256,
        feedforward_channels: int = 1024,
        num_fcs: int = 2,
        act_cfg: LayerConfig = INPLACE_RELU,
        ffn_drop: float = 0.0,
        dropout_layer: LayerConfig | None = None,
        add_identity: bool = True,
        init_cfg: InitConfig | None = None,
        layer_scale_init_value: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(init_cfg)
        if num_fcs < 2:
            raise ValueError(f"num_fcs must be at least 2, got {num_fcs}")
        self.embed_dims = embed_dims
        self.feedforward_channels = feedforward_channels
        self.num_fcs = num_fcs
        self.act_cfg = act_cfg
        self.add_identity = add_identity
        self.activate = build_activation_layer(act_cfg)
        widths = [embed_dims] + [feedforward_channels] * (num_fcs - 1)
        hidden = [
            Sequential(nn.Linear(*pair), self.activate, nn.Dropout(ffn_drop)) for pair in pairwise(widths)
        ]
        self.layers = Sequential(*hidden, nn.Linear(widths[-1], embed_dims), nn.Dropout(ffn_drop))
        self.dropout_layer = build_dropout(dropout_layer) if dropout_layer else nn.Identity()
        has_scale = layer_scale_init_value > 0
        self.gamma2 = LayerScale(embed_dims, scale=layer_scale_init_value) if has_scale else nn.Identity()

    @deprecated_api_warning({"residual": "identity"}, cls_name="FFN")
    def forward(self, x: Tensor, identity: Tensor | None = None) -> Tensor:
        """Transform each token. `identity` defaults to `x`."""
        update = self.dropout_layer(self.gamma2(self.layers(x)))
        return (x if identity is None else identity) + update if self.add_identity else update

    # mmcv 1 has the activation both as `activate` and in `layers`, and mmcv 2 only there.
    def named_children(self) -> Iterator[tuple[str, nn.Module]]:
        """Without `activate`, or mmengine would put a learned activation into two parameter groups."""
        return ((name, child) for name, child in super().named_children() if name != "activate")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:  # type: ignore[override]
        for name in self.activate.state_dict():
            if (key := f"{prefix}layers.0.1.{name}") in state_dict:
                state_dict.setdefault(f"{prefix}activate.{name}", state_dict[key])
        super()._load_from_state_dict(state_dict, prefix, *args)
