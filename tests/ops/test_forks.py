"""OpenMP's threads do not survive a fork, and a child that waits for them waits for ever."""

import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing, sys, torch

def job(_):
    from mmfoundation import ops

    torch.manual_seed(0)
    boxes, maps = 50 * torch.rand(2000, 5), torch.rand(1, 64, 20, 20)
    rois = torch.tensor([[0, 1.0, 1, 15, 15]] * 9)
    return ops.nms_rotated(boxes, boxes[:, 0], 0.1)[1].tolist(), ops.roi_align(maps, rois, 7).tolist()

torch.set_num_threads(2)
torch.ones(1000, 1000).add_(1)  # This starts the threads.
if sys.argv[1] == "before":
    job(None)
with multiprocessing.get_context("fork").Pool(1) as pool:
    sys.exit(pool.apply_async(job, [None]).get(timeout=120) != job(None))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU's OpenMP has the fault")
@pytest.mark.unsanitized
@pytest.mark.parametrize("loaded", ["before", "after"])
def test_ops_run_in_a_forked_pool(loaded):
    subprocess.run([sys.executable, "-c", PROGRAM, loaded], check=True)
