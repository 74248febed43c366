"""Have one of mmdet3d's detectors learn a few ray-cast scenes, through the repo's own scripts.

    python tools/learn_3d.py pointpillars|second|votenet

It runs the create_data.py, train.py and test.py of the installed mmdet3d, of either generation. The scenes
that it learns are also those that it is scored on, so this shows that ops, losses and evaluation agree with
each other, and says nothing of accuracy on real data.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from scenes import prepare, run_script
from scenes.cropping import crop
from sweeps import find_release

from mmfoundation.compat.models import dicts_in


class Lesson(NamedTuple):
    """A pattern for the config, its data set, a pattern for the score's name, and the least that passes."""

    config: str
    data: str
    score: str
    least: float
    epochs: int = 30


_CARS = r"Car_3D_(?:AP40_)?moderate_strict|Overall_3D_moderate"
_LESSONS = dict(
    pointpillars=Lesson("pointpillars/*secfpn_?x*160e_kitti-3d-car.py", "kitti", _CARS, 90),
    second=Lesson("second/*secfpn_?x*[68][-_]80e_kitti-3d-car.py", "kitti", _CARS, 90),
    # The mean is NaN, since the rooms lack most of the classes.
    votenet=Lesson("votenet/votenet_8x*8_scannet*.py", "scannet", r"table_AP_0\.25", 0.1, epochs=10),
)
_AUGMENTATIONS = {"ObjectSample", "ObjectNoise", "RandomFlip3D", "GlobalRotScaleTrans"}


def _shrink(cfg: Any) -> None:
    crop(cfg)
    model = cfg.model
    if model.backbone.type == "SECOND":
        stages = len(model.backbone.layer_nums)
        # Batch norms' statistics must settle within a few hundred steps.
        norm = dict(type="BN", eps=1e-3, momentum=0.1)
        model.backbone.update(layer_nums=[2] * stages, out_channels=[32] * stages, norm_cfg=norm)
        model.neck.update(in_channels=[32] * stages, out_channels=[32] * stages, norm_cfg=norm)
        model.bbox_head.update(in_channels=32 * stages, feat_channels=32 * stages)
        if "sparse_shape" in model.middle_encoder:
            widths = (16,), (16, 16), (32, 32), (32, 32)
            paddings = (1,), (1, 1), (1, 1), ((0, 1, 1), 1)
            model.middle_encoder.update(
                encoder_channels=widths, encoder_paddings=paddings, output_channels=16
            )
            model.middle_encoder.norm_cfg = dict(norm, type="BN1d")
        else:
            model.voxel_encoder.update(feat_channels=[32], norm_cfg=dict(norm, type="BN1d"))
            model.middle_encoder.in_channels = 32
            (model.get("voxel_layer") or model.data_preprocessor.voxel_layer).max_num_points = 8
        model.backbone.in_channels = 32
    else:
        model.backbone.update(num_points=(512, 256, 128, 64), num_samples=(16, 16, 8, 8))
        model.bbox_head.vote_aggregation_cfg.num_point = 64
        for part in dicts_in([cfg[key] for key in cfg]):
            if part.get("type") in ("PointSample", "IndoorPointSample"):
                part["num_points"] = 4096


def _shorten(cfg: Any, generation: int | None, epochs: int) -> None:
    """Small batches with no augmentation, and the config's own schedule over `epochs`."""
    planned = (cfg.train_cfg if generation == 2 else cfg.runner).max_epochs

    def sooner(epoch: float) -> int:
        return round(epoch * epochs / planned)

    loading = dict(batch_size=2, num_workers=0, persistent_workers=False)
    for part in dicts_in(cfg.train_dataloader if generation == 2 else cfg.data.train):
        if "pipeline" in part:
            part["pipeline"] = [each for each in part["pipeline"] if each["type"] not in _AUGMENTATIONS]
    if generation == 2:
        cfg.train_dataloader.update(loading)
        cfg.test_dataloader.update(loading, batch_size=1)
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
        for scheduler in cfg.param_scheduler:
            for key in {"T_max", "begin", "end"}.intersection(scheduler):
                scheduler[key] = sooner(scheduler[key])
            if "milestones" in scheduler:
                scheduler.milestones = [*map(sooner, scheduler.milestones)]
        cfg.train_cfg.max_epochs = epochs
        cfg.default_hooks.checkpoint.interval = epochs
        cfg.randomness = dict(seed=0)
    else:
        cfg.data.update(samples_per_gpu=2, workers_per_gpu=0)
        if "step" in cfg.lr_config:
            cfg.lr_config.step = [*map(sooner, cfg.lr_config.step)]
        cfg.runner.max_epochs = cfg.checkpoint_config.interval = epochs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", choices=_LESSONS)
    parser.add_argument("--keep", type=Path, help="a new folder for the data, config, logs and checkpoint")
    options = parser.parse_args()
    try:
        release = find_release("mmdet3d")
    except LookupError as error:
        parser.error(str(error))
    lesson, root, generation = _LESSONS[options.model], release.folder / ".mim", release.repo.generation
    config_type = resolve_name("mmengine:Config" if generation == 2 else "mmfoundation.config:Config")
    cfg = config_type.fromfile(str(min(root.glob(f"configs/{lesson.config}"))))
    _shrink(cfg)
    _shorten(cfg, generation, lesson.epochs)

    with tempfile.TemporaryDirectory() as scratch:
        folder, start = (options.keep or Path(scratch)).resolve(), time.monotonic()
        prepare(lesson.data, root, folder)
        cfg.dump(str(folder / "small.py"))
        unscored, metric = (["--no-validate"], ["--eval=mAP"]) if generation == 1 else ([], [])
        run_script(root, folder, root / "tools/train.py", "small.py", "--work-dir=run", *unscored)
        printed = run_script(
            root, folder, root / "tools/test.py", "small.py", f"run/epoch_{lesson.epochs}.pth", *metric
        )
    if not (found := re.search(rf"({lesson.score})'?: (?:np\.float\d+\()?([\d.]+)", printed)):
        sys.exit(f"test.py printed no score\n{printed}")
    print(
        f"{options.model} on {release}: {found[1]} {float(found[2]):.4g}, in {time.monotonic() - start:.0f} s"
    )
    return 0 if float(found[2]) >= lesson.least else 1


if __name__ == "__main__":
    sys.exit(main())
