"""Image functions and data transforms, on generated inputs."""

import copy
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import mmcv
import numpy as np
import tifffile
from PIL import Image

from parity_checks.outcomes import Call, Cause, record

__all__ = ["functions", "transforms"]

ROUNDS = 150
FILL = Cause("one number fills every channel, where mmcv fills the first")
LAYOUT = Cause("the same values, but int64 and the axis of (H, W, 1) are kept", 0, any_layout=True)
WRAPS = Cause("values past 0 to 255 are clipped, where mmcv wraps them around")
FOURTH = Cause("a fourth channel is treated as the others, where mmcv drops it or fills it with 0")
ALPHA = Cause("Pillow adjusts the colours of BGRA, where mmcv takes its alpha for red")
OUTSIDE = Cause("a box outside the image holds only the fill")
ROUNDING = Cause("OpenCV normalises by a single mean in double precision", 1e-6, any_layout=True)
NARROW = Cause(
    "OpenCV 5 lays mmcv's means along the row of an image as narrow as their list", may_refuse=True
)
INTEGERS = Cause("integers are no normalised image; mmcv rounds and clips them twice", may_refuse=True)
ORDER = Cause("`color_ignore_orientation` honours `rgb`")


class Draw(Random):
    """Random arguments."""

    def one(self, *choices: Any) -> Any:
        return self.choice(choices)

    def pair(self, most: int = 48) -> tuple[int, int]:
        return self.randint(1, most), self.randint(1, most)

    def array(self, shape: tuple[int, ...], dtype: Any = np.uint8) -> np.ndarray:
        return (np.random.default_rng(self.getrandbits(32)).random(shape) * 255).astype(dtype)

    def image(self) -> np.ndarray:
        channels = self.one((), (1,), (3,), (3,), (3,), (3,), (4,))
        dtype = self.one(*[np.uint8] * 5, np.float32, np.float32, np.uint16, np.float64, np.int64)
        view = self.one(np.s_[:], np.s_[:], np.s_[:, ::-1], np.s_[::-1, ::-1], np.s_[::2, ::2])
        return self.array((*self.pair(), *channels), dtype)[view]

    def fill(self) -> Any:
        return self.one(0, 114, (114, 114, 114), (104, 116, 124))

    def filter(self) -> str:
        return self.one("nearest", "bilinear", "bicubic", "area", "lanczos")

    def backend(self) -> str:
        return self.one("cv2", "cv2", "pillow")

    def direction(self) -> str:
        return self.one("horizontal", "vertical")

    def boxes(self, count: int) -> np.ndarray:
        corners = np.sort(self.array((count, 2, 2), np.float32) / 5 - 5, axis=1)
        return corners.reshape(count, 4)


def _statistics(draw: Draw) -> dict[str, Any]:
    channels = draw.one(1, 3, 3, 4)
    return dict(mean=draw.array((channels,), np.float32), std=draw.array((channels,), np.float32) + 1)


