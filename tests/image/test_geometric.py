import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from mmfoundation.image import impad, impad_to_multiple, imrescale, imresize, rescale_size

IMG = np.random.default_rng(0).integers(0, 256, (13, 17, 3), dtype=np.uint8)
CV2_FILTERS = dict(
    nearest=cv2.INTER_NEAREST,
    bilinear=cv2.INTER_LINEAR,
    bicubic=cv2.INTER_CUBIC,
    area=cv2.INTER_AREA,
    lanczos=cv2.INTER_LANCZOS4,
)


@pytest.mark.parametrize("name", CV2_FILTERS)
def test_resize_gives_opencvs_pixels(name):
    resized, *scales = imresize(IMG, (34, 7), True, name)
    assert_array_equal(resized, cv2.resize(IMG, (34, 7), interpolation=CV2_FILTERS[name]))
    assert scales == [2, 7 / 13]


@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "box", "lanczos", "hamming"])
def test_resize_gives_pillows_pixels(name):
    expected = Image.fromarray(IMG).resize((9, 20), Image.Resampling[name.upper()])
    assert_array_equal(imresize(IMG, (9, 20), interpolation=name, backend="pillow"), expected)


@pytest.mark.parametrize("backend", ["cv2", "pillow"])
def test_resize_keeps_a_lone_channel(backend):
    assert imresize(IMG[:2, :2, :1], (4, 4), backend=backend).shape == (4, 4, 1)


@pytest.mark.parametrize("size", [(34, 26), (7, 5), (40, 3)])
def test_nearest_keeps_int64_labels_exact(size):
    expected = cv2.resize(IMG, size, interpolation=cv2.INTER_NEAREST).astype(np.int64) + 2**60
    resized = imresize(IMG.astype(np.int64) + 2**60, size, interpolation="nearest")
    assert_array_equal(resized, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float16])
def test_resize_interpolates_types_that_opencv_lacks(dtype):
    resized = imresize(IMG.astype(dtype), (30, 20))
    assert resized.dtype == dtype
    assert_allclose(resized, cv2.resize(IMG.astype(float), (30, 20)), atol=0.5)


@pytest.mark.parametrize("name", ["bilinear", "area"])
def test_resize_takes_any_number_of_channels(name):
    img = np.random.default_rng(0).random((9, 9, 600), np.float32)
    planes = [cv2.resize(plane, (4, 5), interpolation=CV2_FILTERS[name]) for plane in img.transpose(2, 0, 1)]
    assert_allclose(imresize(img, (4, 5), interpolation=name), np.dstack(planes), atol=1e-6)


def test_resize_fills_out():
    out = np.zeros((5, 4, 3), np.uint8)
    assert imresize(IMG, (4, 5), out=out) is out
    assert_array_equal(out, cv2.resize(IMG, (4, 5)))


@pytest.mark.parametrize(
    ("scale", "size"),
    [(0.5, (321, 240)), (np.float32(2), (1282, 960)), ((1333, 800), (1068, 800)), ([800, 900], (900, 674))],
)
def test_rescale_size(scale, size):
    assert rescale_size((641, 480), scale) == size
    assert rescale_size((480, 641), scale) == size[::-1]


def test_rescale_returns_the_factor():
    resized, factor = imrescale(IMG, (26, 100), return_scale=True)
    assert factor == 2
    assert_array_equal(resized, cv2.resize(IMG, (34, 26)))


@pytest.mark.parametrize(
    ("pad_val", "pixel"), [(114, [114] * 3), ((1, 2, 3), [1, 2, 3]), ([-5, 9.7, 300], [0, 10, 255])]
)
def test_pad_fills_every_channel(pad_val, pixel):
    assert impad(np.zeros((1, 1, 3), np.uint8), shape=(1, 2), pad_val=pad_val).tolist() == [[[0] * 3, pixel]]


