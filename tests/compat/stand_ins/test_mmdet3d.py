"""The raw kernels that mmdet3d calls, against values worked out by hand, and how a checkout gets them."""

import math
import os
import pickle
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from made_up import write_files
from mmcv import _ext
from sweeps.pretence import pretend_cuda

from mmfoundation.compat.checkout import Checkout
from mmfoundation.compat.diagnosis import mismatched_boxes, read_for_problems
from mmfoundation.compat.installing.needs import toolbox_needs
from mmfoundation.compat.installing.unbuildable import buildable_checkout
from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.reach import repairs_for
from mmfoundation.compat.repos.mmdet3d import offsets_as_trained
from mmfoundation.compat.runtime.evaluation3d import rotate_iou_gpu_eval
from mmfoundation.compat.stand_ins.mmdet3d_ops import iou3d, point_boxes, voxel_layer

POINTS = torch.tensor([[1.5, 0.5, 0.5], [0.5, 1.5, 0.5], [9, 0, 0], [1.25, 0.25, 0.25]])
GRID = [1.0, 1, 1], [0.0, 0, 0, 2, 2, 1]


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def test_voxels_start_the_buffers():
    voxels, cells, counts = torch.zeros(3, 2, 3), ints(3, 3), ints(3)
    assert voxel_layer.hard_voxelize(POINTS, voxels, cells, counts, *GRID, 2, 3) == 2
    assert voxels[0].equal(POINTS[[0, 3]])
    assert (cells.tolist(), counts.tolist()) == ([[0, 0, 1], [0, 1, 0], [0, 0, 0]], [2, 1, 0])
    with pytest.raises(ValueError, match="voxels must have"):
        voxel_layer.hard_voxelize(POINTS, voxels[:1], cells, counts, *GRID, 2, 3)
    _ext.dynamic_voxelize_forward(POINTS, *map(torch.tensor, GRID), cells := ints(4, 3), NDim=3)
    assert cells.tolist() == [[0, 0, 1], [0, 1, 0], [-1, -1, -1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("reduction", "reduced", "gradient"),
    [("max", [5, -3], [20, 10, 0, 0]), ("mean", [5, -3], [10, 10, 0, 10]), ("sum", [5, -6], [20, 10, 0, 20])],
)
def test_points_reduce_to_voxels_and_back(reduction, reduced, gradient):
    feats = torch.tensor([[-3.0], [5], [0], [-3]])
    cells = torch.tensor([[1, 0, 0], [0, 2, 0], [0, -1, 0], [1, 0, 0]], dtype=torch.int32)
    got, distinct, owners, counts = _ext.dynamic_point_to_voxel_forward(feats, cells, reduction)
    assert (got[:, 0].tolist(), distinct.tolist()) == (reduced, [[0, 2, 0], [1, 0, 0]])
    assert (owners.tolist(), counts.tolist()) == ([1, 0, -1, 1], [1, 2])
    grad, from_above = torch.ones(4, 1), torch.tensor([[10.0], [20]])
    _ext.dynamic_point_to_voxel_backward(grad, from_above, feats, got, owners, counts, reduction)
    assert grad[:, 0].tolist() == gradient


def test_raw_nms_takes_the_boxes_in_order():
    boxes = torch.tensor([[x, 0, 0, 2, 2, 2, 0.0] for x in (0, 0.1, 5)])
    keep, count = torch.zeros(3, dtype=torch.long), torch.tensor(0)
    _ext.iou3d_nms3d_forward(boxes, keep, count, nms_overlap_thresh=0.5)
    assert keep[:count].tolist() == [0, 2]


def test_old_boxes_turn_clockwise_from_above():
    # A bar along y = -x, and unit squares on it and on its mirror image.
    boxes = torch.tensor([[-5, -1, 5, 1, math.pi / 4], [1.5, -2.5, 2.5, -1.5, 0], [1.5, 1.5, 2.5, 2.5, 0]])
    iou3d.boxes_overlap_bev_gpu(boxes[:1], boxes[1:], areas := torch.empty(1, 2))
    iou3d.boxes_iou_bev_gpu(boxes[:1], boxes[1:], ious := torch.empty(1, 2))
    assert [*areas[0], *ious[0]] == pytest.approx([1, 0, 1 / 20, 0], abs=1e-5)
    keep = torch.zeros(3, dtype=torch.long)
    assert keep[: iou3d.nms_gpu(boxes, keep, 0.01, None)].tolist() == [0, 2]
    assert iou3d.nms_normal_gpu(boxes, keep, 0.01, None) == 3


def test_old_boxes_give_their_width_first():
    box = torch.tensor([[0, 0, 0, 1, 6, 2, math.pi / 4]])  # Its front is at (-2.1, -2.1).
    points = torch.tensor([[-2.0, -2, 1], [2, -2, 1], [2, 2, 1], [0, 0, -0.5]])
    point_boxes.points_in_boxes_cpu(box, points, flags := ints(1, 4))
    point_boxes.points_in_boxes_batch(box[None], points[None], batched := ints(1, 4, 1))
    point_boxes.points_in_boxes_gpu(box[None], points[None], first := ints(1, 4))
    assert flags[0].tolist() == batched[0, :, 0].tolist() == (first[0] + 1).tolist() == [1, 0, 1, 0]
    pooled = point_boxes.roiaware_pool3d(box, points, torch.tensor([[1.0], [2], [3], [4]]), (2, 1, 1), 8, 0)
    assert pooled.flatten().tolist() == [3, 1]


@pytest.mark.parametrize(("criterion", "overlap"), [(-1, 0.2), (0, 1), (1, 0.2), (2, 4)])
def test_kittis_overlaps(criterion, overlap):
    bar = np.array([[0, 0, 10, 2, math.pi / 4]])
    squares = np.array([[2, -2, 2, 2, math.pi / 4], [2, 2, 2, 2, math.pi / 4]])
    np.testing.assert_allclose(rotate_iou_gpu_eval(bar, squares, criterion), [[overlap, 0]], atol=1e-5)
    assert rotate_iou_gpu_eval(bar, squares[:0], criterion).shape == (1, 0)


def test_dgcnn_keeps_the_neighbours_that_it_was_trained_with():
    # Read three at a time, the first and the last row are nearest. In truth the last two are.
    features = torch.tensor([[[0.0, 0, 0, 9], [9, 9, 1, 0], [0, 9, 1, 0]]])
    offsets = offsets_as_trained(SimpleNamespace(max_radius=None, sample_num=2), features)
    assert offsets[0, :, 2, 1].tolist() == (features[0, 0] - features[0, 2]).tolist()


def release(folder, version, **files):
    files = {f"mmdet3d/{name.replace('__', '/')}.py": text for name, text in files.items()}
    return write_files(folder, {"mmdet3d/__init__.py": f"__version__ = '{version}'", **files})


def run_repaired(file, **names):
    exec(apply_repairs(file.read_text(), repairs_for(file)).compile(str(file)), names)
    return names


def test_evaluation_is_repaired(tmp_path):
    indoor = "got = list(map(float, list(ap[i].values())))"
    data = "self.eval_detection_configs = config_factory(2019)"
    folder = (
        release(tmp_path, "1.0.0rc6", core__indoor_eval=indoor, datasets__nuscenes_dataset=data) / "mmdet3d"
    )
    assert run_repaired(folder / "core/indoor_eval.py", ap=[{3: np.array([0.5])}], i=0)["got"] == [0.5]
    settings, dataset = SimpleNamespace(class_names=dict(car=50).keys()), SimpleNamespace()
    run_repaired(folder / "datasets/nuscenes_dataset.py", self=dataset, config_factory=lambda _: settings)
    assert pickle.loads(pickle.dumps(dataset)).eval_detection_configs.class_names == ["car"]


def test_heads_that_overwrite_their_tensors_get_the_gradients_of_what_they_compute(tmp_path):
    files = dict(
        models__dense_heads__free_anchor3d_head="for *_, row, _ in zip(a, a, a, a, bbox_preds, a):\n"
        "    row[0] = row[0] * 3\n"
        "    row.sum().backward()",
        models__roi_heads__bbox_heads__h3d_bbox_head="bbox_predictions += original_feature",
    )
    folder = release(tmp_path, "1.0.0rc6", **files) / "mmdet3d/models"
    x = torch.tensor([[1.0, -1]], requires_grad=True)
    run_repaired(folder / "dense_heads/free_anchor3d_head.py", a=[0], bbox_preds=x * 2)
    assert x.grad.tolist() == [[6, 2]]
    head = folder / "roi_heads/bbox_heads/h3d_bbox_head.py"
    total = run_repaired(head, bbox_predictions=x.relu(), original_feature=x)["bbox_predictions"].sum()
    assert torch.autograd.grad(total, x)[0].tolist() == [[2, 1]]


def test_boxes_on_the_cpu_take_a_mask_from_a_gpu(tmp_path):
    release(tmp_path, "0.17.1", core__bbox__structures__base_box3d="b = self.tensor[item]")
    file, boxes = tmp_path / "mmdet3d/core/bbox/structures/base_box3d.py", SimpleNamespace(tensor=POINTS)
    with pretend_cuda() as pretence, pretence.checked():
        chosen = run_repaired(file, self=boxes, item=POINTS.cuda()[:, 0] > 2)["b"]
    assert chosen.tolist() == [[9, 0, 0]]


def test_synchronised_norms_need_no_launcher(tmp_path):
    release(tmp_path, "0.17.1", ops__norm="is_alone = dist.get_world_size() == 1")
    assert run_repaired(tmp_path / "mmdet3d/ops/norm.py", dist=torch.distributed)["is_alone"]


def test_each_key_of_a_backbone_is_renamed_once(tmp_path):
    renaming = "for k in cur_ret.keys():\n    cur_ret[k + '_a'] = cur_ret.pop(k)"
    release(tmp_path, "1.0.0rc6", models__backbones__multi_backbone=renaming)
    run_repaired(tmp_path / "mmdet3d/models/backbones/multi_backbone.py", cur_ret=(got := dict(x=1, y=2)))
    assert got == dict(x_a=1, y_a=2)


@pytest.mark.parametrize(("version", "is_answered"), [("0.17.1", True), ("1.0.0rc0", False)])
def test_only_releases_with_the_old_boxes_get_stand_ins(tmp_path, version, is_answered):
    release(tmp_path, version, ops__knn__knn="from . import knn_ext")
    done = subprocess.run(
        [sys.executable, "-c", "import mmdet3d.ops.knn.knn"], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode == 0) == is_answered
    assert [each.name for each in read_for_problems(Checkout(tmp_path))] == ["knn_ext"] * (not is_answered)


def test_the_converters_that_a_script_imports_are_repaired(tmp_path):
    files = {
        "tools/create_data.py": "import tools.converter",
        "tools/converter.py": "from collections import Sized",
    }
    write_files(release(tmp_path, "1.0.0rc6"), files)
    variables = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert subprocess.run([sys.executable, tmp_path / "tools/create_data.py"], env=variables).returncode == 0


def test_a_fork_builds_only_the_extensions_that_it_has_added(tmp_path):
    fork = release(tmp_path / "fork", "0.17.1")
    setup = "built = [dict(name='voxel_layer'), dict(name='bev_pool_ext')]"
    (fork / "setup.py").write_text(setup)
    assert runpy.run_path(buildable_checkout(fork, tmp_path) / "setup.py")["built"] == [
        dict(name="bev_pool_ext")
    ]
    assert (fork / "setup.py").read_text() == setup


@pytest.fixture
def plugin(tmp_path):
    files = {
        "docs/install.md": "cd mmdetection3d\ngit checkout v0.17.1 # and no other",
        "tools/nuscenes_converter.py": "boxes = [locs, dims, -rots - np.pi / 2]",
        "projects/__init__.py": "",
        "projects/mmdet3d_plugin/__init__.py": "import mmdet3d",
        "projects/mmdet3d_plugin/dd3d/heads.py": "from detectron2.layers import cat",
    }
    return write_files(tmp_path / "fork", files)


def test_a_plugin_gets_the_release_that_it_names_and_does_without_detectron2(plugin):
    (need,) = toolbox_needs(Checkout(plugin), "fork")
    assert need.admits("0.17.1")
    assert not need.admits("1.0.0rc6")
    assert not any(each.blocks for each in read_for_problems(Checkout(plugin)) if each.name == "detectron2")
    with pytest.raises(NotImplementedError, match="detectron2 is not installed"):
        run_repaired(plugin / "projects/mmdet3d_plugin/dd3d/heads.py")["cat"]([])


@pytest.mark.parametrize("amsgrad", [False, True])
def test_a_plugins_own_adamw_steps_like_torchs(plugin, amsgrad):
    file = "projects/mmdet3d_plugin/models/opt/adamw.py"
    write_files(
        plugin, {file: "F.adamw([x], [grad], [m], [v], [top], [step], amsgrad, 0.8, 0.6, 0.1, 0.3, 0.01)"}
    )
    twin = torch.tensor([1.0, -2])
    state = dict(x=twin.clone(), m=torch.zeros(2), v=torch.zeros(2), top=torch.zeros(2), amsgrad=amsgrad)
    optimizer = torch.optim.AdamW([twin], 0.1, (0.8, 0.6), eps=0.01, weight_decay=0.3, amsgrad=amsgrad)
    for step, grad in enumerate(torch.tensor([[4.0, 1], [0.5, -3], [-1, 0.25]]), 1):
        run_repaired(plugin / file, grad=grad, step=step, **state)
        twin.grad = grad
        optimizer.step()
        torch.testing.assert_close(state["x"], twin)


@pytest.mark.parametrize(
    ("version", "own_code", "count"),
    [("1.0.0rc6", "", 1), ("0.17.1", "", 0), ("1.0.0rc6", "box_yaw = -box_yaw - np.pi / 2", 0)],
)
def test_old_boxes_beside_a_new_release_are_reported(plugin, tmp_path, monkeypatch, version, own_code, count):
    monkeypatch.syspath_prepend(release(tmp_path / "site", version))
    (plugin / "results.py").write_text(own_code)
    assert ["score wrongly" in text for text in mismatched_boxes(Checkout(plugin))] == [True] * count