_CONVERSIONS = "bgr2gray bgr2hls bgr2hsv bgr2rgb bgr2ycbcr gray2bgr gray2rgb hls2bgr hsv2bgr rgb2bgr rgb2gray"
_PLAIN = f"{_CONVERSIONS} rgb2ycbcr ycbcr2bgr ycbcr2rgb imequalize iminvert"
ARGUMENTS: dict[str, Callable[[Draw], dict[str, Any]]] = {
    **{name: lambda d: {} for name in _PLAIN.split()},
    "adjust_brightness": lambda d: dict(factor=d.uniform(0, 2), backend=d.backend()),
    "adjust_color": lambda d: dict(alpha=d.uniform(0, 2), backend=d.backend()),
    "adjust_contrast": lambda d: dict(factor=d.uniform(0, 2), backend=d.backend()),
    "adjust_hue": lambda d: dict(hue_factor=d.uniform(-0.5, 0.5), backend=d.backend()),
    "adjust_lighting": lambda d: dict(eigval=d.array((3,), float), eigvec=d.array((3, 3), float) / 255),
    "adjust_sharpness": lambda d: dict(factor=d.uniform(0, 2)),
    "auto_contrast": lambda d: dict(cutoff=d.one(0, 5, (2, 10))),
    "clahe": lambda d: dict(clip_limit=d.uniform(1, 40), tile_grid_size=d.pair(4)),
    "cutout": lambda d: dict(shape=d.one(8, d.pair()), pad_val=d.fill()),
    "imcrop": lambda d: dict(bboxes=d.boxes(2), scale=d.one(1.0, 1.3), pad_fill=d.one(None, 9, [1, 2, 3])),
    "imdenormalize": lambda d: dict(_statistics(d), to_bgr=d.one(True, False)),
    "imflip": lambda d: dict(direction=d.one("horizontal", "vertical", "diagonal")),
    "imnormalize": lambda d: dict(_statistics(d), to_rgb=d.one(True, False)),
    "impad": lambda d: dict(
        d.one(dict(shape=d.pair()), dict(padding=d.one(3, d.pair(9), d.pair(9) + d.pair(9)))),
        pad_val=d.fill(),
        padding_mode=d.one("constant", "constant", "edge", "reflect", "symmetric"),
    ),
    "impad_to_multiple": lambda d: dict(divisor=d.randint(1, 32), pad_val=d.fill()),
    "imrescale": lambda d: dict(scale=d.one(d.uniform(0.2, 2), d.pair()), return_scale=True),
    "imresize": lambda d: dict(
        size=d.pair(), return_scale=True, interpolation=d.filter(), backend=d.backend()
    ),
    "imresize_to_multiple": lambda d: dict(
        divisor=d.randint(1, 8), size=d.pair(), keep_ratio=d.one(True, False)
    ),
    "imrotate": lambda d: dict(
        angle=d.uniform(-180, 180),
        scale=d.one(1.0, 0.7),
        border_value=d.fill(),
        interpolation=d.filter(),
        auto_bound=d.one(True, False),
    ),
    "imshear": lambda d: dict(magnitude=d.uniform(-1, 1), direction=d.direction(), border_value=d.fill()),
    "imtranslate": lambda d: dict(offset=d.uniform(-9, 9), direction=d.direction(), border_value=d.fill()),
    "lut_transform": lambda d: dict(lut_table=d.array((256,))),
    "posterize": lambda d: dict(bits=d.randint(1, 8)),
    "solarize": lambda d: dict(thr=d.randint(0, 255)),
}


def _cause(name: str, img: np.ndarray, options: dict[str, Any]) -> Cause | None:
    channels = img.shape[2] if img.ndim == 3 else 1
    fill = options.get("pad_val", options.get("border_value"))
    if name == "imdenormalize" and img.dtype.kind != "f":
        return INTEGERS
    if "mean" in options and len(options["mean"]) > 1 and img.shape[1] in (1, len(options["mean"])):
        return NARROW
    if "mean" in options and len(options["mean"]) == 1 and (channels > 1 or min(img.shape[:2]) <= 4):
        return ROUNDING
    is_filled = (
        name.startswith(("impad", "imrotate")) and options.get("padding_mode", "constant") == "constant"
    )
    if is_filled and channels > 1 and isinstance(fill, int) and fill:
        return FILL
    if name.startswith("adjust") and options.get("backend") == "pillow" and channels == 4:
        return ALPHA
    if name in ("auto_contrast", "imequalize", "imshear", "imtranslate") and channels == 4:
        return FOURTH
    if name.startswith("ycbcr2") and img.dtype == np.uint8:
        return WRAPS
    if options.get("pad_fill") is not None:
        boxes = options["bboxes"]
        if (boxes[:, :2] >= img.shape[1::-1]).any() or (boxes[:, 2:] < 0).any():
            return OUTSIDE
    return LAYOUT if img.dtype == np.int64 or img.shape[2:] == (1,) else None


def _describe(name: str, img: np.ndarray, options: Any) -> str:
    return f"{name}({img.dtype}{list(img.shape)}, {options})"


def _files(draw: Draw) -> Iterator[tuple[str, bytes]]:
    exif = Image.Exif()
    exif[0x0112] = 6  # A quarter turn.
    for kind, modes in dict(JPEG="L RGB", PNG="1 L LA P RGB RGBA", TIFF="L RGB", BMP="L P RGB").items():
        for mode in modes.split():
            file = io.BytesIO()
            picture = Image.fromarray(draw.array((*draw.pair(), 3))).convert(mode)
            picture.save(file, kind, **dict(exif=exif) if kind == "JPEG" else {})
            yield f"{mode} {kind}", file.getvalue()


