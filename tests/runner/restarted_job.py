"""The toy job for tools/kill_a_worker.py. It resumes by itself, and one rank may be told when to die once."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch.distributed as dist
from toy_job import train_as_rank

from mmfoundation.runner import Hook


class Mortal(Hook):
    def __init__(self, folder, rank=None, step=0, delay=0):
        self.marker, self.timer = folder / "died", threading.Timer(float(delay), self.die)
        self.step = int(step) if rank == os.environ["RANK"] and not self.marker.exists() else None
        if self.step == -1:
            self.timer.start()

    def die(self):
        self.marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)

    def before_train_iter(self, runner):
        if runner.iter == self.step:
            self.timer.start()
        time.sleep(0.005)

    def after_run(self, runner):
        if self.step is not None:
            self.timer.join()
        dist.barrier()  # torchrun does not bring back a worker that has finished.


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    latest = folder / "latest.pth"
    train_as_rank("pytorch", folder, latest if latest.exists() else None, [Mortal(folder, *sys.argv[2:])])
