import io
import re
import subprocess
import sys
import warnings

import cv2
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from mmfoundation.image import imfrombytes, imread, imwrite, use_backend

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8)
BGR = RGB[..., ::-1]
both_backends = pytest.mark.parametrize("backend", ["cv2", "pillow"])


def encode(picture, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(buffer, kind, **options)
    return buffer.getvalue()


def test_importing_loads_no_torch():
    code = "import sys, mmfoundation.image; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@both_backends
@pytest.mark.parametrize("flag", ["color", "color_ignore_orientation"])
def test_channel_order(backend, flag):
    for order, expected in ("bgr", BGR), ("rgb", RGB), ("RGB", RGB):
        img = imfrombytes(encode(RGB), flag, order, backend)
        assert_array_equal(img, expected)
        assert img.flags.c_contiguous
        assert img.flags.writeable


@both_backends
def test_grayscale_is_luma(backend):
    assert_allclose(
        imfrombytes(encode(RGB), "grayscale", backend=backend), RGB @ [0.299, 0.587, 0.114], atol=1.1
    )


@both_backends
def test_unchanged_keeps_alpha(backend):
    content = encode(np.dstack([RGB, RGB[..., 0]]))
    assert_array_equal(imfrombytes(content, "unchanged", backend=backend), np.dstack([BGR, RGB[..., 0]]))


def test_pillow_reads_a_palette_as_labels():
    mask = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    mask.putpalette([9, 9, 9, 200, 0, 0, 0, 200, 0])
    assert imfrombytes(encode(mask), "unchanged", backend="pillow").tolist() == [[0, 1, 2]]


def test_pillow_puts_transparent_grey_on_the_mean_colour():
    content = encode(np.array([[[10, 255], [10, 0]]], np.uint8))
    assert imfrombytes(content, "color", "rgb", "pillow").tolist() == [[[10, 10, 10], [124, 117, 104]]]


@both_backends
@pytest.mark.parametrize(
    "content",
    [encode(RGB[:8, :8])[:130], encode(RGB, "JPEG")[:-300], b"some text", b""],
    ids=["half a PNG", "cut JPEG", "text", "empty"],
)
def test_a_broken_file_is_named(tmp_path, backend, content):
    path = tmp_path / "broken.jpg"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=re.escape(str(path))):
        imread(path, backend=backend)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        imread(tmp_path / "nowhere.png")


@both_backends
@pytest.mark.parametrize("suffix", [".png", ".tiff", ".pgm"])
def test_16_bit_grey_is_scaled_to_8(backend, suffix):
    content = cv2.imencode(suffix, np.array([[0, 256, 32768, 65535]], np.uint16))[1].tobytes()
    assert imfrombytes(content, "grayscale", backend=backend).tolist() == [[0, 1, 128, 255]]
    assert imfrombytes(content, "color", backend=backend)[0, 2].tolist() == [128] * 3


@both_backends
@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("shape", [(2, 2), (2, 2, 3), (2, 2, 4)])
def test_16_bits_stay_unchanged(backend, suffix, shape):
    img = np.full(shape, 40000, np.uint16)
    content = cv2.imencode(suffix, img)[1].tobytes()
    assert_array_equal(imfrombytes(content, "unchanged", backend=backend), img, strict=True)


@pytest.mark.parametrize("flag", ["unchanged", "color"])
def test_cmyk_is_read_as_colour(flag):
    content = encode(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG")
    images = [imfrombytes(content, flag, backend=backend) for backend in ("cv2", "pillow")]
    assert_allclose(images, np.full((2, 8, 8, 3), (0, 0, 255)), atol=1)


@both_backends
@pytest.mark.parametrize(
    ("flag", "turned"), [("color", 1), ("grayscale", 1), ("unchanged", 0), ("color_ignore_orientation", 0)]
)
def test_exif_orientation(backend, flag, turned):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = imfrombytes(encode(RGB, "JPEG"), flag, backend=backend)
    img = imfrombytes(encode(RGB, "JPEG", exif=exif), flag, backend=backend)
    assert_array_equal(img, np.rot90(upright, -turned))


def test_use_backend_changes_the_default():
    content = encode(np.zeros((1, 1, 2), np.uint8))  # Grey with alpha, which only OpenCV widens.
    assert imfrombytes(content, "unchanged").shape == (1, 1, 4)
    use_backend("pillow")
    try:
        assert imfrombytes(content, "unchanged").shape == (1, 1, 2)
    finally:
        use_backend("cv2")


def test_arrays_and_opencv_flags_are_accepted():
    assert imread(RGB) is RGB
    assert imfrombytes(encode(RGB), cv2.IMREAD_REDUCED_GRAYSCALE_2).shape == (12, 16)


@pytest.mark.parametrize("argument", ["flag", "channel_order", "backend"])
def test_an_unknown_choice_lists_the_choices(argument):
    with pytest.raises(ValueError, match=f"{argument} must be one of .* got 'nope'"):
        imfrombytes(encode(RGB), **{argument: "nope"})


@both_backends
def test_round_trip_through_a_new_unicode_folder(tmp_path, backend):
    path = tmp_path / "图 片" / "猫.PNG"
    assert imwrite(BGR, path)
    with Image.open(path) as picture:
        assert_array_equal(picture, RGB)
    assert_array_equal(imread(path, backend=backend), BGR)


def test_params_reach_the_encoder(tmp_path):
    for quality in 10, 95:
        imwrite(BGR, tmp_path / f"{quality}.jpg", [cv2.IMWRITE_JPEG_QUALITY, quality])
    assert (tmp_path / "10.jpg").stat().st_size < (tmp_path / "95.jpg").stat().st_size


@pytest.mark.parametrize(("name", "img"), [("a.png", RGB[:0]), ("a.png", RGB[..., :2]), ("a.nope", RGB)])
def test_a_failed_write_keeps_the_old_file(tmp_path, name, img):
    path = tmp_path / name
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=name):
        imwrite(img, path)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize("backend", ["cv2", "pillow", "turbojpeg"])
