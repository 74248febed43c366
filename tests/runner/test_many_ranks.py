import os
import signal
import subprocess
import sys
from pathlib import Path

import children
import pytest
import torch
import torch.distributed as dist
import toy_job
from toy_job import Signal, assert_same_bits, train_as_rank

import mmfoundation.engine.collect
from mmfoundation.engine import collect_results_cpu, collect_results_gpu
from mmfoundation.runner import allreduce_grads, allreduce_params, init_dist, master_only


def outcome(folder, rank=0):
    return torch.load(folder / f"rank{rank}.pt")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    assert children.exit_codes(*children.start_slurm_job(train_as_rank, "slurm", folder)) == [0, 0]
    return folder


def test_ranks_agree_and_evaluate_each_sample_once(unbroken):
    assert_same_bits(outcome(unbroken, 1)["weights"], outcome(unbroken)["weights"])
    assert outcome(unbroken)["seen"] == list(range(7))
    assert len(list(unbroken.glob("best_acc_epoch_*.pth"))) == 1


def test_two_torchrun_nodes_give_what_slurm_gives(tmp_path, unbroken):
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    command.append(f"--master-port={children.free_port()}")
    env = os.environ | dict(GLOO_SOCKET_IFNAME="lo", CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
    nodes = [
        subprocess.Popen([*command, f"--node-rank={n}", toy_job.__file__, tmp_path], env=env) for n in (0, 1)
    ]
    try:
        assert [node.wait(children.PATIENCE) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert_same_bits(outcome(tmp_path), outcome(unbroken))


def test_resume_is_exact_on_every_rank(tmp_path, unbroken):
    job = children.start_slurm_job(train_as_rank, "slurm", tmp_path, unbroken / "epoch_1.pth")
    assert children.exit_codes(*job) == [0, 0]
    assert_same_bits(outcome(tmp_path), outcome(unbroken))


def test_sigterm_to_one_rank_saves_and_stops_all(tmp_path, unbroken):
    job = children.start_slurm_job(train_as_rank, "slurm", tmp_path, per_rank={1: dict(hooks=[Signal(2)])})
    assert children.exit_codes(*job) == [128 + signal.SIGTERM] * 2
    job = children.start_slurm_job(train_as_rank, "slurm", tmp_path, tmp_path / "latest.pth")
    assert children.exit_codes(*job) == [0, 0]
    assert_same_bits(outcome(tmp_path), outcome(unbroken))


@pytest.mark.parametrize("victim", [0, 1])
def test_when_a_rank_dies_the_other_fails(tmp_path, victim):
    dying = {victim: dict(hooks=[Signal(2, signal.SIGKILL)])}
    codes = children.exit_codes(*children.start_slurm_job(train_as_rank, "slurm", tmp_path, per_rank=dying))
    assert (codes[victim], codes[1 - victim]) == (-signal.SIGKILL, 1)


def test_one_process_resumes_what_two_began(tmp_path, unbroken):
    runner = toy_job.make_runner(tmp_path, dict(max_epochs=3))
    runner.resume(unbroken / "epoch_1.pth")
    runner.run([toy_job.make_loader()], [("train", 1)])
    assert runner.iter == runner.max_iters == 12


def check_collectives():
    init_dist("slurm")
    rank = dist.get_rank()
    for options in ({}, dict(coalesce=False), dict(bucket_size_mb=1)):
        tensors = [
            torch.full((2, 3), 3.0 * rank).t(),
            torch.tensor(rank + 4),
            torch.full((300_000,), 3.0 * rank),
        ]
        allreduce_params(iter(tensors), **options)
        assert [tensor.unique().tolist() for tensor in tensors] == [[3.0], [5], [3.0]]
    used, unused = (torch.zeros(1, requires_grad=True) for _ in range(2))
    (used * 3 * rank).backward()
    allreduce_grads([unused, used])
    assert (used.grad.item(), unused.grad) == (3, None)
    assert master_only(lambda: "ran")() == ("ran" if rank == 0 else None)
    mmfoundation.engine.collect._BYTES_AT_ONCE = 20  # so that the parts come in pieces
    for collect in (collect_results_cpu, collect_results_gpu):
        for size in (1, 7):  # The shares are uneven, and some are empty.
            assert collect(list(range(size))[rank::3], size) == (list(range(size)) if rank == 0 else None)
    dist.destroy_process_group()


def test_collectives():
    assert children.exit_codes(*children.start_slurm_job(check_collectives, tasks=3)) == [0, 0, 0]


@pytest.mark.parametrize(
    ("launcher", "given", "expected"),
    [
        (
            "slurm",
            dict(SLURM_PROCID="5", SLURM_LOCALID="1", SLURM_NTASKS="8", SLURM_JOB_ID="1234567")
            | dict(SLURM_NODELIST="rack[2-3]-gpu[07,09-11],big1"),
            dict(RANK="5", LOCAL_RANK="1", WORLD_SIZE="8", MASTER_ADDR="rack2-gpu07", MASTER_PORT="24567"),
        ),
        (
            "mpi",
            dict(OMPI_COMM_WORLD_RANK="3", OMPI_COMM_WORLD_SIZE="4", OMPI_COMM_WORLD_LOCAL_RANK="1")
            | dict(MASTER_ADDR="head"),
            dict(RANK="3", LOCAL_RANK="1", WORLD_SIZE="4", MASTER_ADDR="head", MASTER_PORT="29500"),
        ),
    ],
)
def test_launchers_variables(monkeypatch, launcher, given, expected):
    backends = []
    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(
        dist, "init_process_group", lambda name, timeout: backends.append((name, timeout.seconds))
    )
    monkeypatch.setattr("multiprocessing.set_start_method", lambda method: None)
    init_dist(launcher)
    init_dist(launcher, timeout=90)
    assert (os.environ, backends) == (given | expected, [("gloo", 7200), ("gloo", 90)])


def test_a_missing_launcher_is_named(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    with pytest.raises(KeyError, match="RANK is not set; start the processes with torchrun"):
        init_dist("pytorch")
    with pytest.raises(ValueError, match="pytorch, slurm, mpi, got 'pbs'"):
        init_dist("pbs")


def test_a_killed_worker_comes_back_under_torchrun_with_the_same_weights():
    tool = Path(__file__).parents[2] / "tools" / "kill_a_worker.py"
    done = subprocess.run([sys.executable, tool, "1", "--loopback"], capture_output=True, text=True)
    assert "the same weights" in done.stdout, done.stderr
