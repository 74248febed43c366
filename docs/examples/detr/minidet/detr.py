"""The DETR detector, assembled from configs."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mmfoundation.cnn import BaseModule, ConvModule
from mmfoundation.cnn.bricks.transformer import build_positional_encoding, build_transformer_layer_sequence

from .registry import MODELS

__all__ = ["DETR"]


@MODELS.register_module()
class DETR(BaseModule):
    """A backbone, a transformer, and heads that read one object from each of `num_queries` queries."""

    def __init__(
        self,
        backbone: Mapping[str, Any],
        positional_encoding: Mapping[str, Any],
        encoder: Mapping[str, Any],
        decoder: Mapping[str, Any],
        num_queries: int,
        num_classes: int,
        init_cfg: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.backbone = MODELS.build(backbone)
        self.positional_encoding = build_positional_encoding(positional_encoding)
        self.encoder = build_transformer_layer_sequence(encoder)
        self.decoder = build_transformer_layer_sequence(decoder)
        width = self.encoder.embed_dims
        self.projection = ConvModule(self.backbone.out_channels, width, 1, act_cfg=None)
        self.queries = nn.Embedding(num_queries, width)
        self.decoder_norm = nn.LayerNorm(width)
        self.class_head = nn.Linear(width, num_classes + 1)
        self.box_head = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 4)
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Detect objects in normalised RGB images of shape (N, 3, H, W), which must not be padded.

        Returns:
            Logits (N, queries, classes + 1), the last for "no object", and boxes (N, queries, 4) as
            (centre x, centre y, width, height) in fractions of the image.
        """
        features = self.projection(self.backbone(images))
        positions = self.positional_encoding(features)
        memory = self.encoder(features.flatten(2).permute(2, 0, 1), None, None, query_pos=positions)
        queries = self.queries.weight[:, None].expand(-1, images.size(0), -1)
        objects = self.decoder(
            torch.zeros_like(queries), memory, memory, query_pos=queries, key_pos=positions
        )
        objects = self.decoder_norm(objects).transpose(0, 1)
        return self.class_head(objects), self.box_head(objects).sigmoid()
