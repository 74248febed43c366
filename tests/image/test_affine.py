import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mmfoundation.image import imflip, imflip_, imrotate, imshear, imtranslate

IMG = np.random.default_rng(0).integers(1, 256, (5, 7, 3), dtype=np.uint8)


@pytest.mark.parametrize("img", [IMG, IMG[..., 0] > 99, IMG.astype(np.int64)])
@pytest.mark.parametrize(
    ("direction", "y", "x"), [("horizontal", 1, -1), ("vertical", -1, 1), ("diagonal", -1, -1)]
)
def test_flip(img, direction, y, x):
    assert_array_equal(imflip(img, direction), img[::y, ::x])
    for target in img.copy(), img.copy(order="F"):
        assert imflip_(target, direction) is target
        assert_array_equal(target, img[::y, ::x])


def test_rotation_is_clockwise():
    assert_array_equal(imrotate(IMG, 90, auto_bound=True), np.rot90(IMG, -1))
    assert_array_equal(imrotate(IMG, 180), IMG[::-1, ::-1])
    assert imrotate(IMG, 10, scale=0.01, auto_bound=True).shape == (1, 1, 3)
    assert_array_equal(imrotate(IMG, 180, center=[0, 0], border_mode="reflect_101"), IMG)
    assert_array_equal(imrotate(IMG, 0, (0, 0), scale=2)[::2, ::2], IMG[:3, :4])


def test_one_border_value_fills_every_channel():
    assert imrotate(IMG, 90, border_value=114)[0, 0].tolist() == [114, 114, 114]


def test_shear():
    sheared = imshear(IMG, 1)
    for y in range(5):
        assert_array_equal(sheared[y], np.pad(IMG[y], [(y, 0), (0, 0)])[:7])
    assert_array_equal(imshear(IMG.swapaxes(0, 1), 1, "vertical"), sheared.swapaxes(0, 1))


@pytest.mark.parametrize("channels", [1, 4, 5, 600])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_masks_keep_their_form(channels, dtype, interpolation):
    masks = np.random.default_rng(0).integers(0, 2, (channels, 5, 7)).astype(dtype).transpose(1, 2, 0)
    for fill in 1, np.arange(channels) % 3 == 0:
        expected = np.roll(masks, 2, axis=0)
        expected[:2] = fill
        assert_array_equal(imtranslate(masks, 2, "vertical", fill, interpolation), expected, strict=True)


@pytest.mark.parametrize(
    "options",
    [dict(center=(0, 0), auto_bound=True), dict(border_value=(1, 2)), dict(border_mode="transparent")],
)
def test_refusals(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        imrotate(IMG, 10, **options)


def test_a_colour_fills_grey_and_bgra_images():
    grey = np.zeros((9, 9), np.uint8)
    assert imrotate(grey, 45, border_value=(128, 128, 128))[0, 0] == 128
    assert imtranslate(grey, 2, border_value=(104, 116, 124))[0, 0] == 104
    assert imrotate(np.dstack([grey] * 4), 45, border_value=(1, 2, 3))[0, 0].tolist() == [1, 2, 3, 0]
