"""mmdet's own DETR, with the published weights, against the demo."""

import numpy as np
import pytest
from detr_demo import SIZE, Demo
from mmdet.apis import inference_detector, init_detector
from small_config import mim_folder

RENAMES = {
    r"^projection\.conv": "bbox_head.input_proj",
    r"^queries": "bbox_head.query_embedding",
    r"^(encoder|decoder)": r"bbox_head.transformer.\1",
}


@pytest.mark.hub
def test_detr_gives_the_demos_boxes():
    demo = Demo()
    config = mim_folder("mmdet") / "configs/detr/detr_r50_8x2_150e_coco.py"
    model = init_detector(config, device="cpu", cfg_options={"model.bbox_head.num_classes": 91})
    model.load_state_dict(demo.weights_for_mmdet(RENAMES))
    model.cfg.data.test.pipeline[1].img_scale = SIZE
    by_class = inference_detector(model, demo.photo)

    found = [(*row, label) for label, rows in enumerate(by_class) for row in rows]
    found = np.array(sorted((row for row in found if row[4] > demo.threshold), key=lambda row: -row[4]))
    assert len(found) >= 2
    assert found[:, 5].tolist() == demo.found.labels.tolist()
    np.testing.assert_allclose(found[:, :4], demo.found.boxes, atol=0.01)
    np.testing.assert_allclose(found[:, 4], demo.found.scores, atol=1e-4)
