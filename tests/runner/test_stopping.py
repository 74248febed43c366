"""SIGTERM ends a run even when that is stuck, and the checkpoint that it leaves is a full one."""

import collections
import contextlib
import os
import signal
import time
from unittest.mock import patch

import children
import fsspec
import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader
from toy_job import Noisy, Signal, assert_same_bits, make_loader, make_runner, train

from mmfoundation.checkpoint import _random_state
from mmfoundation.runner import ClosureHook, Hook, init_dist

STOPPED = 128 + signal.SIGTERM


def get_stuck(folder, grace, requests):
    def stall(runner):
        for pause in requests:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(pause)

    runner = make_runner(folder, dict(max_epochs=1), hooks=[ClosureHook("after_train_iter", stall)])
    runner.grace_seconds = grace
    runner.run([make_loader()], [("train", 1)])


@pytest.mark.parametrize(
    ("grace", "requests", "is_saved"),
    [(0.1, [1000], False), (1000, [1.1, 1000], False), (1000, [0, 0], True)],
    ids=["grace", "second request", "echo"],
)
def test_a_stuck_run_ends(tmp_path, grace, requests, is_saved):
    assert children.exit_codes(children.start(get_stuck, tmp_path, grace, requests)) == [STOPPED]
    assert (tmp_path / "latest.pth").exists() == is_saved


def validate_unevenly(folder):
    rank = int(os.environ["SLURM_PROCID"])
    dist.init_process_group(
        init_method=f"file://{folder}/meeting", rank=rank, world_size=2
    )  # with no backend
    runner = make_runner(folder, dict(max_epochs=2))
    runner.run([make_loader(), DataLoader(Noisy(6 - 2 * rank), 2)], [("train", 1), ("val", 1)])
    dist.destroy_process_group()


def test_ranks_may_have_unequal_numbers_of_validation_batches(tmp_path):
    assert children.exit_codes(*children.start_slurm_job(validate_unevenly, tmp_path)) == [0, 0]


def accumulate(folder, resume=None):
    init_dist("slurm", timeout=200)
    accumulation = dict(type="GradientCumulativeOptimizerHook", cumulative_iters=3)
    weights = train(folder, dict(max_iters=6), resume, optimizer_config=accumulation, interval=2)
    torch.save(weights, folder / f"{dist.get_rank()}{bool(resume)}.pt")
    dist.destroy_process_group()


def test_accumulated_gradients_are_stored_once(tmp_path):
    for resume in None, tmp_path / "iter_2.pth":
        assert children.exit_codes(*children.start_slurm_job(accumulate, tmp_path, resume)) == [0, 0]
    ranks = torch.load(tmp_path / "iter_2.pth")["training_state"]["ranks"]
    assert [type(rank["hooks"]["GradientCumulativeOptimizerHook.0"]["grads"]) for rank in ranks] == [
        dict,
        str,
    ]
    unbroken, resumed = (torch.load(tmp_path / f"1{each}.pt") for each in (False, True))
    assert_same_bits(resumed["module.layers.0.weight"], unbroken["module.layers.0.weight"])


def stop_at(iteration, folder, length, **options):
    latest = folder / "latest.pth"
    with pytest.raises(SystemExit):
        train(folder, length, latest if latest.exists() else None, hooks=[Signal(iteration)], **options)


def test_the_checkpoint_has_the_hooks_meta_and_always_the_optimizer(tmp_path):
    stop_at(1, tmp_path, dict(max_epochs=1), meta=dict(PALETTE=[[9, 8, 7]]), save_optimizer=False)
    saved = torch.load(tmp_path / "iter_2.pth")
    assert (saved["meta"]["PALETTE"], "optimizer" in saved) == ([[9, 8, 7]], True)


@pytest.mark.parametrize(
    ("length", "interval", "kept"),
    [(dict(max_epochs=9), 1, {"epoch_3", "iter_14"}), (dict(max_iters=99), 4, {"iter_12", "iter_14"})],
)
def test_it_counts_among_those_that_are_kept(tmp_path, length, interval, kept):
    (tmp_path / "iter_77.pth").touch()  # another run's
    for iteration in 0, 1, 6, 13:
        stop_at(iteration, tmp_path, length, interval=interval, max_keep_ckpts=2)
    assert {file.stem for file in tmp_path.glob("*_*.pth")} == {*kept, "iter_77"}


