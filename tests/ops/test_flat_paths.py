"""The ops' modules answer to the paths that they have in mmcv, and that pickles name."""

import importlib
import pickle
import subprocess
import sys

import pytest

from mmfoundation import ops
from mmfoundation.ops._moved import FLAT_PATHS


@pytest.mark.parametrize("family", FLAT_PATHS)
def test_each_path_gives_the_module_itself(family):
    for name in FLAT_PATHS[family].split():
        module = importlib.import_module(f"mmfoundation.ops.{family}.{name}")
        assert importlib.import_module(f"mmfoundation.ops.{name}") is module
        assert getattr(ops, name) is (getattr(module, name) if name in ops.__all__ else module)


def test_a_pickle_with_a_flat_path_loads_in_a_fresh_process():
    stored = pickle.dumps(ops.RoIAlign(3), protocol=2).replace(b"ops.rois.", b"ops.")
    assert b"mmfoundation.ops.roi_align\nRoIAlign" in stored
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).output_size)"
    assert subprocess.check_output([sys.executable, "-c", code], input=stored).strip() == b"(3, 3)"
