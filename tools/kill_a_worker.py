"""Kill a worker of a two-host torchrun job at a random moment, and check that the job ends as if unbroken.

Usage: python tools/kill_a_worker.py [TRIALS] [--loopback]. The hosts are network namespaces, which takes root
and iproute2; with --loopback they are two agents on this host.
"""

import argparse
import os
import random
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

JOB = Path(__file__).parents[1] / "tests" / "runner" / "restarted_job.py"
STEPS = 6
PATIENCE = 600  # seconds


class Host(NamedTuple):
    launcher: list[str]
    address: str
    interface: str


@contextmanager
def namespaces() -> Iterator[list[Host]]:
    names = [f"mmf{os.getpid()}-{number}" for number in range(2)]
    hosts = [Host(["ip", "netns", "exec", name], f"10.77.0.{n}", "net") for n, name in enumerate(names, 1)]

    def ip(command: str) -> None:
        subprocess.run(["ip", *command.split()], check=True)

    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"link add net netns {names[0]} type veth peer name net netns {names[1]}")
        for name, host in zip(names, hosts, strict=True):
            ip(f"-n {name} address add {host.address}/24 dev net")
            ip(f"-n {name} link set net up")
            ip(f"-n {name} link set lo up")
        yield hosts
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@contextmanager
def loopback() -> Iterator[list[Host]]:
    yield [Host([], "127.0.0.1", "lo")] * 2


def run_job(hosts: list[Host], *death: object) -> Any:
    """The weights that rank 0 ends with."""
    with tempfile.TemporaryDirectory() as folder, socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))  # Bound but not listening: torchrun can take the port, and nobody else.
        command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=3"]
        command += ["--rdzv-backend=c10d", f"--rdzv-endpoint={hosts[0].address}:{holder.getsockname()[1]}"]
        log = Path(folder, "log")
        with log.open("w") as output:
            agents = []
            for number, host in enumerate(hosts):
                own = f"--local-addr={host.address}", f"--rdzv-conf=is_host={int(number == 0)}"
                env = dict(GLOO_SOCKET_IFNAME=host.interface, CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
                words = [*host.launcher, *command, *own, str(JOB), folder, *map(str, death)]
                agents.append(subprocess.Popen(words, env=os.environ | env, stdout=output, stderr=output))
        try:
            if any(agent.wait(PATIENCE) for agent in agents) or Path(folder, "died").exists() != bool(death):
                raise RuntimeError("the job failed, or nobody died")
        except BaseException:
            print(log.read_text(), file=sys.stderr)
            raise
        finally:
            for agent in agents:
                agent.terminate()
        return torch.load(Path(folder, "rank0.pt"))["weights"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=20)
    parser.add_argument("--loopback", action="store_true")
    options, chance = parser.parse_args(), random.Random(0)
    with loopback() if options.loopback else namespaces() as hosts:
        unbroken = run_job(hosts)
        for trial in range(1, options.trials + 1):
            # Step -1 is the ranks' first meeting.
            rank, step, delay = chance.randrange(2), chance.randrange(-1, STEPS), chance.uniform(0, 0.05)
            torch.testing.assert_close(run_job(hosts, rank, step, delay), unbroken, rtol=0, atol=0)
            print(f"{trial}: rank {rank} died {delay:.3f} s into step {step}; the same weights", flush=True)


if __name__ == "__main__":
    main()
