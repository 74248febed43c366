"""Layers of SECOND on a lidar sweep. Ours finds its neighbours in each call; the peer is given them."""

from functools import partial

import torch
from torch import Tensor, nn

from mmfoundation import ops
from mmfoundation.ops._workload import Maker, Workload, race, size_in_bytes
from mmfoundation.ops.points._bench.scenes import street
from mmfoundation.ops.voxels._bench.voxels import RANGE

__all__ = ["WORKLOADS"]


def _convolution(outputs: int, stride: int, train: bool) -> Workload:
    sites = nn.functional.pad(ops.voxelization(street(), [0.2, 0.2, 0.3], RANGE, 1, 150000)[1], (1, 0))
    features, shape = torch.randn(len(sites), 32), [21, 752, 752]
    layer = (ops.SubMConv3d if stride == 1 else ops.SparseConv3d)(
        32, outputs, 3, stride, 1, bias=False, indice_key=""
    )
    table, rows, _ = layer(ops.SparseConvTensor(features, sites, shape, 1)).indice_dict[""].pairs
    is_pair = table >= 0
    sources, targets, counts = table[is_pair], rows.expand_as(table)[is_pair].long(), is_pair.sum(1).tolist()

    def ours(features: Tensor, weight: Tensor) -> Tensor:
        cloud = ops.SparseConvTensor(features, sites, shape, 1)
        return torch.func.functional_call(layer, {"weight": weight}, cloud).features

    def plain(features: Tensor, weight: Tensor) -> Tensor:
        parts = map(torch.mm, features.index_select(0, sources).split(counts), weight.flatten(0, 2))
        return features.new_zeros(len(rows), outputs).index_add(0, targets, torch.cat([*parts]))

    traffic, flops = size_in_bytes(features) + 4 * len(rows) * outputs, 2 * len(sources) * 32 * outputs
    return race(ours, plain, features, layer.weight.detach(), train=train, traffic=traffic, flops=flops)


WORKLOADS: dict[str, Maker] = {
    "subm-conv": partial(_convolution, 32, 1, False),
    "subm-conv-train": partial(_convolution, 32, 1, True),
    "sparse-conv": partial(_convolution, 64, 2, False),
    "sparse-conv-train": partial(_convolution, 64, 2, True),
}
