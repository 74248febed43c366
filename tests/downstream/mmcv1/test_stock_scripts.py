"""mmdet 2's scripts for exporting, browsing and publishing, unedited."""

import runpy
import time
from unittest import mock

import numpy as np
import pytest
import torch
from exported import assert_same_detections, enliven, run_onnx
from mmcv import Config, imread
from mmcv.runner import load_checkpoint, save_checkpoint
from mmdet.models import build_detector
from small_config import faster_rcnn, mim_folder
from sweeps.figures import write_figures

from mmfoundation.compat.repairs.loading import script_code

pytestmark = pytest.mark.filterwarnings("ignore")


def script(name, *args):
    """Run it repaired, as Python would, but in this process, since importing mmdet takes long."""
    path = str(mim_folder("mmdet") / f"tools/{name}.py")
    with mock.patch("sys.argv", [path, *map(str, args)]):
        if code := script_code(path):
            exec(code, dict(__name__="__main__", __file__=path))
        else:
            runpy.run_path(path, run_name="__main__")


@pytest.fixture
def cfg(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    cfg = faster_rcnn(write_figures(tmp_path), steps=2)
    cfg.model.backbone.base_channels, cfg.model.neck.in_channels = 8, [8, 16, 32, 64]
    cfg.model.roi_head.bbox_head.fc_out_channels = 32
    cfg.dump("small.py")
    return cfg


def retinanet(backbone):
    model = Config.fromfile(mim_folder("mmdet") / "configs/retinanet/retinanet_r18_fpn_1x_coco.py").model
    model.backbone, model.test_cfg.max_per_img = backbone, 20
    model.neck.update(in_channels=[8, 16, 32, 64], out_channels=16)
    model.bbox_head.update(in_channels=16, feat_channels=16, num_classes=1, stacked_convs=1)
    return model


@pytest.mark.parametrize(
    ("is_retinanet", "opset"), [(False, 11), (True, 16)], ids=["Faster R-CNN", "RetinaNet"]
)
def test_pytorch2onnx_verifies_a_graph_that_takes_other_sizes(cfg, capsys, is_retinanet, opset):
    if is_retinanet:
        cfg.model = retinanet(cfg.model.backbone)
    cfg.dump("small.py")
    images = torch.randn(2, 3, 96, 128)
    model = enliven(build_detector(cfg.model), images)
    save_checkpoint(model, "weights.pth", meta=dict(CLASSES=["person"]))
    options = f"--input-img 1.jpg --shape 64 64 --verify --dynamic-export --opset-version {opset}"
    script("deployment/pytorch2onnx", "small.py", "weights.pth", *options.split())
    assert "values are the same" in capsys.readouterr().out

    meta = dict(img_shape=(96, 128, 3), scale_factor=np.ones(4))
    with torch.no_grad():
        wanted = [boxes for (boxes,) in model([images], [[meta, meta]], return_loss=False)]
    assert_same_detections(run_onnx("tmp.onnx", images)[0], wanted)


def test_browse_dataset_draws_on_each_image(cfg, tmp_path):
    script("misc/browse_dataset", "small.py", "--output-dir=drawn", "--not-show")
    for name in "1.jpg", "2.jpg":
        drawn = imread(tmp_path / "drawn" / name).astype(int)
        assert (drawn.min(2) > 200).mean() > 0.1  # the pale figures


def test_publish_model_keeps_the_weights_and_drops_the_optimizer(cfg, tmp_path):
    model, fresh = build_detector(cfg.model), build_detector(cfg.model)
    optimizer = torch.optim.SGD(model.parameters())
    save_checkpoint(model, "run.pth", optimizer, meta=dict(hook_msgs=dict(best_score=np.float64(0.5))))
    script("model_converters/publish_model", "run.pth", "final.pth")
    deadline = time.monotonic() + 30
    while (tmp_path / "final.pth").exists() and time.monotonic() < deadline:  # It does not wait for its `mv`.
        time.sleep(0.01)
    (published,) = tmp_path.glob("final-*.pth")
    assert "optimizer" not in load_checkpoint(fresh, str(published), strict=True)
    torch.testing.assert_close(fresh.state_dict(), model.state_dict())
