"""What only a new interpreter can show."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import mmfoundation
from mmfoundation import compat, version

ROOT = Path(mmfoundation.__file__).parents[1]
SHIM = Path(compat.__file__).with_name("top_level") / "mmcv.py"


@pytest.fixture
def run(tmp_path):
    def run(source, path=(SHIM.parent, ROOT), flags=(), version=""):
        (tmp_path / "script.py").write_text(source)
        env = {"PYTHONPATH": os.pathsep.join(map(str, path)), "MMFOUNDATION_MMCV_VERSION": version}
        command = [sys.executable, *flags, tmp_path / "script.py"]
        done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=300)
        return done.stdout.strip() if done.returncode == 0 else done.stderr

    return run


def test_top_level_loads_no_torch(run):
    source = """
import sys, mmcv
print([name for name in ("torch", "cv2", "yapf") if name in sys.modules], end=" ")
from mmcv import Config, ProgressBar, imread, jit
from mmfoundation import *
import mmcv.utils.config
print(imread.__name__, Config.__name__, "torch" in sys.modules)
"""
    assert run(source) == "[] imread Config False"


def test_version(run):
    source = """
import mmcv, mmfoundation.version
from mmcv.version import __version__
print(mmcv.__version__, __version__, mmcv.version_info, mmfoundation.version.__version__)
"""
    assert run(source) == f"1.7.0 1.7.0 (1, 7, 0) {version.__version__}"
    assert run(source, version="1.5.0") == f"1.5.0 1.5.0 (1, 5, 0) {version.__version__}"
    assert "MMFOUNDATION_MMCV_VERSION must be a version" in run(source, version="new")


def test_reload_installs_one_finder(run):
    source = """
import importlib, sys, mmcv
finders = len(sys.meta_path)
importlib.reload(mmcv)
print(len(sys.meta_path) - finders, mmcv.is_str("a"))
"""
    assert run(source) == "0 True"


def test_spawned_worker(run):
    source = """
import torch
from mmcv.parallel.collate import collate

class Samples:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        import mmcv
        return mmcv.parallel.DataContainer(mmcv.ConfigDict(id=7), cpu_only=True)

if __name__ == "__main__":
    options = dict(num_workers=1, collate_fn=collate, multiprocessing_context="spawn")
    (batch,) = torch.utils.data.DataLoader(Samples(), **options)
    print(batch.data[0][0].id)
"""
    assert run(source) == "7"


LOCATE = """
import sys
from mmfoundation.compat import locate_mmcv
found = locate_mmcv()
print(found and f"{found.is_ours} {found.path}", "mmcv" in sys.modules)
"""


def test_real_package_beside_ours_wins(run, tmp_path):
    site = tmp_path / "site"
    (site / "mmcv").mkdir(parents=True)
    (site / "mmcv.py").write_bytes(SHIM.read_bytes())
    assert run(LOCATE, [site, ROOT]) == f"True {site / 'mmcv.py'} False"  # an uninstall left the folder

    (site / "mmcv" / "__init__.py").write_text("__version__ = 'real'")
    assert run(LOCATE, [site, ROOT]) == f"False {site / 'mmcv'} False"
    assert run("import mmcv; print(mmcv.__version__)", [site, ROOT]) == "real"


def test_locating_nothing_or_a_stray_script(run, tmp_path):
    assert run(LOCATE, [ROOT], flags=["-S"]) == "None False"
    (tmp_path / "mmcv.py").write_text("")
    assert run(LOCATE) == f"False {tmp_path / 'mmcv.py'} False"


def test_locating_after_the_import():
    import mmcv

    assert compat.locate_mmcv() == (Path(mmcv.__file__), True)
