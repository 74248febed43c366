from pathlib import Path

import pytest
from mmengine.utils import get_installed_path

from mmfoundation.cli import main


def test_profile_takes_an_mmengine_config(capsys):
    config = Path(get_installed_path("mmdet"), ".mim/configs/rtmdet/rtmdet_tiny_8xb32-300e_coco.py")
    assert main(["profile", str(config), "--steps=1", "--shape", "3", "64", "64"]) == 0
    gflops = float(capsys.readouterr().out.partition("GFLOPs an image")[2].split()[0])
    assert gflops == pytest.approx(8.1 / 100, rel=0.02)  # mmdet gives 8.1 for 640 by 640
