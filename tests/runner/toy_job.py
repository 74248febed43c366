"""A small training job in which every source of randomness matters. torchrun runs it as a script."""

import logging
import os
import random
import signal
import sys

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from mmfoundation.parallel import MMDistributedDataParallel, get_dist_info
from mmfoundation.runner import (
    DistEvalHook,
    DistSamplerSeedHook,
    Hook,
    build_runner,
    init_dist,
    set_random_seed,
)

QUIET = logging.Logger("toy", logging.ERROR)


class Noisy(Dataset):
    def __init__(self, length=8):
        self.length = length
        self.loads = 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.loads += 1
        noise = [random.gauss(0, 1), np.random.randn(), torch.rand(()).item()]
        return {"x": torch.tensor([index, *noise], dtype=torch.float32)}

    def evaluate(self, results, logger):
        return {"acc": np.mean([value for _, value in results]), "seen": [index for index, _ in results]}


class Net(nn.Module):
    def __init__(self, ballast=0):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, 1))
        self.register_buffer("ballast", torch.zeros(ballast))

    def forward(self, x, return_loss=True):
        y = self.layers(x)[:, 0]
        if return_loss:
            return (y - random.random() - np.random.rand()).square().mean()
        return list(zip(x[:, 0].int().tolist(), y.tolist(), strict=True))

    def train_step(self, batch, optimizer=None):
        loss = self(**batch)
        return dict(loss=loss, log_vars=dict(loss=loss.item()), num_samples=len(batch["x"]))

    val_step = train_step


class Signal(Hook):
    """Sends a signal to this process, or to its whole group, during an iteration."""

    def __init__(self, iteration, number=signal.SIGTERM, group=False):
        self.iteration, self.number, self.send = iteration, number, os.killpg if group else os.kill

    def before_train_iter(self, runner):
        if runner.iter == self.iteration:
            self.send(os.getpid(), self.number)


def make_runner(work_dir, length, seed=0, ballast=0, hooks=(), optimizer_config=(), **checkpoint_config):
    """`length` is dict(max_epochs=...) or dict(max_iters=...)."""
    set_random_seed(seed, use_rank_shift=True)
    model = Net(ballast)
    if get_dist_info()[1] > 1:
        model = MMDistributedDataParallel(model, broadcast_buffers=False)
    kind = "EpochBasedRunner" if "max_epochs" in length else "IterBasedRunner"
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    runner = build_runner(
        dict(type=kind, **length), dict(model=model, optimizer=optimizer, work_dir=work_dir, logger=QUIET)
    )
    schedule = dict(policy="CosineAnnealing", min_lr=0.001, warmup="linear", warmup_iters=6)
    runner.register_training_hooks(
        schedule, dict(optimizer_config), checkpoint_config, custom_hooks_config=hooks
    )
    return runner


def make_loader(**options):
    if options.get("num_workers"):
        options.setdefault("multiprocessing_context", "fork")
    return DataLoader(Noisy(), **{"batch_size": 2, "shuffle": True, **options})


def train(work_dir, length, resume=None, loader=(), **options):
    """Run to the end, and return the weights. A resumed job gets another seed, which must not matter."""
    runner = make_runner(work_dir, length, seed=99 if resume else 0, **options)
    if resume:
        runner.resume(resume)
    runner.run([make_loader(**dict(loader))], [("train", 1)])
    return runner.model.state_dict()


def train_as_rank(launcher, work_dir, resume=None, hooks=()):
    """Train and evaluate on every rank, and leave each rank's outcome in rank<N>.pt."""
    init_dist(launcher)
    runner = make_runner(work_dir, dict(max_epochs=3), seed=99 if resume else 0, hooks=hooks, interval=1)
    held_out = Noisy(7)  # which two ranks cannot share evenly
    evaluation = DataLoader(held_out, 2, sampler=DistributedSampler(held_out, shuffle=False))
    runner.register_hook(DistEvalHook(evaluation, save_best="acc"), "LOW")
    runner.register_hook(DistSamplerSeedHook())
    if resume:
        runner.resume(resume)
    runner.run([make_loader(shuffle=False, sampler=DistributedSampler(Noisy()))], [("train", 1)])
    outcome = dict(weights=runner.model.module.state_dict(), seen=runner.log_buffer.output.get("seen"))
    torch.save(outcome, os.path.join(work_dir, f"rank{runner.rank}.pt"))
    torch.distributed.destroy_process_group()


def assert_same_bits(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


if __name__ == "__main__":
    train_as_rank("pytorch", sys.argv[1])
