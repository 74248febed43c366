"""Scatter, a process group, mixed precision, native ops and a resume, all in one job."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_it_learns_and_resumes(device, tmp_path):
    on_gpu = device == "cuda"
    ranks = min(torch.cuda.device_count(), 2) if on_gpu else 1
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
    environment = os.environ | ({} if on_gpu else dict(CUDA_VISIBLE_DEVICES=""))
    script = Path(__file__).with_name("whole_job.py")
    subprocess.run([*launcher, "--local-addr=127.0.0.1", script, tmp_path], env=environment, check=True)

    backend, unbroken, resumed = torch.load(tmp_path / "outcome.pt")
    assert backend == ("nccl" if on_gpu else "gloo")
    assert unbroken["seen"] == resumed["seen"] == ["cuda torch.float16" if on_gpu else "cpu torch.bfloat16"]
    assert unbroken["loss"] < 0.1
    tolerance = 2e-2 if on_gpu else 0  # Atomic sums come in any order.
    torch.testing.assert_close(resumed["weights"], unbroken["weights"], rtol=tolerance, atol=tolerance)
