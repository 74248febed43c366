"""Ray-cast scenes in the raw formats of the 3D data sets, none of which has a sample that is free to ship."""

import os
import subprocess
import sys
from pathlib import Path

from scenes import kitti, nuscenes_mini, rooms, semantic_kitti

__all__ = ["WRITERS", "prepare", "run_script"]

#: By the name that mmdet3d's create_data.py takes.
WRITERS = {
    "kitti": kitti.write,
    "nuscenes": nuscenes_mini.write,
    "s3dis": rooms.write_s3dis,
    "scannet": rooms.write_scannet,
    "semantickitti": semantic_kitti.write,
    "sunrgbd": rooms.write_sunrgbd,
}


def prepare(name: str, repo: Path, folder: Path, *options: str) -> None:
    """Write a data set to `folder`/data/`name`, and have the repo's own create_data.py convert it."""
    root = f"./data/{name}"
    WRITERS[name](folder / root)
    version = ["--version=v1.0-mini"] * (name == "nuscenes")
    paths = f"--root-path={root}", f"--out-dir={root}", f"--extra-tag={name}"
    run_script(repo, folder, repo / "tools/create_data.py", name, *paths, *version, *options)


def run_script(repo: Path, folder: Path, *args: object) -> str:
    """Run Python in `folder`, with `repo` on its path as the repos' shell scripts do. Gives its output."""
    path = os.pathsep.join(filter(None, [str(repo), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, *map(str, args)]
    variables = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        last = done.stdout.strip().rpartition("\n")[2]
        raise RuntimeError(f"{last}\n{done.stdout[-6000:]}\n{' '.join(command)} ended with {done.returncode}")
    return done.stdout
