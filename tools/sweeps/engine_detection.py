"""mmdet 3: detectors, with text or without, trackers and re-identification, on small drawn images."""

from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from mmfoundation import fileio
from mmfoundation.compat.models import dicts_in
from sweeps.engine import EngineRepo, built
from sweeps.figures import join_into_video, write_classes, write_figures
from sweeps.repo import fill_raw_weights
from sweeps.shrinking import keep_few_boxes, shrink, without_packages
from sweeps.text import small_bert

_VIDEOS = ("MOTChallengeDataset", "YouTubeVISDataset")
_SIZES = {"scale", "scales", "img_scale", "crop_size", "size"}


class Detection(EngineRepo):
    def load(self, config: str) -> Any:
        cfg = super().load(config)
        for part in dicts_in([cfg.model, cfg.get("train_dataloader")]):
            part.update({key: small_bert() for key, value in part.items() if value == "bert-base-uncased"})
        return cfg

    def build(self, cfg: Any) -> nn.Module:
        return fill_raw_weights(super().build(cfg))

    def family(self, config: str, cfg: Any) -> str:
        return config.split("/")[0] + " tracker" * ("tracker" in cfg.model)

    def obstacle(self, config: str, cfg: Any) -> str | None:
        data = dicts_in(cfg.get("train_dataloader"))
        if "language_model" in cfg.model and not any(part.get("return_classes") for part in data):
            return "it needs other text than the names of classes"
        return super().obstacle(config, cfg) or (
            None if cfg.get("test_dataloader") else "it has no test data"
        )

    def fit(self, cfg: Any, folder: Path) -> None:
        keep_few_boxes(cfg.model)
        if linker := cfg.model.get("postprocess_model"):  # StrongSORT's tries all pairs of nearby boxes.
            linker.spatial_threshold = 1
        if "num_queries" in cfg.model:  # Two-stage DETRs choose them among the pixels.
            cfg.model.num_queries = min(cfg.model.num_queries, 100)
        if not any(part.get("type") == "SSDVGG" for part in dicts_in(cfg.model)):  # It needs 300 pixels.
            shrink(
                [cfg.model.get("data_preprocessor"), cfg.get("train_dataloader"), cfg.test_dataloader], _SIZES
            )

    def draw(self, cfg: Any, data: Any, folder: Path) -> dict[str, Any]:
        if "semi_train_cfg" in cfg.model and "datasets" in data:
            return dict(data, datasets=[_on_figures(each, folder) for each in data.datasets])
        return _on_figures(data, folder)

    def training_batch(self, cfg: Any) -> list[Any]:
        if "semi_train_cfg" in cfg.model:  # The first has labels, and the second has none.
            return [built(each)[0] for each in cfg.train_dataloader.dataset.datasets]
        return super().training_batch(cfg)

    def test_samples(self, cfg: Any) -> list[Any]:
        dataset = built(cfg.test_dataloader.dataset)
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
    join_into_video(annotations)
    dataset = dict(
        type="CocoDataset",
        metainfo=dict(classes=("person",)),
        ann_file=str(annotations),
        data_prefix=dict.fromkeys(("img", "seg", "img_path"), str(folder)),
        pipeline=without_packages(data.pipeline, ["InstaBoost"]),
    )
    if data.type in _VIDEOS:
        return dict(dataset, type="BaseVideoDataset", test_mode=data.get("test_mode", False))
    if data.type == "ReIDDataset":
        triplets = data.triplet_sampler and dict(num_ids=2, ins_per_id=2)
        return dict(dataset, type=data.type, ann_file=str(write_classes(folder)), triplet_sampler=triplets)
    if data.get("proposal_file"):
        dataset["proposal_file"] = str(_write_proposals(folder))
    return dict(dataset, return_classes=data.get("return_classes", False))


def _write_proposals(folder: Path) -> Path:
    boxes = np.array([[5, 10, 60, 95], [85, 10, 140, 95], [0, 0, 20, 20]], np.float32)
    proposals = dict(bboxes=boxes, scores=np.ones(3, np.float32))
    file = folder / "proposals.pkl"
    fileio.dump({f"{folder.name}/{image}.jpg": proposals for image in (1, 2)}, file)
    return file
