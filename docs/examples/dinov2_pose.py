"""A pose head on DINOv2, for mmpose 0.29. Put this file into mmpose's configs/ folder."""

_base_ = "body/2d_kpt_sview_rgb_img/topdown_heatmap/coco/res50_coco_256x192.py"

model = dict(
    pretrained=None,
    backbone=dict(_delete_=True, type="HFBackbone", name="facebook/dinov2-small", frozen_blocks=9),
    keypoint_head=dict(
        in_channels=384, num_deconv_layers=2, num_deconv_filters=(256, 256), num_deconv_kernels=(4, 4)
    ),
)

optimizer = dict(
    type="AdamW",
    lr=5e-4,
    weight_decay=0.05,
    constructor="LayerwiseDecayOptimizerConstructor",
    paramwise_cfg=dict(layer_decay_rate=0.5, norm_decay_mult=0, bias_decay_mult=0),
)

# 14 by 18 patches of 14 pixels, which the head enlarges four times.
data_cfg = dict(image_size=[196, 252], heatmap_size=[56, 72])
data = dict(train=dict(data_cfg=data_cfg), val=dict(data_cfg=data_cfg), test=dict(data_cfg=data_cfg))
