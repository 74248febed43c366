"""mmocr 1: detectors and recognisers of text, on drawn words."""

from pathlib import Path
from string import ascii_uppercase
from typing import Any

import cv2
import numpy as np
from mmocr.apis import TextDetInferencer

from mmfoundation import fileio
from sweeps.engine import EngineRepo
from sweeps.repo import Example
from sweeps.shrinking import innermost, keep_few_boxes, shrink

SIDE = 128
_SIZES = {"scale", "size", "short_size", "target_size", "long_size_bound", "short_size_bound"}


def write_words(folder: Path, pages: int, seed: int = 0) -> tuple[Path, Path]:
    """Draw two words on each square page of noise, and cut each of them out as well.

    Returns:
        The annotations of the pages, and those of the single words.
    """
    random = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    whole: list[dict[str, Any]] = []
    single: list[dict[str, Any]] = []
    for number in range(pages):
        page, words = random.integers(170, 256, (SIDE, SIDE, 3), np.uint8), []
        for half in 0, SIDE // 2:
            text = "".join(random.choice(list(ascii_uppercase), random.integers(3, 5)))
            (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 1, 2)
            left, top = random.integers(
                [2, half + 4], [SIDE - width - 2, half + SIDE // 2 - height - 4]
            ).tolist()
            right, bottom = left + width, top + height
            cv2.putText(page, text, (left, bottom), cv2.FONT_HERSHEY_SIMPLEX, 1, (20, 20, 20), 2)
            outline = dict(
                bbox=[left, top, right, bottom], polygon=[left, top, right, top, right, bottom, left, bottom]
            )
            words.append(dict(outline, bbox_label=0, ignore=False, text=text))
            cv2.imwrite(str(folder / f"{number}_{half}.jpg"), page[top:bottom, left:right])
            single.append(dict(img_path=f"{number}_{half}.jpg", instances=[dict(text=text)]))
        cv2.imwrite(str(folder / f"{number}.jpg"), page)
        whole.append(dict(img_path=f"{number}.jpg", height=SIDE, width=SIDE, instances=words))
    files = folder / "pages.json", folder / "words.json"
    for file, records in zip(files, (whole, single), strict=True):
        fileio.dump(dict(metainfo={}, data_list=records), file)
    return files


def on_words(annotations: Path, pipeline: Any) -> dict[str, Any]:
    return dict(
        type="OCRDataset", data_root=str(annotations.parent), ann_file=annotations.name, pipeline=pipeline
    )


class Ocr(EngineRepo):
    examples = (
        Example("textdet/dbnet/dbnet_resnet18_fpnc_1200e_icdar2015.py", "icdar/hmean"),
        Example("textdet/panet/panet_resnet18_fpem-ffm_600e_icdar2015.py", "icdar/hmean"),
        Example("textdet/psenet/psenet_resnet50_fpnf_600e_icdar2015.py", "icdar/hmean"),
    )

    def family(self, config: str, cfg: Any) -> str:
        """The method, which is the second folder."""
        return config.rpartition("/")[0]

    def obstacle(self, config: str, cfg: Any) -> str | None:
        return "it reads WildReceipt's labels" if config.startswith("kie/") else super().obstacle(config, cfg)

    def fit(self, cfg: Any, folder: Path) -> None:
        keep_few_boxes(cfg.model)
        shrink([cfg.train_dataloader, cfg.get("test_dataloader")], _SIZES)

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        pages, words = write_words(folder, 2)
        pipeline = data.get("pipeline") or innermost(data).pipeline
        return on_words(words if "decoder" in cfg.model else pages, pipeline)

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        inferencer = TextDetInferencer(str(config), str(checkpoint))
        inferencer(str(config.with_name("0.jpg")), out_dir=str(config.with_name("inferred")), save_vis=True)
        config.with_name("inferred").joinpath("vis/0.jpg").rename(picture)