def functions(folder: Path, library: str) -> Iterator[Call]:
    draw = Draw(0)
    for name, arguments in ARGUMENTS.items():
        for _ in range(ROUNDS):
            img, options = draw.image(), arguments(draw)
            yield record(
                _describe(name, img, options), _cause(name, img, options), getattr(mmcv, name), img, **options
            )
    for kind, content in _files(draw):
        for flag in "color", "grayscale", "unchanged", "color_ignore_orientation":
            for order in "bgr", "rgb":
                for backend in "cv2", "pillow":
                    cause = (
                        ORDER
                        if (flag, order, backend) == ("color_ignore_orientation", "rgb", "cv2")
                        else None
                    )
                    description = f"imfrombytes({kind}, {flag}, {order}, {backend})"
                    yield record(description, cause, mmcv.imfrombytes, content, flag, order, backend)
    for bands in 1, 3, 4, 13:
        for dtype in np.uint8, np.uint16, np.float32:
            tifffile.imwrite(folder / "bands.tif", img := draw.array((9, 7, bands), dtype))
            description = _describe("imread", img, "tifffile")
            yield record(description, None, mmcv.imread, folder / "bands.tif", backend="tifffile")


CONFIGS: dict[str, Callable[[Draw], dict[str, Any]]] = {
    "CenterCrop": lambda d: dict(crop_size=d.pair(), auto_pad=d.one(True, False)),
    "ImageToTensor": lambda d: dict(keys=["img"]),
    "Normalize": lambda d: dict(
        mean=[123.675, 116.28, 103.53], std=[58.4, 57.1, 57.4], to_rgb=d.one(True, False)
    ),
    "Pad": lambda d: dict(
        d.one(dict(size=d.pair()), dict(size_divisor=8), dict(pad_to_square=True)),
        pad_val=d.one(0, 114, dict(img=(1, 2, 3), seg=7)),
        padding_mode=d.one("constant", "edge", "reflect"),
    ),
    "RandomApply": lambda d: dict(transforms=[dict(type="Resize", scale=d.pair())], prob=d.random()),
    "RandomChoice": lambda d: dict(transforms=[[dict(type="Resize", scale=d.pair())] for _ in range(3)]),
    "RandomChoiceResize": lambda d: dict(scales=[d.pair(), d.pair()], keep_ratio=d.one(True, False)),
    "RandomFlip": lambda d: dict(prob=d.random(), direction=d.one("vertical", ["horizontal", "diagonal"])),
    "RandomGrayscale": lambda d: dict(prob=d.random(), keep_channels=d.one(True, False)),
    "RandomResize": lambda d: d.one(
        dict(scale=(40, 30), ratio_range=(0.5, 2.0)), dict(scale=[(20, 10), (60, 40)], keep_ratio=True)
    ),
    "Resize": lambda d: dict(
        d.one(dict(scale=d.pair()), dict(scale_factor=d.uniform(0.5, 2))),
        keep_ratio=d.one(True, False),
        clip_object_border=d.one(True, False),
        interpolation=d.filter(),
    ),
}


def _transform(config: dict[str, Any], sample: dict[str, Any]) -> Any:
    return mmcv.transforms.Compose([copy.deepcopy(config)])(sample)


def transforms(folder: Path, library: str) -> Iterator[Call]:
    draw = Draw(0)
    for name, arguments in CONFIGS.items():
        for _ in range(ROUNDS):
            shape, count, options = draw.pair(), draw.randint(0, 3), arguments(draw)
            img = draw.array((*shape, *draw.one((3,), (3,), ())), draw.one(np.uint8, np.float32))
            sample = dict(img=img, img_shape=shape, gt_seg_map=draw.array(shape), gt_bboxes=draw.boxes(count))
            sample["gt_keypoints"] = draw.array((count, 2, 3), np.float32) / 5
            description, config = _describe(name, img, options), dict(options, type=name)
            yield record(description, _cause(name, img, options), _transform, config, sample)
