"""One of the two processes of test_sync_bn.py: `python sync_bn_ranks.py RANK FOLDER DEVICE`."""

import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from mmfoundation.ops import SyncBatchNorm

# The stats mode, and each rank's batch size.
CASES = [
    ("default", (3, 3)),
    ("default", (0, 3)),
    ("default", (1, 2)),
    ("N", (1, 4)),
    ("N", (3, 0)),
    ("N", (0, 0)),
]


def batch(size):
    """Inputs far from zero, and the gradient of their outputs."""
    x, grad = torch.randn(2, size, 3, 4, 5, generator=torch.Generator().manual_seed(size))
    return 2 * x + 30, grad


def observe(layer, x, grad):
    x = x.clone().requires_grad_()
    output = layer(x)
    grads = torch.autograd.grad(output, [x, *layer.parameters()], grad)
    return [each.detach().cpu() for each in (output, *grads, *layer.buffers())]


def fresh_layer(**options):
    torch.manual_seed(0)
    return SyncBatchNorm(3, **options)


def observe_share(rank, device, mode, sizes, wrap=lambda layer: layer):
    share = (each.split(sizes)[rank].to(device) for each in batch(sum(sizes)))
    return observe(wrap(fresh_layer(stats_mode=mode).to(device)), *share)


if __name__ == "__main__":
    rank, folder, device = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=120))
    seen = {case: observe_share(rank, device, *case) for case in CASES}
    seen["compiled"] = observe_share(
        rank, device, "N", (1, 4), torch.compile(fullgraph=True, backend="aot_eager")
    )
    alone = [dist.new_group([each]) for each in range(2)][rank]
    seen["alone"] = observe(fresh_layer(group=alone), *batch(2 + rank))
    torch.save(seen, folder / f"{rank}.pth")
    dist.barrier()
    dist.destroy_process_group()
