"""DETR with a ResNet-50, as published at huggingface.co/facebook/detr-resnet-50."""

hub_repo = "facebook/detr-resnet-50"

attention = dict(type="MultiheadAttention", embed_dims=256, num_heads=8, dropout=0.1)
ffn = dict(type="FFN", feedforward_channels=2048, ffn_drop=0.1)

model = dict(
    type="minidet.DETR",
    backbone=dict(type="minidet.ResNet", depths=(3, 4, 6, 3), norm_cfg=dict(type="BN", requires_grad=False)),
    positional_encoding=dict(type="minidet.SinePositionalEncoding", embed_dims=256),
    encoder=dict(
        type="TransformerLayerSequence",
        num_layers=6,
        transformerlayers=dict(
            type="BaseTransformerLayer",
            attn_cfgs=attention,
            ffn_cfgs=ffn,
            operation_order=("self_attn", "norm", "ffn", "norm"),
        ),
    ),
    decoder=dict(
        type="TransformerLayerSequence",
        num_layers=6,
        transformerlayers=dict(
            type="BaseTransformerLayer",
            attn_cfgs=attention,
            ffn_cfgs=ffn,
            operation_order=("self_attn", "norm", "cross_attn", "norm", "ffn", "norm"),
        ),
    ),
    num_queries=100,
    num_classes=91,
)

inference = dict(
    mean=(123.675, 116.28, 103.53),
    std=(58.395, 57.12, 57.375),
    scale=(1333, 800),
    tiles_per_side=2,
    tile_overlap=0.5,
    batch_size=2,
    score_threshold=0.8,
    iou_threshold=0.5,
)
