"""Clouds like those of a spinning lidar and of a scanned room, for the rows of three families."""

import math

import torch
from torch import Tensor

from mmfoundation.ops._workload import Maker

__all__ = ["WORKLOADS", "room", "street"]

WORKLOADS: dict[str, Maker] = {}


def street() -> Tensor:
    """(120000, 4) returns of 60 beams, from the ground and from walls at random distances, shuffled."""
    down, around = torch.meshgrid(
        torch.linspace(-0.03, 0.3, 60), torch.linspace(0, math.tau, 2000), indexing="ij"
    )
    walls = (8 + 60 * torch.rand(100)).repeat_interleave(20)
    reach = torch.minimum(2 / down.tan().clamp(min=1e-3), walls) + 0.03 * torch.randn_like(down)
    points = [reach * around.cos(), reach * around.sin(), 2 - reach * down.tan(), torch.rand_like(down)]
    return torch.stack(points, 2).view(-1, 4)[torch.randperm(reach.numel())]


def room(count: int = 40000) -> Tensor:
    """(1, count, 3) points on the faces of a room and of twenty things in it."""
    extent = torch.tensor([7, 6, 2.6])
    sizes = torch.cat([extent.expand(20, 3), 0.3 + torch.rand(20, 3)])
    corners, box = torch.rand(40, 3) * (extent - sizes), torch.randint(40, (count,))
    places = torch.rand(count, 3).scatter(1, torch.randint(3, (count, 1)), torch.rand(count, 1).round())
    return (corners[box] + places * sizes[box] + 0.005 * torch.randn(count, 3))[None]
