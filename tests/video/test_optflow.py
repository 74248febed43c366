import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mmfoundation import video

FLOW = np.random.default_rng(0).uniform(-2, 2, (6, 8, 2)).astype(np.float32)


def test_flo_files_are_opencvs(tmp_path):
    ours, theirs = tmp_path / "new/ours.flo", tmp_path / "theirs.flo"
    video.flowwrite(np.asfortranarray(FLOW, float), ours)
    cv2.writeOpticalFlow(str(theirs), FLOW)
    assert ours.read_bytes() == theirs.read_bytes()
    assert_array_equal(video.flowread(theirs), FLOW, strict=True)
    assert_array_equal(video.flow_from_bytes(theirs.read_bytes()), FLOW)


@pytest.mark.parametrize("content", [b"", b"PIEH", b"\xff" * 20, b"PIEH" + b"\xff" * 20])
def test_a_broken_file_is_named(tmp_path, content):
    (tmp_path / "broken.flo").write_bytes(content)
    with pytest.raises(ValueError, match="broken"):
        video.flowread(tmp_path / "broken.flo")


@pytest.mark.parametrize("axis", [0, 1])
def test_quantized_files_are_within_half_a_bin(tmp_path, axis):
    video.flowwrite(FLOW, tmp_path / "flow.png", True, axis, max_val=0.5)
    error = video.flowread(tmp_path / "flow.png", True, axis, max_val=0.5) - FLOW
    assert (np.abs(error) <= np.array([8, 6]) / 255 / 2 + 1e-6).all()


def test_quantize():
    assert video.quantize(np.array([-9, -0.5, 0.49, 1]), -1, 1, 4).tolist() == [0, 1, 2, 3]
    assert video.quantize(np.uint8([0, 100, 255]), 0, 255, 256, np.uint8).tolist() == [0, 100, 255]
    assert video.dequantize(np.arange(4), -1, 1, 4).tolist() == [-0.75, -0.25, 0.25, 0.75]
    with pytest.raises(ValueError, match="cannot hold"):
        video.quantize(FLOW, 0, 1, 257, np.uint8)


def test_kitti():
    _, png = cv2.imencode(".png", np.uint16([[[1, 32768 - 32, 32768 + 128], [0, 32768, 32768]]]))
    flow, valid = video.sparse_flow_from_bytes(png.tobytes())
    assert (flow.tolist(), valid.tolist()) == ([[[2, -0.5], [0, 0]]], [[1, 0]])


@pytest.mark.parametrize(("mode", "snap"), [("nearest", np.rint), ("bilinear", np.asarray)])
def test_warping_a_ramp(mode, snap):
    ramp = np.dstack(np.meshgrid(np.arange(8.0), np.arange(6.0)))
    targets = ramp + FLOW
    inside = ((targets >= 0) & (targets <= [7, 5])).all(axis=2, keepdims=True)
    assert_allclose(video.flow_warp(ramp, FLOW, -1, mode), np.where(inside, snap(targets), -1))
    grey = np.arange(48, dtype=np.uint8).reshape(6, 8)
    assert_array_equal(video.flow_warp(grey, FLOW * 0, interpolate_mode=mode), grey, strict=True)
