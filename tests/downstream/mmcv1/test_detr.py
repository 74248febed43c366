"""mmdet's own DETR, with the published weights, against the demo."""

import re
from pathlib import Path

import minidet
import numpy as np
import pytest
from minidet.inference import detect
from minidet.registry import MODELS
from minidet.weights import load_pretrained
from mmdet.apis import inference_detector, init_detector
from small_config import mim_folder

from mmfoundation import Config, imread

DEMO = Path(minidet.__file__).parent
SIZE = (600, 400)  # the photograph's own, since the two resize with different kernels
RENAMES = {
    r"^backbone\.stem\.(conv|bn)": r"backbone.\g<1>1",
    r"stages\.(\d)": lambda match: f"layer{int(match[1]) + 1}",
    r"block(\d)\.(conv|bn)": r"\2\1",
    r"shortcut\.conv": "downsample.0",
    r"shortcut\.bn": "downsample.1",
    r"^projection\.conv": "bbox_head.input_proj",
    r"^queries": "bbox_head.query_embedding",
    r"^decoder_norm": "decoder.post_norm",
    r"^(encoder|decoder)": r"bbox_head.transformer.\1",
    r"^class_head": "bbox_head.fc_cls",
    r"^box_head\.0": "bbox_head.reg_ffn.layers.0.0",
    r"^box_head\.2": "bbox_head.reg_ffn.layers.1",
    r"^box_head\.4": "bbox_head.fc_reg",
}


def in_mmdet(key):
    for old, new in RENAMES.items():
        key = re.sub(old, new, key)
    return key


@pytest.mark.hub
def test_detr_gives_the_demos_boxes():
    cfg = Config.fromfile(DEMO / "configs/detr_r50.py")
    demo = MODELS.build(cfg.model).eval()
    load_pretrained(demo, cfg.hub_repo)
    photo = imread(DEMO / "data/coffee.jpg")
    expected = detect(demo, photo, **cfg.inference | dict(tiles_per_side=1, scale=SIZE))

    config = mim_folder("mmdet") / "configs/detr/detr_r50_8x2_150e_coco.py"
    model = init_detector(config, device="cpu", cfg_options={"model.bbox_head.num_classes": 91})
    model.load_state_dict({in_mmdet(key): value for key, value in demo.state_dict().items()})
    model.cfg.data.test.pipeline[1].img_scale = SIZE
    by_class = inference_detector(model, photo)

    found = [(*row, label) for label, rows in enumerate(by_class) for row in rows]
    found = np.array(sorted((row for row in found if row[4] > 0.8), key=lambda row: -row[4]))
    assert len(found) >= 2
    assert found[:, 5].tolist() == expected.labels.tolist()
    np.testing.assert_allclose(found[:, :4], expected.boxes, atol=0.01)
    np.testing.assert_allclose(found[:, 4], expected.scores, atol=1e-4)
