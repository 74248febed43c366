import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mmfoundation import image

BGR = np.random.default_rng(0).random((5, 7, 3), dtype=np.float32)
RGB = BGR[..., ::-1]


def test_grey_is_luma():
    luma = RGB @ [0.299, 0.587, 0.114]
    assert_allclose(image.bgr2gray(BGR), luma, atol=1e-6)
    assert_allclose(image.rgb2gray(RGB, keepdim=True), luma[..., None], atol=1e-6)
    assert_array_equal(image.gray2bgr(BGR[..., 0]), BGR[..., [0, 0, 0]])
    assert_array_equal(image.gray2rgb(BGR[..., :1]), BGR[..., [0, 0, 0]])


@pytest.mark.parametrize("space", ["hsv", "hls"])
def test_hue_spaces_agree_with_colorsys(space):
    expected = np.apply_along_axis(lambda rgb: getattr(colorsys, f"rgb_to_{space}")(*rgb), 2, RGB)
    converted = getattr(image, f"bgr2{space}")(BGR)
    assert_allclose(converted / [360, 1, 1], expected, atol=1e-5)
    assert_allclose(getattr(image, f"{space}2bgr")(converted), BGR, atol=1e-5)


def test_ycbcr_has_the_standards_colour_bars():
    bars = np.uint8([[[0, 0, 0], [255, 255, 255], [255, 0, 0], [0, 255, 0], [0, 0, 255]]])
    expected = np.uint8([[[16, 128, 128], [235, 128, 128], [81, 90, 240], [145, 54, 34], [41, 240, 110]]])
    assert_array_equal(image.rgb2ycbcr(bars), expected, strict=True)
    assert_array_equal(image.bgr2ycbcr(bars[..., ::-1], y_only=True), expected[..., 0], strict=True)
    assert_allclose(image.ycbcr2rgb(expected), bars, atol=1)  # Red's blue is -1, which must not wrap.
    assert_allclose(image.ycbcr2bgr(image.bgr2ycbcr(BGR)), BGR, atol=1e-5)


def test_refusals():
    with pytest.raises(ValueError, match="no conversion"):
        image.imconvert(BGR, "bgr", "cmyk")
    with pytest.raises(ValueError, match=r"shape \(5, 7\)"):
        image.bgr2hsv(BGR[..., 0])
    with pytest.raises(TypeError, match="float64"):
        image.rgb2ycbcr(BGR.astype(float))
