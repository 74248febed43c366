import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageEnhance, ImageOps

from mmfoundation import image

IMG = np.random.default_rng(0).integers(30, 200, (24, 32, 3), dtype=np.uint8)
PICTURE = Image.fromarray(IMG[..., ::-1])


def bgr(picture):
    return np.array(picture)[..., ::-1]


@pytest.mark.parametrize("name", ["brightness", "contrast", "color"])
@pytest.mark.parametrize("factor", [0, 0.4, 1.7])
@pytest.mark.parametrize(("backend", "tolerance"), [("pillow", 0), ("cv2", 1)])
def test_blends_agree_with_pillow(name, factor, backend, tolerance):
    adjusted = getattr(image, f"adjust_{name}")(IMG, factor, backend=backend)
    assert adjusted.dtype == np.uint8
    assert_allclose(
        adjusted, bgr(getattr(ImageEnhance, name.title())(PICTURE).enhance(factor)), atol=tolerance
    )


def test_brightness_truncates_and_takes_a_clip():
    assert_array_equal(image.adjust_brightness(np.int32([IMG, IMG]), 0.5), [IMG // 2] * 2)


def test_sharpness_agrees_with_pillow_inside_the_edge():
    expected = bgr(ImageEnhance.Sharpness(PICTURE).enhance(1.5))
    assert_allclose(image.adjust_sharpness(IMG, 1.5)[1:-1, 1:-1], expected[1:-1, 1:-1], atol=1)


@pytest.mark.parametrize("backend", ["cv2", "pillow"])
@pytest.mark.parametrize(("turn", "expected"), [(1 / 3, [0, 255, 0]), (-1 / 3, [255, 0, 0])])
def test_hue_turns_red_either_way(backend, turn, expected):
    assert_allclose(image.adjust_hue(np.uint8([[[0, 0, 255]]]), turn, backend)[0, 0], expected, atol=6)


def test_lighting_shifts_along_the_eigenvector():
    np.random.seed(0)
    shift = np.random.RandomState(0).normal(0, 0.1) * 5 * np.array([1, 0, -2])
    assert_allclose(image.adjust_lighting(IMG, [5], [[1], [0], [-2]]), IMG[..., ::-1] + shift)


def test_tones_agree_with_pillow():
    assert_array_equal(image.iminvert(IMG), bgr(ImageOps.invert(PICTURE)))
    assert_array_equal(image.solarize(IMG, 99), bgr(ImageOps.solarize(PICTURE, 99)))
    assert_array_equal(image.posterize(IMG, 3), bgr(ImageOps.posterize(PICTURE, 3)))
    assert_array_equal(image.imequalize(IMG), bgr(ImageOps.equalize(PICTURE)))
    assert_array_equal(image.auto_contrast(IMG, (2, 9)), bgr(ImageOps.autocontrast(PICTURE, (2, 9))))
    assert_array_equal(image.lut_transform(IMG, np.arange(256) / 2), IMG / 2)


def test_clahe_of_one_unlimited_tile_is_the_cumulative_histogram():
    grey = IMG[..., 0]
    ranks = (grey[..., None] >= grey.ravel()).mean(axis=2)
    assert_allclose(image.clahe(grey, 256, (1, 1)), ranks * 255, atol=0.501)


def test_resizing_to_match():
    assert_array_equal(image.imresize_like(IMG, np.zeros((5, 9))), image.imresize(IMG, (9, 5)))
    assert image.imresize_to_multiple(IMG, (5, 7), scale_factor=2).shape == (49, 65, 3)
    assert image.imresize_to_multiple(IMG, 8, 20, keep_ratio=True, return_scale=True)[1:] == (
        24 / 32,
        16 / 24,
    )


def test_tensor2imgs_undoes_normalising():
    mean, std = (120, 110, 100), (64, 32, 16)
    batch = torch.from_numpy(image.imnormalize(IMG, mean, std)).permute(2, 0, 1)[None]
    assert_array_equal(image.tensor2imgs(batch.requires_grad_(), mean, std), [IMG])
    (grey,) = image.tensor2imgs(torch.tensor([[[[-3, 7.75, 300]]]], dtype=torch.bfloat16))
    assert_array_equal(grey, np.uint8([[0, 7, 255]]), strict=True)


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("adjust_hue", (IMG, 0.6), "hue_factor"),
        ("adjust_brightness", (IMG, 1, "pil"), "backend"),
        ("adjust_contrast", (IMG[..., 0],), "shape"),
        ("auto_contrast", (IMG, 50), "cutoff"),
        ("posterize", (IMG, 9), "bits"),
        ("imequalize", (IMG + 200.0,), "0 to 255"),
        ("clahe", (IMG[..., 0], 40, (0, 8)), "tile_grid_size"),
        ("imresize_to_multiple", (IMG, 8), "either"),
        ("tensor2imgs", (torch.zeros(3, 4, 4),), "shape"),
    ],
)
def test_refusals(name, args, message):
    with pytest.raises(ValueError, match=message):
        getattr(image, name)(*args)


@pytest.mark.parametrize(
    ("name", "backend"), [("hue", "cv2"), ("hue", "pillow"), ("color", "pillow"), ("contrast", "pillow")]
)
def test_alpha_is_dropped(name, backend):
    bgra = np.random.default_rng(0).integers(0, 256, (5, 7, 4), dtype=np.uint8)
    adjust = getattr(image, f"adjust_{name}")
    assert np.array_equal(
        adjust(bgra, 0.3, backend=backend), adjust(bgra[..., :3].copy(), 0.3, backend=backend)
    )
