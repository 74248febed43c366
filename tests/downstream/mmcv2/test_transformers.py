"""mmdet 3's DETR against the demo, and DINO on our deformable attention."""

import pytest
import torch
from detr_demo import SIZE, Demo
from mmdet.apis import inference_detector, init_detector
from mmdet.testing import demo_mm_inputs
from mmengine.optim import OptimWrapper
from small_rtm_config import stock_config
from torch.testing import assert_close

from mmfoundation import ops

RENAMES = {
    r"^projection": "neck.convs.0",
    r"^queries": "query_embedding",
    r"attentions\.0": "self_attn",
    r"attentions\.1": "cross_attn",
    r"ffns\.0": "ffn",
}


@pytest.mark.hub
def test_detr_gives_the_demos_boxes():
    demo = Demo()
    config = stock_config("mmdet", "detr/detr_r50_8xb2-150e_coco.py")
    config.model.bbox_head.num_classes = 91
    config.test_dataloader.dataset.pipeline[1].scale = SIZE
    model = init_detector(config, device="cpu")
    model.load_state_dict(demo.weights_for_mmdet(RENAMES))
    found = inference_detector(model, demo.photo).pred_instances
    found = found[found.scores > demo.threshold]

    assert len(found) >= 2
    assert found.labels.tolist() == demo.found.labels.tolist()
    assert_close(found.bboxes, demo.found.boxes, atol=0.05, rtol=0)
    assert_close(found.scores, demo.found.scores, atol=1e-3, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dino_steps_through_our_attention(dtype):
    cfg = stock_config("mmdet", "dino/dino-4scale_r50_8xb2-12e_coco.py")
    cfg.model.backbone.update(depth=18, init_cfg=None)
    cfg.model.neck.in_channels = [128, 256, 512]
    cfg.model.encoder.num_layers, cfg.model.decoder.num_layers = 1, 2
    cfg.model.num_queries = cfg.model.test_cfg.max_per_img = cfg.model.dn_cfg.group_cfg.num_dn_queries = 10
    torch.manual_seed(0)
    model = init_detector(cfg, device="cpu").train()
    model.init_weights()
    layers = [layer for layer in model.modules() if type(layer) is ops.MultiScaleDeformableAttention]
    seen = []
    for layer in layers:
        layer.output_proj.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].dtype))

    batch = demo_mm_inputs(2, [[3, 64, 64], [3, 48, 64]], num_items=[2, 1])
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        losses = model.train_step(batch, OptimWrapper(torch.optim.AdamW(model.parameters())))
    assert seen == [dtype] * 3
    assert losses["loss"].isfinite()
    for layer in layers:  # These start at zero, and only the kernel's backward pass reaches them.
        assert 0 < layer.sampling_offsets.weight.abs().max() < 1
        assert 0 < layer.attention_weights.weight.abs().max() < 1
