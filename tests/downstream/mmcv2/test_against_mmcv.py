"""The transforms against those of the real mmcv 2.2, for the same seeds."""

import os
import pickle
import subprocess
import sys
from pathlib import Path


def test_results_are_equal_bit_for_bit(tmp_path):
    real = tmp_path / "real"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", real, "mmcv-lite==2.2.0"], check=True)

    def run(*first):
        command = [sys.executable, Path(__file__).with_name("run_transforms.py"), tmp_path, tmp_path / "out"]
        path = os.pathsep.join([*first, *sys.path])
        subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
        return pickle.loads((tmp_path / "out").read_bytes())

    (our_module, ours), (their_module, theirs) = run(), run(str(real))
    assert (our_module, their_module) == ("mmfoundation.transforms.compose", "mmcv.transforms.wrappers")
    assert ours.keys() == theirs.keys()
    assert [case for case in theirs if ours[case] != theirs[case]] == []