@pytest.mark.parametrize(
    ("mode", "border"),
    [
        ("constant", cv2.BORDER_CONSTANT),
        ("edge", cv2.BORDER_REPLICATE),
        ("reflect", cv2.BORDER_REFLECT_101),
        ("symmetric", cv2.BORDER_REFLECT),
    ],
)
@pytest.mark.parametrize(
    ("padding", "tblr"), [(2, (2,) * 4), ((1, 3), (3, 3, 1, 1)), ((40, 2, 3, 4), (2, 4, 40, 3))]
)
def test_pad_gives_opencvs_pixels(mode, border, padding, tblr):
    for img in IMG, IMG[..., 0]:
        assert_array_equal(
            impad(img, padding=padding, padding_mode=mode), cv2.copyMakeBorder(img, *tblr, border)
        )


def test_pad_keeps_the_form_and_never_crops():
    padded = impad(np.zeros((3, 1, 1), np.int64), shape=(2, 2), pad_val=-1)
    assert_array_equal(padded, np.array([[[0], [-1]]] * 3, np.int64), strict=True)


@pytest.mark.parametrize(("divisor", "shape"), [(8, (16, 24, 3)), (13, (13, 26, 3))])
def test_pad_to_multiple(divisor, shape):
    expected = np.full(shape, 7)
    expected[:13, :17] = IMG
    assert_array_equal(impad_to_multiple(IMG, divisor, 7), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: imresize(None, (2, 2)), "numpy array, got NoneType"),
        (lambda: imresize(IMG[None], (2, 2)), "shape"),
        (lambda: imresize(IMG[:0], (2, 2)), "empty"),
        (lambda: imresize(IMG, (0, 2)), "positive integers"),
        (lambda: imresize(IMG, (2.5, 2)), "positive integers"),
        (lambda: imresize(IMG, (2, 2), interpolation="box"), "interpolation"),
        (lambda: imresize(IMG, (2, 2), out=IMG), "out must be"),
        (lambda: imresize(IMG / 2, (2, 2), backend="pillow"), "uint8"),
        (lambda: imrescale(IMG, -1), "positive"),
        (lambda: imrescale(IMG, "2"), "number or a pair"),
        (lambda: impad(IMG), "either shape or padding"),
        (lambda: impad(IMG, padding=(1, 2, 3)), "1, 2 or 4"),
        (lambda: impad(IMG, padding=-1), "non-negative"),
        (lambda: impad(IMG, padding=1, pad_val=(1, 2)), "3 channel"),
        (lambda: impad_to_multiple(IMG, 0), "divisor"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_no_side_is_scaled_to_nothing():
    assert imrescale(np.ones((1, 3000, 3), np.uint8), (1333, 800)).shape == (1, 1333, 3)
    assert rescale_size((2, 100), 0.1) == (1, 10)


@pytest.mark.parametrize("img", [IMG, IMG[..., 0], IMG[..., :1].astype(np.float32), IMG.astype(np.int64)])
@pytest.mark.parametrize("view", [np.s_[:, ::-1], np.s_[::-1], np.s_[::-1, ::-1], np.s_[1::2, 9:2:-3]])
def test_a_mirrored_view_counts_as_its_copy(img, view):
    assert_array_equal(imresize(img[view], (9, 5)), imresize(img[view].copy(), (9, 5)), strict=True)
    for mode in "constant", "edge", "reflect", "symmetric":
        expected = np.pad(img[view], [(2, 40), (1, 3), (0, 0)][: img.ndim], mode)
        assert_array_equal(impad(img[view], padding=(1, 2, 3, 40), padding_mode=mode), expected, strict=True)


@pytest.mark.parametrize("size", [(333, 401), (97, 50), (1, 1)])
def test_a_mask_stored_by_columns_gets_opencvs_pixels(size):
    mask = np.random.randint(256, size=(190, 211), dtype=np.uint8)
    resized = imresize(np.asfortranarray(mask), size, interpolation="nearest")
    assert_array_equal(resized, cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST), strict=True)
    assert resized.flags.c_contiguous
