from unittest import mock

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw

from mmfoundation.image import imread
from mmfoundation.visualization import (
    Color,
    color_val,
    flow2rgb,
    flowshow,
    imshow,
    imshow_bboxes,
    imshow_det_bboxes,
    make_color_wheel,
)

BOXES = np.array([[2.7, 20, 30, 35, 0.9], [40, 22, 55, 38, 0.2]])


def blank():
    return np.zeros((40, 90, 3), np.uint8)


def test_colours():
    assert color_val("red") == color_val(Color.red) == color_val(np.array([0, 0, 255])) == (0, 0, 255)
    assert color_val(np.uint8(7)) == (7, 7, 7)
    for bad in "mauve", 256, (1, 2), (0, 0, -1):
        with pytest.raises(ValueError, match="color"):
            color_val(bad)


def test_boxes_are_drawn_in_place():
    expected, img = Image.fromarray(blank()), blank()
    ImageDraw.Draw(expected).rectangle((2, 20, 30, 35), outline=(0, 0, 255))
    ImageDraw.Draw(expected).rectangle((40, 22, 55, 38), outline=(1, 2, 3))
    assert imshow_bboxes(img, [BOXES, BOXES[1:], []], ["red", (1, 2, 3), 0], top_k=1, show=False) is img
    assert_array_equal(img, expected)


def test_detections_above_the_threshold_get_a_caption():
    expected = imshow_bboxes(blank(), BOXES[:1], show=False)
    cv2.putText(expected, "dog|0.90", (2, 18), cv2.FONT_HERSHEY_COMPLEX, 0.5, (0, 255, 0))
    drawn = imshow_det_bboxes(blank()[:, ::-1], BOXES, np.array([1, 0]), ["cat", "dog"], 0.5, show=False)
    assert_array_equal(drawn, expected)


def test_with_no_display_the_file_is_still_written(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.platform", "linux")
    for name in "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(RuntimeError, match=r"no display.*out_file"):
        imshow_bboxes(blank(), BOXES, out_file=tmp_path / "boxes.png")
    assert imread(tmp_path / "boxes.png").any()


@pytest.fixture
def gui(monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")
    names = dict.fromkeys(["namedWindow", "imshow", "waitKey", "getWindowProperty"], mock.DEFAULT)
    with mock.patch.multiple(cv2, **names):
        yield cv2


def test_a_headless_opencv_is_named(gui):
    gui.namedWindow.side_effect = cv2.error("The function is not implemented")
    with pytest.raises(RuntimeError, match="opencv-python-headless"):
        imshow(blank())


def test_closing_the_window_ends_the_wait(gui):
    gui.waitKey.return_value, gui.getWindowProperty.side_effect = -1, [1, 1, 0]
    flowshow(np.ones((1, 1, 2)) * [1, 0], "flow")
    assert gui.waitKey.call_count == 3
    assert_allclose(gui.imshow.call_args.args[1], [[[0, 0, 1]]])


def test_the_wheel_passes_the_six_hues():
    assert make_color_wheel().shape == (55, 3)
    assert make_color_wheel([2, 1, 1, 1, 1, 1])[[0, 1, 2, 6]].tolist() == [
        [1, 0, 0],
        [1, 0.5, 0],
        [1, 1, 0],
        [1, 0, 1],
    ]


def test_flow_colours():
    flow = np.array([[[4, 0], [2, 0], [-4, 0], [0, 0], [np.nan, 0], [0, 1e9]]])
    expected = [[1, 0, 0], [1, 0.5, 0.5], [0, 9 / 11, 1], [1, 1, 1], [0, 0, 0], [0, 0, 0]]
    assert_allclose(flow2rgb(flow)[0], expected, atol=1e-6)
    assert (flow2rgb(np.zeros((2, 2, 2))) == 1).all()
