"""Find the workloads, and measure one."""

import pkgutil
from dataclasses import dataclass
from importlib import import_module

import torch

from mmfoundation import ops
from mmfoundation.bench._timing import agree, best_seconds
from mmfoundation.ops._workload import Maker, Workload
from mmfoundation.profiling.meters import peak_bytes

__all__ = ["Result", "all_workloads", "machine_rates", "measure"]


@dataclass(frozen=True)
class Result:
    seconds: float
    floor: float
    memory: int | None
    peer: str = ""
    peer_seconds: float | None = None
    peer_memory: int | None = None
    agrees: bool = True


def all_workloads() -> dict[str, Maker]:
    names = [each.name for each in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}.")]
    modules = [import_module(name) for name in names if "._bench." in name]
    return {name: maker for module in modules for name, maker in module.WORKLOADS.items()}


def machine_rates(device: torch.device) -> tuple[float, float]:
    """Bytes a second of a large copy, read and written; and FLOPs a second of a matrix product."""
    side = 1024 if device.type == "cpu" else 4096
    source, target = torch.rand(2, 32 << 20, device=device)
    left, right, product = torch.rand(3, side, side, device=device)
    calls = [lambda: target.copy_(source), lambda: torch.mm(left, right, out=product)]
    copy, multiply = best_seconds(calls, device, rounds=3)
    return 2 * source.nbytes / copy, 2 * side**3 / multiply


def measure(workload: Workload, device: torch.device, repeats: int, rates: tuple[float, float]) -> Result:
    floor = max(workload.traffic / rates[0], workload.flops / rates[1])
    output = workload.ours()
    agrees = all(agree(output, peer()) for peer in workload.peers.values())
    ours, *theirs = best_seconds([workload.ours, *workload.peers.values()], device, repeats)
    memory = peak_bytes(workload.ours, device)
    if not theirs:
        return Result(ours, floor, memory)
    seconds, peer = min(zip(theirs, workload.peers, strict=True))
    return Result(ours, floor, memory, peer, seconds, peak_bytes(workload.peers[peer], device), agrees)
