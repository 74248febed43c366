"""Join the processes that torchrun, Slurm or MPI started into one group."""

import atexit
import multiprocessing
import os
import re
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from mmfoundation.runner._restarts import fresh_meeting

__all__ = ["init_dist"]

_DEFAULT_PORT = 29500
_WAYS_TO_MEET = {"store", "init_method", "rank", "world_size"}
_DEFAULT_TIMEOUT = timedelta(hours=2)  # The other ranks wait this long for an evaluation on rank 0.


def init_dist(launcher: str, backend: str = "nccl", **kwargs: Any) -> None:
    """Start torch's default process group, and make this rank's GPU the current one.

    Args:
        launcher: "pytorch" (torchrun), "slurm" or "mpi" (Open MPI): whose variables describe the job.
        backend: Without a GPU, "nccl" means gloo.
        **kwargs: `port`, on which the processes meet, and the arguments of `init_process_group`. Its
            `timeout` may be in seconds, and is two hours by default.
    """
    if launcher not in _LAUNCHERS:
        raise ValueError(f"launcher must be one of {', '.join(_LAUNCHERS)}, got {launcher!r}")
    os.environ.update(_LAUNCHERS[launcher]())
    if (port := kwargs.pop("port", None)) is not None and launcher != "pytorch":  # torchrun listens already
        os.environ["MASTER_PORT"] = str(port)
    if multiprocessing.get_start_method(allow_none=True) is None:
        multiprocessing.set_start_method("spawn")  # NCCL's threads do not survive a fork

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    elif backend == "nccl":
        backend = "gloo"
    timeout = kwargs.pop("timeout", None) or _DEFAULT_TIMEOUT
    timeout = timeout if isinstance(timeout, timedelta) else timedelta(seconds=timeout)
    if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and not kwargs.keys() & _WAYS_TO_MEET:
        kwargs |= fresh_meeting(timeout)
    dist.init_process_group(backend, timeout=timeout, **kwargs)
    atexit.register(_let_gloo_finish)


def _let_gloo_finish() -> None:
    """A gloo thread frees a collective's tensors after it has woken the caller, and takes the GIL to do so.

    If Python is shutting down by then, the process aborts. The threads cannot be joined while a wrapped model
    holds the group, so they are given a moment with the GIL free.
    """
    time.sleep(0.1)


def _from_torchrun() -> dict[str, str]:
    return {"LOCAL_RANK": os.environ.get("LOCAL_RANK", _require("RANK", "torchrun"))}


def _from_slurm() -> dict[str, str]:
    rank = _require("SLURM_PROCID", "srun")
    job = os.environ.get("SLURM_JOB_ID", "")
    # Every rank must come to the same port unaided, and two jobs on one node to different ones.
    port = 20000 + int(job) % 10000 if job.isdigit() else _DEFAULT_PORT
    local_rank = int(os.environ.get("SLURM_LOCALID", rank))
    if torch.cuda.is_available():  # Toolboxes take it for a GPU's index, and a task may see only its own GPU.
        local_rank %= torch.cuda.device_count()
    return {
        "RANK": rank,
        "WORLD_SIZE": _require("SLURM_NTASKS", "srun"),
        "LOCAL_RANK": str(local_rank),
        "MASTER_ADDR": os.environ.get("MASTER_ADDR")
        or _first_host(os.environ.get("SLURM_STEP_NODELIST") or _require("SLURM_NODELIST", "srun")),
        "MASTER_PORT": os.environ.get("MASTER_PORT", str(port)),
    }


def _from_mpi() -> dict[str, str]:
    names = {"RANK": "RANK", "WORLD_SIZE": "SIZE", "LOCAL_RANK": "LOCAL_RANK"}
    return {ours: _require(f"OMPI_COMM_WORLD_{theirs}", "mpirun") for ours, theirs in names.items()} | {
        "MASTER_ADDR": _require("MASTER_ADDR", "mpirun -x MASTER_ADDR=<the host of rank 0>"),
        "MASTER_PORT": os.environ.get("MASTER_PORT", str(_DEFAULT_PORT)),
    }


_LAUNCHERS: dict[str, Callable[[], dict[str, str]]] = {
    "pytorch": _from_torchrun,
    "slurm": _from_slurm,
    "mpi": _from_mpi,
}


def _require(variable: str, command: str) -> str:
    if variable not in os.environ:
        raise KeyError(f"the variable {variable} is not set; start the processes with {command}")
    return os.environ[variable]


def _first_host(node_list: str) -> str:
    """The first host of a Slurm list: "gpu[07-09,12],big1" gives "gpu07"."""
    return re.sub(r"\[(\d+)[^]]*]", r"\1", node_list).partition(",")[0]
