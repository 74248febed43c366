"""mmflow 0, on textures that move as a whole."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmflow.apis import inference_model, init_model, train_model
from mmflow.core.evaluation import online_evaluation
from mmflow.datasets import build_dataloader, build_dataset, visualize_flow
from mmflow.models import build_flow_estimator
from torch import nn

from mmfoundation import flowwrite
from mmfoundation.compat.devices import get_device
from mmfoundation.compat.models import dicts_in
from sweeps.mmcv1 import Mmcv1Repo
from sweeps.repo import Example
from sweeps.shrinking import innermost

_CROP = 128, 128
_SCORING = "--eval=EPE", "--out-dir=flows"  # It draws only the flows that it also saves.


def write_shifts(folder: Path, train: int, test: int, side: int, reach: int = 6) -> dict[str, Any]:
    """Draw pairs of square images in FlyingChairs' files, and return the settings of that data set.

    Each pair has a texture of its own, which moves by up to `reach` pixels along each axis.
    """
    random, files = np.random.default_rng(0), folder / "data"
    files.mkdir(exist_ok=True)
    for index in range(train + test):
        blobs = random.integers(0, 256, (side // 8, side // 8, 3), np.uint8)
        texture = cv2.resize(blobs, (side + 2 * reach,) * 2, interpolation=cv2.INTER_CUBIC)
        shift = random.integers(-reach, reach + 1, 2)
        for number, (x, y) in enumerate(reach - np.outer([0, 1], shift), 1):
            cv2.imwrite(str(files / f"{index:05}_img{number}.ppm"), texture[y : y + side, x : x + side])
        flowwrite(np.full((side, side, 2), shift, np.float32), str(files / f"{index:05}_flow.flo"))
    (folder / "split.txt").write_text("1\n" * train + "2\n" * test)
    return dict(type="FlyingChairs", data_root=str(folder), split_file=str(folder / "split.txt"))


class OpticalFlow(Mmcv1Repo):
    examples = (
        Example("pwcnet/pwcnet_8x1_slong_flyingchairs_384x448.py", "EPE", _SCORING),
        Example("raft/raft_8x2_100k_flyingchairs_368x496.py", "EPE", _SCORING),
    )

    def build(self, cfg: Any) -> nn.Module:
        return build_flow_estimator(cfg.model)

    def obstacle(self, config: str, cfg: Any) -> str | None:
        if "train" not in cfg.data:
            return "it only tests"
        pipelines = [innermost(cfg.data[part]).pipeline for part in ("train", "test")]
        if any(step.get("sparse") or step.get("with_occ") for step in dicts_in(pipelines)):
            return "it reads sparse flows or occlusions"
        return "it reads the flows of both directions" if "flow_fw_gt" in repr(pipelines) else None

    def prepare(self, cfg: Any, folder: Path) -> None:
        super().prepare(cfg, folder)
        cfg.data.train_dataloader = dict(workers_per_gpu=0)  # Its scripts read this.

    def draw(self, cfg: Any, folder: Path) -> tuple[dict[str, Any] | None, dict[str, Any]]:
        files = write_shifts(folder, train=2, test=1, side=192)
        for step in dicts_in(cfg.data):
            if "crop_size" in step:
                step["crop_size"] = _CROP
        train, test = (dict(files, pipeline=innermost(cfg.data[part]).pipeline) for part in ("train", "test"))
        return train, dict(test, test_mode=True)

    def train(self, model: nn.Module, cfg: Any) -> None:
        train_model(model, build_dataset(cfg.data.train), cfg, meta={})

    def infer(self, model: nn.Module, cfg: Any) -> None:
        loader = build_dataloader(
            build_dataset(cfg.data.test), 1, 0, dist=False, shuffle=False, persistent_workers=False
        )
        if not np.isfinite(error := online_evaluation(model, loader, metric="EPE")["EPE"]):
            raise ArithmeticError(f"the flow's error is {error}")

    def demonstrate(self, config: Path, checkpoint: Path, picture: Path) -> None:
        model = init_model(str(config), str(checkpoint), get_device())
        first, second = (str(config.parent / f"data/00000_img{number}.ppm") for number in (1, 2))
        visualize_flow(inference_model(model, first, second), str(picture))
