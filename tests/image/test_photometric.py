import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mmfoundation.image import bgr2rgb, imdenormalize, imnormalize, imnormalize_, rgb2bgr

IMG = np.random.default_rng(0).integers(0, 256, (5, 7, 3), dtype=np.uint8)
MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


@pytest.mark.parametrize("swap", [True, False])
@pytest.mark.parametrize("img", [IMG, IMG[:1, :1], IMG.astype(np.float32)])
def test_normalize_and_back(img, swap):
    before = img.copy()
    normalized = imnormalize(img, MEAN, STD, swap)
    assert normalized.dtype == np.float32
    assert_allclose(normalized, ((img[..., ::-1] if swap else img) - np.array(MEAN)) / STD, atol=1e-6)
    assert_allclose(imdenormalize(normalized, MEAN, STD, swap), img, atol=1e-4)
    assert_array_equal(img, before)


def test_normalize_in_place_through_a_view():
    img = IMG.astype(np.float64)
    view = img[:, ::2]
    assert imnormalize_(view, MEAN, STD) is view
    assert_allclose(img[:, ::2], (IMG[:, ::2, ::-1] - np.array(MEAN)) / STD)
    assert_array_equal(img[:, 1::2], IMG[:, 1::2])


@pytest.mark.parametrize("shape", [(4, 1), (2, 2, 1), (2, 2, 6)])
def test_one_number_serves_any_channels(shape):
    assert_array_equal(imnormalize(np.full(shape, 9), 1, 4, to_rgb=False), np.full(shape, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: imnormalize_(IMG, MEAN, STD), "floating point"),
        (lambda: imdenormalize(IMG, MEAN, STD), "floating point"),
        (lambda: imnormalize(IMG, MEAN[:2], STD), "mean has 2 values"),
        (lambda: imnormalize(IMG, MEAN, [1, 0, 1]), "zero"),
        (lambda: imnormalize(np.ones((2, 2, 5)), 0, 1), "cannot swap"),
        (lambda: bgr2rgb(IMG[..., :2]), "1, 3 or 4 channels"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("swap", [bgr2rgb, rgb2bgr])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64, np.int64])
def test_swapping_channels_drops_alpha(swap, dtype):
    img = IMG.astype(dtype)
    for source in img, np.dstack([img, img[..., 0]]):
        assert_array_equal(swap(source), img[..., ::-1], strict=True)


@pytest.mark.parametrize("img", [IMG[..., 0], IMG[..., :1], IMG[..., 0].astype(np.int64)])
def test_swapping_a_grey_image_repeats_it(img):
    assert_array_equal(bgr2rgb(img), IMG[..., [0, 0, 0]])


@pytest.mark.parametrize("swap", [True, False])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, ::-1], np.s_[::-1, ::-1], np.s_[::2, ::-2]])
def test_every_level_is_normalized_as_float32_arithmetic_would(view, swap):
    img = (
        np.random.default_rng(0).permuted(np.tile(np.arange(256, dtype=np.uint8), (3, 6, 1)), axis=2).T[view]
    )
    expected = ((img[..., ::-1] if swap else img) - np.float32(MEAN)) * np.float32(1 / np.array(STD))
    assert_array_equal(imnormalize(img, MEAN, STD, swap), expected, strict=True)


def test_four_channels_keep_their_order():
    rgbd = np.dstack([IMG, IMG[..., 0]])
    assert_array_equal(imnormalize(rgbd, [1, 2, 3, 4], 2), (rgbd - [1, 2, 3, 4]) / 2)
