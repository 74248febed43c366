"""What the sweeps of mmdet3d's generations share. Its own converters prepare ray-cast scenes."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scenes import WRITERS, prepare

from mmfoundation.compat.repos import Release
from sweeps.shrinking import innermost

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


def lacking_data(name: str) -> str | None:
    return None if name in WRITERS else f"no scenes are drawn in the format of {name}"


@contextmanager
def beside_scenes(name: str, release: Release) -> Iterator[None]:
    """Work in a folder whose data/ has that data set."""
    before = Path.cwd()
    os.chdir(_converted(name, release))
    try:
        yield
    finally:
        os.chdir(before)


def _converted(name: str, release: Release) -> Path:
    folder = _SCENES / f"{release.version}-{name}"
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        options = ["--with-plane"] if name == "kitti" and release.is_among(">=1.0.0rc1") else []
        prepare(name, release.folder / ".mim", folder, *options)
        (folder / "done").touch()
    return folder
