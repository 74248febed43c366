"""The first layers of VoteNet on a room, and the boxes of PointRCNN and Part-A2 on a street."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from mmfoundation import ops
from mmfoundation.ops._op import OPS
from mmfoundation.ops._workload import Maker, Workload, race, size_in_bytes
from mmfoundation.ops.points._bench.scenes import room, street

__all__ = ["WORKLOADS"]


def _beside_reference(name: str, *args: Any) -> Workload:
    op, tensors = OPS[name], filter(torch.is_tensor, args)
    return Workload(partial(op, *args), {"PyTorch": partial(op.reference, *args)}, size_in_bytes(*tensors))


def _in_parts(search: Callable[[Tensor], Tensor], queries: Tensor) -> Tensor:
    return torch.cat([search(part) for part in queries.split(256, 1)], 1)


def _ball_query() -> Workload:
    points = room()
    centres, sizes = points[:, :512], (0.0, 0.2, 64)

    def plain(part: Tensor) -> Tensor:
        return OPS["ball_query"].reference(points, part, None, None, *sizes)

    peers = {"PyTorch": partial(_in_parts, plain, centres)}
    return Workload(partial(ops.ball_query, *sizes, points, centres), peers, size_in_bytes(points))


def _three_nn() -> Workload:
    points = room(16384)
    sources = room(4096)

    def plain(part: Tensor) -> Tensor:
        return (
            torch.cdist(part, sources, compute_mode="donot_use_mm_for_euclid_dist")
            .topk(3, largest=False)
            .values
        )

    peers = {"cdist": partial(_in_parts, plain, points)}
    return Workload(lambda: ops.three_nn(points, sources)[0], peers, size_in_bytes(points, sources))


def _grouping(train: bool) -> Workload:
    features, indices = torch.randn(4, 128, 2048), torch.randint(2048, (4, 1024, 32), dtype=torch.int32)

    def plain(features: Tensor) -> Tensor:
        return features.gather(2, indices.view(4, 1, -1).long().expand(-1, 128, -1)).view(4, 128, 1024, 32)

    ours = partial(ops.grouping_operation, indices=indices)
    return race(ours, plain, features, train=train, traffic=128 * size_in_bytes(indices))


def _assign_scores() -> Workload:
    indices = torch.randint(1024, (2, 256, 32))
    return _beside_reference(
        "assign_scores", torch.rand(2, 256, 32, 16), *torch.randn(2, 2, 1024, 16, 64), indices
    )


def _cars() -> tuple[Tensor, Tensor]:
    points = street()[:16384, :3]
    sizes = torch.tensor([4.0, 1.8, 1.6]).expand(128, 3)
    return points, torch.cat([points[:128] - 0.5, sizes, 6 * torch.rand(128, 1)], 1)


WORKLOADS: dict[str, Maker] = {
    "furthest-point-sample": lambda: _beside_reference("furthest_points", room(), 512, False),
    "ball-query": _ball_query,
    "three-nn": _three_nn,
    "grouping": partial(_grouping, False),
    "grouping-train": partial(_grouping, True),
    "assign-score": _assign_scores,
    "points-in-boxes": lambda: _beside_reference("points_in_boxes", *(each[None] for each in _cars()), False),
    "roipoint-pool3d": lambda: _beside_reference("box_members", *(each[None] for each in _cars()), 512),
    "roiaware-pool3d": lambda: _beside_reference(
        "roiaware_pool3d", torch.randn(16384, 16), *_cars(), [14, 14, 14], 127, True
    ),
}
