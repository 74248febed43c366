"""What the sweeps of mmdet3d's generations share. Its own converters prepare ray-cast scenes."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scenes import WRITERS, prepare
from scenes.cropping import crop

from mmfoundation.compat.models import dicts_in
from mmfoundation.compat.repos import Release
from sweeps.shrinking import innermost, keep_few_boxes

#: Why configs cannot be built, and a pattern for them.
THIRD_ENGINE = {"they need MinkowskiEngine or TorchSparse": r"fcaf3d/|spvcnn/|minkunet/(?!.*spconv)"}
#: Converting takes minutes, so its results are kept.
_SCENES = Path(__file__).resolve().parents[2] / "build/sweep/scenes"


def without(configs: list[str], unbuildable: dict[str, str]) -> list[str]:
    for reason, pattern in unbuildable.items():
        if left_out := [config for config in configs if re.match(pattern, config)]:
            print(f"Leaving out {len(left_out)} of the configs: {reason}")
            configs = [config for config in configs if config not in left_out]
    return configs


def data_name(data: Any) -> str:
    """The folder below data/ that a data set's config reads."""
    data = innermost(data)
    found = re.search(r"data/(\w+)", str(data.get("data_root") or data.get("ann_file")))
    return found[1] if found else "none"


def lacking_data(data: Any) -> str | None:
    return None if data_name(data) in WRITERS else f"no scenes are drawn in the format of {data_name(data)}"


@contextmanager
def beside_scenes(data: Any, release: Release) -> Iterator[None]:
    """Work in a folder whose data/ has what a data set's config names."""
    before = Path.cwd()
    os.chdir(_converted(data_name(data), release))
    try:
        yield
    finally:
        os.chdir(before)


def _converted(name: str, release: Release) -> Path:
    folder = _SCENES / f"{release.version}-{name}"
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        prepare(name, release.folder / ".mim", folder)
        (folder / "done").touch()
    return folder


def make_small(cfg: Any) -> None:
    crop(cfg)
    unlimited = [part for part in dicts_in(cfg.model) if part.get("score_thr", 0) is None]
    keep_few_boxes(cfg.model)
    for part in unlimited:  # PointRCNN's proposals fail with any least score.
        part["score_thr"] = None
    for part in dicts_in([cfg[key] for key in cfg]):
        if "n_voxels" in part:
            part["n_voxels"] = [32, 32, part["n_voxels"][2]]
        for prefix in "", "img_":
            _narrow(part.get(f"{prefix}backbone"), part.get(f"{prefix}neck"))
        for key in {"num_samples", "num_sample"}.intersection(part):
            part[key] = _at_most(4, part[key])
        if "stacked_convs" in part and "reg_branch" in part:  # a head for one camera
            part.update({key: _at_most(32, part[key]) for key in part if key.endswith("_branch")})
            part.update(stacked_convs=1, feat_channels=32)
        if "use_ground_plane" in part:
            part["use_ground_plane"] = False
        if part.get("mode") == "slide":
            part.update(sample_rate=1.0, block_size=4.0, batch_size=2)


def _narrow(backbone: Any, neck: Any) -> None:
    """The images stay large, since the cameras' matrices go by their size."""
    if backbone and neck and backbone["type"].endswith("ResNet") and backbone["depth"] >= 50:
        backbone.update(depth=50, base_channels=8, stem_channels=8)
        neck["in_channels"] = [channels // 8 for channels in neck["in_channels"]]


def _at_most(most: int, counts: Any) -> Any:
    if isinstance(counts, list | tuple):
        return type(counts)(_at_most(most, count) for count in counts)
    return min(counts, most)
