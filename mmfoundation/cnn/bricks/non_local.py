"""Non-local blocks (arXiv 1711.07971): self-attention over the positions of a feature map."""

from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from mmfoundation.cnn.bricks._build import LayerConfig
from mmfoundation.cnn.bricks.conv_module import ConvModule
from mmfoundation.cnn.bricks.registry import PLUGIN_LAYERS
from mmfoundation.cnn.utils import constant_init, normal_init

__all__ = ["NonLocal1d", "NonLocal2d", "NonLocal3d"]

_MODES = ("embedded_gaussian", "gaussian", "dot_product", "concatenation")
_CONV_1D, _CONV_2D, _CONV_3D = (dict(type=f"Conv{dims}d") for dims in (1, 2, 3))


class _NonLocalNd(nn.Module):
    """Adds to each position a weighted sum over all positions. `theta`, `phi` and `g` give Q, K and V.

    Args:
        in_channels: The channels of the input and the output.
        reduction: How many times fewer channels the embeddings have.
        use_scale: In "embedded_gaussian" mode, divide the logits by the root of the embedding's width.
        conv_cfg: For `build_conv_layer`.
        norm_cfg: A norm after the last convolution.
        mode: The method that gives the (N, queries, keys) weights, which a subclass may override. It takes
            (N, queries, C) and (N, C, keys), except where it says otherwise.
        **kwargs: For `init_weights`.
    """

    sub_sample = False

    def __init__(
        self,
        in_channels: int,
        reduction: int = 2,
        use_scale: bool = True,
        conv_cfg: LayerConfig | None = None,
        norm_cfg: LayerConfig | None = None,
        mode: str = "embedded_gaussian",
        **kwargs: Any,
    ) -> None:
        super().__init__()
        if mode not in _MODES:
            raise ValueError(f"mode must be one of {_MODES}, got {mode!r}")
        self.in_channels, self.reduction, self.use_scale, self.mode = in_channels, reduction, use_scale, mode
        self.inter_channels = width = max(in_channels // reduction, 1)

        project = partial(ConvModule, kernel_size=1, conv_cfg=conv_cfg, act_cfg=None)
        self.g: nn.Module = project(in_channels, width)
        self.conv_out = project(width, in_channels, norm_cfg=norm_cfg)
        if mode != "gaussian":
            self.theta = project(in_channels, width)
            self.phi: nn.Module = project(in_channels, width)
        if mode == "concatenation":
            self.concat_project = ConvModule(2 * width, 1, 1, bias=False)
        self.init_weights(**kwargs)

    def _pool_keys_and_values(self, pool: nn.Module) -> None:
        self.sub_sample = True
        self.g = nn.Sequential(self.g, pool)
        self.phi = pool if self.mode == "gaussian" else nn.Sequential(self.phi, pool)

    def init_weights(self, std: float = 0.01, zeros_init: bool = True) -> None:
        """Draw normal embeddings. With `zeros_init` the last layer is zero, so the block changes nothing."""
        embeddings = [self.g] if self.mode == "gaussian" else [self.g, self.theta, self.phi]
        for embedding in embeddings:
            block: Any = embedding[0] if isinstance(embedding, nn.Sequential) else embedding
            normal_init(block.conv, std=std)
        last = self.conv_out.norm if self.conv_out.with_norm else self.conv_out.conv
        if zeros_init:
            constant_init(last, 0)
        else:
            normal_init(last, std=std)

    def gaussian(self, theta_x: Tensor, phi_x: Tensor) -> Tensor:
        """The softmax of the dot products of the input itself."""
        return (theta_x @ phi_x).softmax(-1)

    def embedded_gaussian(self, theta_x: Tensor, phi_x: Tensor) -> Tensor:
        """The softmax of the embeddings' dot products."""
        queries = theta_x * theta_x.size(-1) ** -0.5 if self.use_scale else theta_x
        return (queries @ phi_x).softmax(-1)

    def dot_product(self, theta_x: Tensor, phi_x: Tensor) -> Tensor:
        """The embeddings' dot products, divided by the number of keys."""
        return (theta_x @ phi_x).div_(phi_x.size(-1))

    def concatenation(self, theta_x: Tensor, phi_x: Tensor) -> Tensor:
        """A learned score of (N, C, queries, 1) and (N, C, 1, keys), divided by the number of keys."""
        # The score is linear up to its ReLU, so the 2C channels of every pair need never be built.
        for_queries, for_keys = self.concat_project.conv.weight.chunk(2, dim=1)
        scores = F.conv2d(theta_x, for_queries) + F.conv2d(phi_x, for_keys)
        return scores.squeeze(1).relu() / phi_x.size(-1)

    def forward(self, x: Tensor) -> Tensor:
        embeds = self.mode != "gaussian"
        queries = (self.theta(x) if embeds else x).flatten(2)
        keys = (self.phi(x) if embeds or self.sub_sample else x).flatten(2)
        if self.mode == "concatenation":
            weights = self.concatenation(queries.unsqueeze(3), keys.unsqueeze(2))
        else:
            weights = getattr(self, self.mode)(queries.transpose(1, 2), keys)
        gathered = self.g(x).flatten(2) @ weights.transpose(1, 2)
        return x + self.conv_out(gathered.reshape(*gathered.shape[:2], *x.shape[2:]))


class NonLocal1d(_NonLocalNd):
    """A non-local block for (N, C, L). `sub_sample` max-pools keys and values by 2."""

    def __init__(
        self, in_channels: int, sub_sample: bool = False, conv_cfg: LayerConfig = _CONV_1D, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, conv_cfg=conv_cfg, **kwargs)
        if sub_sample:
            self._pool_keys_and_values(nn.MaxPool1d(2))


@PLUGIN_LAYERS.register_module()
class NonLocal2d(_NonLocalNd):
    """A non-local block for (N, C, H, W). `sub_sample` max-pools keys and values by 2 along H and W."""

    _abbr_ = "nonlocal_block"

    def __init__(
        self, in_channels: int, sub_sample: bool = False, conv_cfg: LayerConfig = _CONV_2D, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, conv_cfg=conv_cfg, **kwargs)
        if sub_sample:
            self._pool_keys_and_values(nn.MaxPool2d(2))


class NonLocal3d(_NonLocalNd):
    """A non-local block for (N, C, T, H, W). `sub_sample` max-pools keys and values by 2 along H and W."""

    def __init__(
        self, in_channels: int, sub_sample: bool = False, conv_cfg: LayerConfig = _CONV_3D, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, conv_cfg=conv_cfg, **kwargs)
        if sub_sample:
            self._pool_keys_and_values(nn.MaxPool3d((1, 2, 2)))
