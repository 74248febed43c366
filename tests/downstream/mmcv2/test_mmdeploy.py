"""mmdeploy exports mmdet 3's detectors, and our layers as its own plugins."""

import mmdeploy.mmcv  # its rules for the ops
import mmdeploy.pytorch  # noqa: F401
import onnx
import pytest
import torch
from exported import assert_same_detections, enliven, run_onnx
from installed_repos import check_repairs
from mmcv import ops
from mmdeploy.apis import torch2onnx
from mmdeploy.apis.onnx import export
from mmdeploy.backend.onnxruntime.init_plugins import get_ops_path
from mmdet.apis import init_detector
from mmdet.structures import DetDataSample
from mmengine import Config
from small_rtm_config import RTMDET, stock_config

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def test_each_repair_matches():
    check_repairs(["mmdeploy"])


def rtmdet():
    cfg = stock_config(*RTMDET)
    model = cfg.model
    model.backbone.update(widen_factor=0.125, init_cfg=None)
    model.neck.update(in_channels=[32, 64, 128], out_channels=16)
    model.bbox_head.update(in_channels=16, feat_channels=16, num_classes=1, stacked_convs=1, exp_on_reg=True)
    model.test_cfg.max_per_img = 20
    return cfg


def faster_rcnn():
    cfg = stock_config("mmdet", "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py")
    model = cfg.model
    model.backbone.update(depth=18, base_channels=8, frozen_stages=-1, norm_eval=False, init_cfg=None)
    model.neck.update(in_channels=[8, 16, 32, 64], out_channels=16)
    model.rpn_head.update(in_channels=16, feat_channels=16)
    model.roi_head.bbox_roi_extractor.out_channels = 16
    model.roi_head.bbox_head.update(in_channels=16, fc_out_channels=32, num_classes=1)
    model.test_cfg.rpn.max_per_img, model.test_cfg.rcnn.max_per_img = 50, 10
    model.test_cfg.rpn.nms.class_agnostic = True  # mmdeploy suppresses proposals across levels.
    return cfg


def for_onnxruntime():
    sizes = dict(input={0: "batch", 2: "height", 3: "width"}, dets={0: "batch", 1: "count"})
    graph = dict(type="onnx", opset_version=11, input_names=["input"], output_names=["dets", "labels"])
    limits = dict(max_output_boxes_per_class=200, pre_top_k=5000, keep_top_k=100, background_label_id=-1)
    nms = dict(score_threshold=0.05, iou_threshold=0.5, **limits)
    return Config(
        dict(
            onnx_config=dict(graph, input_shape=None, dynamic_axes=sizes, optimize=False),
            codebase_config=dict(type="mmdet", task="ObjectDetection", post_processing=nms),
            backend_config=dict(type="onnxruntime"),
        )
    )


@pytest.mark.parametrize("recipe", [rtmdet, faster_rcnn])
def test_a_detector_in_onnxruntime(recipe):
    cfg, images = recipe(), torch.randn(2, 3, 96, 128)
    read, pack = dict(type="LoadImageFromFile"), dict(type="PackDetInputs")
    cfg.test_pipeline = [read, dict(type="Resize", scale=(64, 64)), pack]
    model = enliven(init_detector(cfg, palette="coco", device="cpu"), images)
    torch.save(dict(state_dict=model.state_dict()), "weights.pth")
    picture = torch.randint(256, (64, 64, 3), dtype=torch.uint8).numpy()
    torch2onnx(picture, ".", "model.onnx", for_onnxruntime(), cfg, "weights.pth", device="cpu")

    samples = [DetDataSample(metainfo=dict(img_shape=(96, 128), scale_factor=(1, 1))) for _ in images]
    with torch.no_grad():
        found = [each.pred_instances for each in model.predict(images, samples, rescale=False)]
    dets = run_onnx("model.onnx", images)[0]
    dets[..., :4] = dets[..., :4].clip(0, [128, 96] * 2)  # For RTMDet, mmdeploy leaves that to the caller.
    assert_same_detections(dets, [torch.cat([x.bboxes, x.scores[:, None]], 1).numpy() for x in found])


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.align, self.rotated = ops.RoIAlign(2, 0.5), ops.RoIAlignRotated(2, 0.5)
        self.first, self.second = ops.DeformConv2dPack(8, 4, 3), ops.ModulatedDeformConv2dPack(8, 4, 3)
        for parameter in self.parameters():
            torch.nn.init.normal_(parameter, std=0.2)

    def forward(self, maps, rois, turned):
        return self.align(maps, rois), self.rotated(maps, turned), self.first(maps), self.second(maps)


def test_layers_become_the_plugins_that_a_backend_has():
    def plugins_for(backend):
        export(model, inputs, "layers", backend=backend)
        return {node.op_type for node in onnx.load("layers.onnx").graph.node if node.domain}

    model = Layers().eval()
    inputs = torch.randn(1, 8, 8, 9), torch.tensor([[0, 1, 2, 9, 11.0]]), torch.tensor([[0, 7, 6, 5, 8, 0.4]])
    shared = {"MMCVRoIAlignRotated", "MMCVModulatedDeformConv2d"}
    assert plugins_for("tensorrt") == {"MMCVRoiAlign", "MMCVDeformConv2d", *shared}
    assert plugins_for("onnxruntime") == {"grid_sampler", *shared}
    got = run_onnx("layers.onnx", *inputs, plugins=get_ops_path())
    torch.testing.assert_close(list(map(torch.from_numpy, got)), list(model(*inputs)), atol=1e-4, rtol=0)