def test_every_checkpoint_goes_through_the_hooks_storage(tmp_path):
    bucket = f"/{tmp_path.name}"
    storage = dict(backend="fsspec", path_mapping={str(tmp_path): f"memory:/{bucket}"})
    stop_at(5, tmp_path, dict(max_epochs=2), interval=1, file_client_args=storage)
    assert fsspec.filesystem("memory").find(bucket) == [f"{bucket}/epoch_1.pth", f"{bucket}/iter_6.pth"]
    assert not [*tmp_path.glob("*.pth")]


def test_state_that_will_not_load_is_reported_as_it_is_saved(tmp_path):
    class Remembering(Hook):
        def state_dict(self, runner):
            return dict(recent=collections.deque([1.0], 5))

    with pytest.warns(UserWarning, match=r"training_state of .*epoch_1\.pth .*collections\.deque"):
        train(tmp_path, dict(max_epochs=1), hooks=[Remembering()], interval=1)


def count_in_steps(folder):
    init_dist("slurm")
    runner = make_runner(folder, dict(max_iters=4), optimizer_config=dict(grad_clip=dict(max_norm=1)))
    costly = [(torch, "get_rng_state"), (torch.Tensor, "__float__"), (torch.Tensor, "__bool__")]
    costly += [(dist, name) for name in ("all_reduce", "barrier", "broadcast_object_list", "gather_object")]
    with contextlib.ExitStack() as patches:

        def forbid(runner):
            if runner.iter == 1:
                for owner, name in costly:
                    patches.enter_context(patch.object(owner, name, side_effect=AssertionError(name)))
            if runner.iter == 3:
                patches.close()

        runner.register_hook(ClosureHook("after_train_iter", forbid), "HIGHEST")
        runner.run([make_loader()], [("train", 1)])


def test_a_step_has_no_vote_no_snapshot_and_no_wait_for_the_device(tmp_path):
    assert children.exit_codes(*children.start_slurm_job(count_in_steps, tmp_path)) == [0, 0]


class Fatal(Noisy):
    """On rank 1, a scheduler's SIGTERM reaches the rank and its worker while the rank waits for a batch."""

    def __init__(self, marker):
        super().__init__()
        self.marker = marker
        self.rank_pid = os.getpid()  # Never `getppid`: an orphan's parent is init.

    def __getitem__(self, index):
        if self.marker and self.loads == 4 and not self.marker.exists():
            while not self.marker.with_name("waiting").exists():
                time.sleep(0.01)
            time.sleep(0.2)
            self.marker.touch()
            os.kill(self.rank_pid, signal.SIGTERM)
            time.sleep(0.2)
            raise EOFError
        return super().__getitem__(index)


def lose_a_worker(folder, is_fatal):
    init_dist("slurm")
    hook = ClosureHook("after_train_iter", lambda runner: runner.iter == 1 and (folder / "waiting").touch())
    runner = make_runner(folder, dict(max_epochs=1), hooks=[hook], interval=1, by_epoch=False)
    data = Fatal(folder / "sent" if is_fatal and runner.rank == 1 else None)
    runner.run([DataLoader(data, 2, num_workers=1, multiprocessing_context="fork")], [("train", 1)])


def test_a_rank_whose_workers_die_still_joins_the_step_that_the_others_began(tmp_path):
    stopped, unbroken = tmp_path / "stopped", tmp_path / "unbroken"
    assert children.exit_codes(*children.start_slurm_job(lose_a_worker, stopped, True)) == [STOPPED] * 2
    assert children.exit_codes(*children.start_slurm_job(lose_a_worker, unbroken, False)) == [0, 0]
    last = (stopped / "latest.pth").resolve()
    assert_same_bits(torch.load(last)["state_dict"], torch.load(unbroken / last.name)["state_dict"])


def test_the_random_state_is_that_of_the_models_gpu(monkeypatch):
    gpus = {0: torch.tensor([10]), 1: torch.tensor([11])}
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device: gpus[device.index])
    monkeypatch.setattr(torch.cuda, "set_rng_state", lambda state, device: gpus.update({device.index: state}))
    _random_state.set_state(_random_state.get_state(torch.device("cuda", 1)), torch.device("cuda", 0))
    assert gpus == {0: 11, 1: 11}
