"""The DETR example, with the real weights from the Hugging Face hub."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import minidet
import pytest
import torch
from deploy_testing import onnx_runner
from minidet import __main__ as cli
from minidet.tiling import cut_views, merge_views, plan_windows
from minidet.weights import load_pretrained
from torch.nn import functional as F
from torch.testing import assert_close
from torchvision.ops import box_convert

from mmfoundation.cnn import MODELS
from mmfoundation.config import Config
from mmfoundation.image import imnormalize, imread

PACKAGE = Path(minidet.__file__).parent
PHOTO = PACKAGE / "data/coffee.jpg"
WINDOWS = plan_windows(300, 300, tiles_per_side=2, overlap=0.5)


@pytest.mark.hub
def test_raw_outputs_match_transformers():
    from transformers import DetrForObjectDetection

    cfg = Config.fromfile(PACKAGE / "configs/detr_r50.py")
    model = MODELS.build(cfg.model).eval()
    names = load_pretrained(model, cfg.hub_repo)
    oracle = DetrForObjectDetection.from_pretrained(cfg.hub_repo).eval()
    image = torch.from_numpy(imnormalize(imread(PHOTO), cfg.inference.mean, cfg.inference.std)).permute(
        2, 0, 1
    )
    images = torch.stack([image, image.flip(2)])
    with torch.inference_mode():
        expected = oracle(pixel_values=images)
        assert_close(model(images), (expected.logits, expected.pred_boxes), atol=1e-3, rtol=0)
    assert names == oracle.config.id2label


@pytest.mark.hub
def test_onnxruntime_agrees_on_another_batch(tmp_path):
    cfg = Config.fromfile(PACKAGE / "configs/detr_r50.py")
    model = MODELS.build(cfg.model).eval()
    load_pretrained(model, cfg.hub_repo)
    image = torch.from_numpy(imnormalize(imread(PHOTO)[::3, ::3], cfg.inference.mean, cfg.inference.std))
    images = torch.stack([image, image.flip(0), image.flip(1)]).permute(0, 3, 1, 2).contiguous()
    axes = dict(input_names=["images"], dynamic_axes={"images": {0: "batch"}})
    torch.onnx.export(model, (images[:2],), tmp_path / "detr.onnx", dynamo=False, **axes)
    with torch.inference_mode():
        assert_close(onnx_runner(tmp_path / "detr.onnx")(images), model(images), atol=1e-3, rtol=0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.hub
def test_the_demo_finds_one_cup(tmp_path, capsys, device):
    options = ["--out-dir", str(tmp_path), "--device", device, "--cfg-options", "inference.scale=(600,400)"]
    assert cli.main(options) == 0
    found = re.findall(r"^  (.+?) +([\d.]+)  \[(.+)\]$", capsys.readouterr().out, re.MULTILINE)
    [(score, box)] = [(score, box) for name, score, box in found if name == "cup"]
    assert float(score) > 0.9
    assert [int(value) for value in box.split(",")] == pytest.approx([172, 18, 408, 295], abs=20)
    assert [name for name, _, _ in found].count("spoon") == 1
    change = imread(tmp_path / "coffee_detections.jpg").astype(int) - imread(PHOTO)
    assert 0.01 < (abs(change).max(2) > 60).mean() < 0.2


def test_tiles_cover_the_image_and_overlap():
    tiles = [[0, 0, 200, 200], [100, 0, 300, 200], [0, 100, 200, 300], [100, 100, 300, 300]]
    assert WINDOWS.round().tolist() == [[0, 0, 300, 300], *tiles]
    assert plan_windows(30, 20, 1, 0.5).tolist() == [[0, 0, 30, 20]]


def test_views_are_resized_crops():
    image = torch.rand(3, 300, 300, generator=torch.Generator().manual_seed(0))
    assert_close(cut_views(image, WINDOWS, (200, 200))[2], image[:, :200, 100:], atol=1e-4, rtol=0)
    enlarged = F.interpolate(image[None], (450, 600), mode="bilinear")
    assert_close(cut_views(image, WINDOWS[:1], (450, 600)), enlarged, atol=1e-4, rtol=0)


def merge(*sightings):
    """Merge (view, label, box in the image's pixels) triples, of which later ones score higher."""
    logits, boxes = torch.zeros(5, len(sightings), 3), torch.zeros(5, len(sightings), 4)
    for query, (view, label, box) in enumerate(sightings):
        x, y, right, _ = WINDOWS[view]
        logits[view, query, label] = 5 + query
        boxes[view, query] = box_convert(
            (torch.tensor(box) - torch.tensor([x, y, x, y])) / (right - x), "xyxy", "cxcywh"
        )
    return merge_views(logits, boxes, WINDOWS, 0.8, 0.5).boxes.round().tolist()


def test_merging_removes_duplicates_and_fragments():
    whole = [150, 20, 290, 80]
    duplicate, cut, hidden_at_the_edge = [151, 20, 290, 81], [150, 20, 200, 80], [150, 20, 180, 80]
    assert merge((0, 0, duplicate), (2, 0, whole), (1, 0, cut), (1, 0, hidden_at_the_edge)) == [whole]


def test_merging_keeps_what_only_a_tile_sees():
    large, other_class, in_front, in_the_corner = (
        [150, 20, 290, 80],
        [160, 30, 170, 40],
        [250, 30, 260, 60],
        [0, 0, 9, 9],
    )
    merged = merge((0, 0, large), (1, 1, other_class), (2, 0, in_front), (1, 0, in_the_corner))
    assert merged == [in_the_corner, in_front, other_class, large]


def test_merging_nothing():
    assert merge((0, 2, [0, 0, 9, 9])) == []


def test_pictures_never_replace_each_other_or_an_input(tmp_path):
    images = [tmp_path / "a/x.png", tmp_path / "b/x.jpg", tmp_path / "x_detections.jpg"]
    assert len({*images, *cli._picture_paths(images, tmp_path)}) == 6


@pytest.mark.parametrize(
    "content", [None, b"", b"text", PHOTO.read_bytes()[:9000]], ids=["missing", "empty", "text", "cut"]
)
def test_a_bad_image_gives_one_line_before_any_download(tmp_path, capfd, content):
    path = tmp_path / "bad.jpg"
    if content is not None:
        path.write_bytes(content)
    with mock.patch.object(cli, "load_pretrained") as download:
        assert cli.main([str(PHOTO), str(path), "--out-dir", str(tmp_path)]) == 1
    [line] = capfd.readouterr().err.splitlines()
    assert path.name in line
    download.assert_not_called()


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_bad_device_gives_one_line(tmp_path, capsys, device):
    assert cli.main(["--device", device, "--out-dir", str(tmp_path)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert f"cannot use the device '{device}'" in line


def test_an_unreachable_hub_gives_one_line(tmp_path):
    with socket.socket() as closed:  # Bound but not listening, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        settings = dict(HF_ENDPOINT=f"http://127.0.0.1:{closed.getsockname()[1]}", no_proxy="127.0.0.1")
        settings.update(HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path))
        command = [sys.executable, "-m", "minidet", "--out-dir", tmp_path]
        run = subprocess.run(
            command, cwd=PACKAGE.parent, env=os.environ | settings, capture_output=True, text=True
        )
    [line] = run.stderr.splitlines()
    assert line.startswith("minidet: cannot download facebook/detr-resnet-50")
    assert run.returncode == 1