@pytest.mark.parametrize("options", [{}, dict(progressive=True), dict(restart_marker_rows=1)])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(backend, options):
    content = encode(RGB, "JPEG", **options)
    for missing in 1, 2:
        assert_array_equal(
            imfrombytes(content[:-missing], backend=backend), imfrombytes(content, backend=backend)
        )
    with pytest.raises(ValueError, match="truncated"):
        imfrombytes(
            content[: content.rfind(b"\xff\xd0") if "restart_marker_rows" in options else -20],
            backend=backend,
        )


def test_turbojpeg_does_not_read_exif():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encode(RGB, "JPEG", exif=exif)
    assert_array_equal(imfrombytes(content, "color", "rgb", "turbojpeg"), Image.open(io.BytesIO(content)))


def tiff(img, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, img, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("header", [{}, dict(bigtiff=True), dict(bigtiff=True, byteorder=">")])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("bands", [2, 3, 4, 13])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")  # Pillow, on a big-endian BigTIFF.
def test_bands_of_data_are_kept_or_refused(bands, dtype, header):
    img = np.arange(6 * 7 * bands).reshape(6, 7, bands).astype(dtype)
    content = tiff(img, photometric="minisblack", planarconfig="contig", **header)
    assert_array_equal(imfrombytes(content, "color", "rgb", "tifffile"), img, strict=True)
    for flag in "color", "unchanged":
        for backend in "cv2", "pillow":
            with pytest.raises(ValueError, match='backend="tifffile"'):
                imfrombytes(content, flag, backend=backend)


def test_colour_in_planes_is_not_shuffled():
    planes, options = RGB.transpose(2, 0, 1), dict(photometric="rgb", planarconfig="separate")
    assert_array_equal(imfrombytes(tiff(planes, **options), "unchanged"), BGR)
    with pytest.raises(ValueError, match='backend="tifffile"'):
        imfrombytes(tiff(planes.astype(np.uint16), **options), "unchanged")


@pytest.mark.parametrize(
    "content", [b"text", tiff(RGB)[:40], tiff(RGB)[:-500]], ids=["text", "header", "pixels"]
)
@pytest.mark.parametrize("backend", ["cv2", "tifffile"])
def test_a_broken_tiff_is_refused(content, backend):
    with pytest.raises(ValueError, match="cannot read"):
        imfrombytes(content, backend=backend)


@both_backends
@pytest.mark.parametrize("img", [np.float32([[0, 0.5, 0.99]]), np.int32([[0, 1000, 70000]])])
def test_32_bits_are_read_unchanged_and_never_clipped(backend, img):
    assert_array_equal(imfrombytes(tiff(img), "unchanged", backend=backend), img, strict=True)
    with pytest.raises(ValueError, match='flag="unchanged"'):
        imfrombytes(tiff(img), backend=backend)


@pytest.mark.parametrize(
    ("name", "labels"),
    [("a.png", np.int32([[7, 1000]])), ("a.png", np.int64([[-1, 7]])), ("a.bmp", np.uint16([[7, 1000]]))],
)
def test_labels_are_never_clipped(tmp_path, name, labels):
    with pytest.raises(ValueError, match="as uint8"):
        imwrite(labels, tmp_path / name)
    assert not (tmp_path / name).exists()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for path, fitting in (tmp_path / name, labels.clip(0, 255)), (tmp_path / "a.tif", labels):
            imwrite(fitting, path)
            assert_array_equal(imread(path, "unchanged"), fitting)


@pytest.mark.parametrize("img", [RGB / 255, RGB * 2.0, RGB.astype(np.int32) - 9])
def test_a_picture_that_loses_values_is_written_with_a_warning(tmp_path, img):
    with pytest.warns(UserWarning, match="loses values"):
        imwrite(img, tmp_path / "a.png")
    assert_array_equal(imread(tmp_path / "a.png"), np.rint(img).clip(0, 255))
