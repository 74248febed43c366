"""mmdet 3: detectors, with text or without, trackers and re-identification, on small drawn images."""

from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from torch import nn

from mmfoundation import fileio
from sweeps.engine import EngineRepo
from sweeps.figures import write_figures
from sweeps.repo import dicts_in, fill_raw_weights, shrink, without_packages

_VIDEOS = ("MOTChallengeDataset", "YouTubeVISDataset")
_PROPOSALS = ("num", "max_per_img", "num_proposals")
_SIZES = {"scale", "scales", "img_scale", "crop_size", "size"}


class Detection(EngineRepo):
    def configs(self) -> list[str]:
        fragments = ("common/", "/override_category.py", "_tta.py")
        return [name for name in super().configs() if not any(part in name for part in fragments)]

    def load(self, config: str) -> Any:
        cfg = super().load(config)
        if teacher := cfg.model.get("teacher_config"):
            cfg.model.teacher_config = dict(model=self.load(teacher.removeprefix("configs/")).model)
        return cfg

    def build(self, cfg: Any) -> nn.Module:
        return fill_raw_weights(super().build(cfg))

    def family(self, config: str, cfg: Any) -> str | None:
        """The folder. A config stands for it only if the drawn figures can take the place of its data."""
        folder, data = config.split("/")[0], list(dicts_in(cfg.get("train_dataloader")))
        if not cfg.get("test_dataloader") or cfg.get("default_scope", self.name) != self.name:
            return None  # It has no data, or trains a backbone in mmpretrain.
        if "language_model" in cfg.model and not any(part.get("return_classes") for part in data):
            return None  # The names of the classes are the only text that the figures have.
        return f"{folder} tracker" if "tracker" in cfg.model else folder

    def step(self, cfg: Any, folder: Path) -> None:
        # Few proposals, since the heads' time goes by their number and not by the image's size.
        for part in dicts_in(cfg.model):
            part.update({key: min(part[key], 32) for key in _PROPOSALS if key in part})
        if "num_queries" in cfg.model:  # Two-stage DETRs choose them among the pixels.
            cfg.model.num_queries = min(cfg.model.num_queries, 100)
        if not any(part.get("type") == "SSDVGG" for part in dicts_in(cfg.model)):  # It needs 300 pixels.
            sized = [cfg.model.get("data_preprocessor"), cfg.get("train_dataloader"), cfg.test_dataloader]
            shrink(sized, _SIZES)
        super().step(cfg, folder)

    def training_batch(self, cfg: Any, folder: Path) -> list[Any]:
        if not cfg.get("train_dataloader"):
            return []
        data = cfg.train_dataloader.dataset
        if "semi_train_cfg" in cfg.model:  # The first has labels, and the second has none.
            return [DATASETS.build(_on_figures(each, folder))[0] for each in data.datasets]
        dataset = DATASETS.build(_on_figures(data, folder))
        count = min(2, len(dataset), cfg.train_dataloader.get("batch_size", 2))
        return [dataset[index] for index in range(count)]

    def test_samples(self, cfg: Any, folder: Path) -> list[Any]:
        dataset = DATASETS.build(_on_figures(cfg.test_dataloader.dataset, folder))
        by_frame = cfg.test_dataloader.get("sampler", {}).get("type") == "TrackImgSampler"
        return [dataset[0, 0], dataset[0, 1]] if by_frame else [dataset[0]]


def _on_figures(data: Any, folder: Path) -> dict[str, Any]:
    """A data set's config, with the drawn figures for its files."""
    if "datasets" in data:
        return _on_figures(data.datasets[0], folder)
    if "dataset" in data:
        inner = _on_figures(data.dataset, folder)
        mixes = data.type == "MultiImageMixDataset"
        return dict(data, dataset=inner) if mixes else inner

    annotations = write_figures(folder)
    dataset = dict(
        type="CocoDataset",
        metainfo=dict(classes=("person",)),
        ann_file=str(annotations),
        data_prefix=dict.fromkeys(("img", "seg", "img_path"), str(folder)),
        pipeline=without_packages(data.pipeline, ["InstaBoost"]),
    )
    if data.type in _VIDEOS:
        _join_into_video(annotations)
        return dict(dataset, type="BaseVideoDataset", test_mode=data.get("test_mode", False))
    if data.type == "ReIDDataset":
        (folder / "people.txt").write_text("1.jpg 0\n2.jpg 1\n")
        triplets = data.triplet_sampler and dict(num_ids=2, ins_per_id=2)
        return dict(dataset, type=data.type, ann_file=str(folder / "people.txt"), triplet_sampler=triplets)
    if data.get("proposal_file"):
        dataset["proposal_file"] = str(_write_proposals(folder))
    return dict(dataset, return_classes=data.get("return_classes", False))


def _join_into_video(annotations: Path) -> None:
    """Without ids of their own, the first figures of all frames count as one person, and so do the second."""
    coco = fileio.load(annotations)
    for frame, image in enumerate(coco["images"]):
        image.update(video_id=1, frame_id=frame)
    fileio.dump(coco, annotations)


def _write_proposals(folder: Path) -> Path:
    boxes = np.array([[5, 10, 60, 95], [85, 10, 140, 95], [0, 0, 20, 20]], np.float32)
    proposals = dict(bboxes=boxes, scores=np.ones(3, np.float32))
    file = folder / "proposals.pkl"
    fileio.dump({f"{folder.name}/{image}.jpg": proposals for image in (1, 2)}, file)
    return file
