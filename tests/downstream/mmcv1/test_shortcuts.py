"""The toolboxes under MMFOUNDATION_FAST=1, beside their own code."""

import subprocess
import sys
from pathlib import Path

import shortcut_outcomes
from installed_repos import check_shortcuts


def test_each_shortcut_finds_its_place():
    check_shortcuts(["mmdet", "mmpose"])


def test_the_shortcuts_change_no_result(tmp_path):
    shortcut_outcomes.compare(tmp_path)


def test_the_benchmark_finds_a_pipeline_unchanged():
    script = Path(__file__).parents[3] / "tools/model_speed.py"
    command = [
        sys.executable,
        script,
        "Top-down*",
        "--without-mmcv",
        "--repeats=1",
        "--seconds=0",
        "--chart=jobs.png",
    ]
    assert "| Top-down pose pipeline |" in subprocess.check_output(command, text=True)
    assert Path("jobs.png").stat().st_size
