"""Real child processes that start quickly, being forked from a server that has imported torch."""

import atexit
import multiprocessing
import os
import socket

import torch

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["mmfoundation.runner", "torch._dynamo", "torch.testing"])
PATIENCE = 300  # seconds; only a hung child takes them


def start(function, *args, env=(), **kwargs):
    child = _CONTEXT.Process(target=_call, args=(function, args, kwargs, dict(env)))
    child.start()
    return child


def exit_codes(*children):
    try:
        for child in children:
            child.join(PATIENCE)
        return [child.exitcode for child in children]
    finally:
        for child in children:
            child.kill()


def free_port():
    """A port that stays reserved. Once closed, it could go to any connection of a test that runs beside."""
    atexit.register((holder := socket.socket()).close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # so that the job can still listen on it
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def start_slurm_job(function, *args, tasks=2, per_rank=(), **kwargs):
    job = dict(SLURM_NTASKS=str(tasks), SLURM_NODELIST="127.0.0.[1-2]", MASTER_PORT=str(free_port()))
    job |= dict(GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="")
    return [
        start(
            function, *args, env=job | dict(SLURM_PROCID=str(rank)), **kwargs, **dict(per_rank).get(rank, {})
        )
        for rank in range(tasks)
    ]


def _call(function, args, kwargs, env):
    os.setsid()  # so that a signal to its group stays away from the tests
    os.environ.update(env)
    torch.set_num_threads(1)
    function(*args, **kwargs)
