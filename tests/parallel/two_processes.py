"""One rank of test_two_processes.py: `two_processes.py RANK FOLDER` saves what it saw in FOLDER."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from mmfoundation.parallel import (
    DataContainer,
    MMDistributedDataParallel,
    RunningMoments,
    collate,
    get_dist_info,
)
from mmfoundation.parallel.distributed_deprecated import MMDistributedDataParallel as OlderWrapper
from mmfoundation.runner import init_dist


class Net(nn.Module):
    def __init__(self, seed, spare=False):
        super().__init__()
        torch.manual_seed(seed)
        self.layers = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
        self.spare = nn.Linear(1, 1) if spare else None
        self.register_buffer("marker", torch.tensor(seed))

    def forward(self, x):
        return {"loss": self.layers(x).square().mean(), "marker": int(self.marker)}

    def train_step(self, data, optimizer):
        return self(**data)

    val_step = train_step


def samples(step):
    return torch.randn(4, 3, generator=torch.Generator().manual_seed(step))


def batch(step, rank):
    rows = samples(step).chunk(2)[rank]
    return collate([{"x": DataContainer(row, stack=True, pad_dims=None)} for row in rows], 2)


def gradients(model):
    return [parameter.grad.clone() for parameter in model.layers.parameters()]


def three_steps(model, run):
    history = []
    for step in range(3):  # DDP rebuilds its buckets after the first
        model.zero_grad()
        run(step)["loss"].backward()
        history.append(gradients(model))
    return history


def train(rank, spare=False, **options):
    wrapper = MMDistributedDataParallel(Net(rank, spare), **options)
    return three_steps(wrapper.module, lambda step: wrapper.train_step(batch(step, rank), None))


def readings():
    return 1e6 + torch.randn(100, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def moments_of_uneven_shares(rank):
    moments, shares = RunningMoments(), readings().split([1, 39, 0, 60])
    return [*moments.update(shares[rank]), *moments.update(shares[2 + rank]), moments.mean, moments.std]


def observe(rank):
    seen = {
        "moments": moments_of_uneven_shares(rank),
        "dist_info": get_dist_info(),
        "train_step": train(rank),
        "unused": train(rank, spare=True, find_unused_parameters=True),
        "static": train(rank, spare=True, static_graph=True),
    }
    wrapper = MMDistributedDataParallel(Net(rank))
    seen["forward"] = three_steps(wrapper.module, lambda step: wrapper(**batch(step, rank)))

    wrapper.zero_grad()
    with wrapper.no_sync():
        wrapper.train_step(batch(0, rank), None)["loss"].backward()
    seen["local"] = gradients(wrapper.module)
    wrapper.train_step(batch(1, rank), None)["loss"].backward()
    seen["accumulated"] = gradients(wrapper.module)

    wrapper.module.marker.fill_(10 + rank)
    with torch.no_grad():
        seen["marker"] = wrapper.val_step(batch(0, rank), None)["marker"]

    seen["older"] = OlderWrapper(Net(rank), bucket_cap_mb=40 / 2**20).module.state_dict()
    seen["older_marker"] = int(OlderWrapper(Net(rank), broadcast_buffers=False).module.marker)
    return seen


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    store = dist.FileStore(str(folder / "store"), 2)
    os.environ["RANK"] = str(rank)
    init_dist("pytorch", "gloo", store=store, rank=rank, world_size=2, timeout=120)
    torch.save(observe(rank), folder / f"{rank}.pth")
    dist.barrier()
    dist.destroy_process_group()
