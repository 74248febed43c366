"""Train and score a shrunken BEVFormer-tiny on ray-cast drives, through its own scripts.

    git clone https://github.com/fundamentalvision/BEVFormer && mmfoundation install BEVFormer
    python tools/run_bevformer.py BEVFormer

First the ground truth is scored as if it were a prediction, which must show no error. Then the model takes
a few steps, in one process and in two, and each checkpoint is tested in as many. It learns nothing so soon.
"""

import argparse
import math
import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from scenes import prepare, run_script

from mmfoundation.compat.models import dicts_in, drop_weights
from mmfoundation.config import Config

_ERRORS = dict(mATE="position", mASE="size", mAOE="orientation")
_NEGLIGIBLE = 1e-3


def _small_config(repo: Path) -> Any:
    cfg = Config.fromfile(repo / "projects/configs/bevformer/bevformer_tiny.py")
    drop_weights(cfg.model)
    cfg.model.img_backbone.depth, cfg.model.img_neck.in_channels = 18, [512]
    head, side = cfg.model.pts_bbox_head, 12
    head.update(bev_h=side, bev_w=side, num_query=40)
    head.positional_encoding.update(row_num_embed=side, col_num_embed=side)
    head.transformer.encoder.num_layers, head.transformer.decoder.num_layers = 1, 2
    head.transformer.rotate_center = [side // 2, side // 2]
    head.bbox_coder.max_num = 50
    smaller = dict(scales=[0.1], bev_size=(side, side), workers_per_gpu=1)
    for part in dicts_in(cfg.data):
        part.update({key: value for key, value in smaller.items() if key in part})
    cfg.total_epochs = cfg.runner.max_epochs = cfg.log_config.interval = 1
    return cfg


def _score_ground_truth(cfg: Any, folder: Path) -> dict[str, float]:
    import_module("projects.mmdet3d_plugin")
    dataset = import_module("mmdet3d.datasets").build_dataset(dict(cfg.data.test, test_mode=True))
    results = []
    for truth in map(dataset.get_ann_info, range(len(dataset))):
        labels = torch.from_numpy(truth["gt_labels_3d"])
        found = dict(boxes_3d=truth["gt_bboxes_3d"], labels_3d=labels, scores_3d=torch.ones(len(labels)))
        results.append(dict(pts_bbox=found))
    scores = dataset.evaluate(results, jsonfile_prefix=str(folder / "truth"))
    return {name: scores[f"pts_bbox_NuScenes/{name}"] for name in ("mAP", *_ERRORS)}


def _train_and_test(repo: Path, folder: Path, processes: int) -> str:
    launch = (
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={processes}",
    )
    train = repo / "tools/train.py", "small.py", f"--work-dir=run{processes}"
    # Its test.py works only under a launcher, and so does the validation in its train.py.
    command = (*launch, *train, "--launcher=pytorch") if processes > 1 else (*train, "--no-validate")
    losses = [*map(float, re.findall(r"\bloss: (\S+),", run_script(repo, folder, *command)))]
    if not losses or not all(map(math.isfinite, losses)):
        raise ArithmeticError(f"train.py printed the losses {losses}")
    test = repo / "tools/test.py", "small.py", f"run{processes}/epoch_1.pth", "--eval=bbox"
    printed = run_script(repo, folder, *launch, *test, "--launcher=pytorch")
    if not (score := re.search(r"^NDS: [\d.]+", printed, re.MULTILINE)):
        raise ValueError(f"test.py printed no score\n{printed}")
    return f"{len(losses)} steps, loss {losses[0]} to {losses[-1]}, {score[0]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--processes", type=int, nargs="*", default=[1, 2], help="with none, only the truth")
    options = parser.parse_args()
    repo = options.checkout.resolve()
    if not (repo / "projects/configs/bevformer").is_dir():
        parser.error(f"{repo} is no checkout of BEVFormer")
    cfg = _small_config(repo)
    sys.path.insert(0, str(repo))
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(folder := Path(scratch))
        prepare("nuscenes", repo, folder, "--canbus=./data/nuscenes")
        cfg.dump(str(folder / "small.py"))
        scores = _score_ground_truth(cfg, folder)
        errors = ", ".join(f"{what} {scores[name]}" for name, what in _ERRORS.items())
        print(f"The ground truth scores an mAP of {scores['mAP']:.4f}. Errors: {errors}", flush=True)
        for processes in options.processes:
            print(f"Processes: {processes}. {_train_and_test(repo, folder, processes)}", flush=True)
    return 0 if all(scores[name] < _NEGLIGIBLE for name in _ERRORS) else 1


if __name__ == "__main__":
    sys.exit(main())
