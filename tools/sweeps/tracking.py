"""mmtrack 0: trackers of one object and of many, detection in videos, and ReID, on a drawn video."""

from pathlib import Path
from typing import Any

import mmdet.apis
import mmdet.datasets
import mmtrack.apis
from mmdet.models import build_detector
from mmtrack.datasets import build_dataloader, build_dataset
from mmtrack.models import build_model, build_reid
from torch import nn

from mmfoundation import fileio, imread
from sweeps.detection import on_figures, shrunk
from sweeps.figures import join_into_video, label_names, write_classes, write_figures
from sweeps.mmcv1 import Mmcv1Repo, expect
from sweeps.repo import Example
from sweeps.shrinking import innermost, keep_few_boxes

_FRAMES = 3
_FRAMES_TO_FOLLOW = 20  # STARK passes over a shorter training video, and looks for another for ever.
#: They train no part of themselves, but take the detector and the ReID model that other configs train.
_ONLY_INFER = "DeepSORT", "Tracktor"


class Tracking(Mmcv1Repo):
    examples = (
        Example(
            "mot/qdtrack/qdtrack_faster-rcnn_r50_fpn_4e_mot17-private-half.py",
            "MOTA",
            ("--eval=track", "--checkpoint"),
        ),
        Example("sot/siamese_rpn/siamese_rpn_r50_20e_lasot.py", "success", ("--eval=track", "--checkpoint")),
        Example(
            "vid/dff/dff_faster_rcnn_r50_dc5_1x_imagenetvid.py", "bbox_mAP", ("--eval=bbox", "--checkpoint")
        ),
    )

    def build(self, cfg: Any) -> nn.Module:
        if cfg.get("USE_MMDET"):
            return build_detector(cfg.model.detector)
        return build_reid(cfg.model.reid) if cfg.get("TRAIN_REID") else build_model(cfg.model)

    def family(self, config: str, cfg: Any) -> str:
        """The method, which is the second folder."""
        return config.rpartition("/")[0]

    def obstacle(self, config: str, cfg: Any) -> str | None:
        if cfg.data.test.get("detection_file"):
            return "it tracks the public detections of MOT"
        return "it is for the script that searches parameters" if config.endswith("_search.py") else None

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        if cfg.get("TRAIN_REID"):
            files = dict(data_prefix=str(folder), ann_file=str(write_classes(folder)))
            triplets = dict(triplet_sampler=dict(num_ids=2, ins_per_id=2))
            return cfg.data.train | files | triplets, cfg.data.test | files
        frames = _FRAMES_TO_FOLLOW if _follows_one(cfg) else _FRAMES
        annotations = write_figures(folder, frames, classes=label_names(cfg.model)["classes"])
        join_into_video(annotations)
        if _follows_one(cfg):
            return _following_one(cfg.data.train, annotations), _following_one(cfg.data.test, annotations)
        keep_few_boxes(cfg.model)
        train = None if cfg.model.get("type") in _ONLY_INFER else _on_video(cfg.data.train, annotations)
        return train, _on_video(cfg.data.test, annotations)

    def train(self, model: nn.Module, cfg: Any) -> None:
        train = mmdet.apis.train_detector if _is_run_by_mmdet(cfg) else mmtrack.apis.train_model
        train(model, build_dataset(cfg.data.train), cfg, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        dataset = build_dataset(cfg.data.test)
        if _is_run_by_mmdet(cfg):
            loader = mmdet.datasets.build_dataloader(dataset, 1, 0, dist=False, shuffle=False)
            expect(len(dataset), mmdet.apis.single_gpu_test(model, loader))
        else:
            results = mmtrack.apis.single_gpu_test(
                model, build_dataloader(dataset, 1, 0, dist=False, shuffle=False)
            )
            expect(_FRAMES, results.get("track_bboxes") or results["det_bboxes"])

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model = mmtrack.apis.init_model(str(config), str(checkpoint))
        for frame in range(_FRAMES):
            image = imread(config.with_name(f"{frame + 1}.jpg"))
            if _follows_one(model.cfg):
                result = mmtrack.apis.inference_sot(model, image, [5, 10, 60, 95], frame)
            elif "tracker" in model.cfg.model:
                result = mmtrack.apis.inference_mot(model, image, frame)
            else:
                result = mmtrack.apis.inference_vid(model, image, frame)
            model.show_result(image, result, out_file=str(picture))


def _is_run_by_mmdet(cfg: Any) -> bool:
    return bool(cfg.get("USE_MMDET") or cfg.get("TRAIN_REID"))


def _follows_one(cfg: Any) -> bool:
    return "backbone" in cfg.model


def _on_video(data: Any, annotations: Path) -> dict[str, Any]:
    if innermost(data).type == "CocoDataset":
        return on_figures(data, annotations)
    data = innermost(data)
    if (sampler := data.get("ref_img_sampler")) and sampler.get("method", "").startswith("test"):
        sampler.update(num_ref_imgs=2, frame_range=[-1, 1])  # Each of them goes through the backbone.
    names = [category["name"] for category in fileio.load(annotations)["categories"]]
    files = dict(ann_file=str(annotations), img_prefix=str(annotations.parent), classes=names)
    return dict(files, type="CocoVideoDataset", ref_img_sampler=sampler, pipeline=shrunk(data.pipeline))


def _following_one(data: Any, annotations: Path) -> dict[str, Any]:
    """The left figure, in the files of TrackingNet."""
    data, folder = innermost(data), annotations.parent
    part, frames = ("test", _FRAMES) if data.test_mode else ("train", _FRAMES_TO_FOLLOW)
    boxes = [figure["bbox"] for figure in fileio.load(annotations)["annotations"][: 2 * frames : 2]]
    (folder / f"{part}_boxes.txt").write_text("".join(",".join(map(str, box)) + "\n" for box in boxes))
    # The folder's name says to which part of the data set a video belongs. Two make a batch.
    (folder / "TRAIN_0").mkdir(exist_ok=True)
    videos, row = folder / f"{part}.txt", f"TRAIN_0/..,{part}_boxes.txt,1,{frames}\n"
    videos.write_text("video,boxes,first,last\n" + row * (2 - data.test_mode))
    files = dict(ann_file=str(videos), img_prefix=str(folder), pipeline=data.pipeline)
    return dict(files, type="TrackingNetDataset", split="train", test_mode=data.test_mode)
