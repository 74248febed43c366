"""Real child processes are killed, and real writes fail."""

import errno
import os
import random
import resource
import signal
import time

import children
import pytest
import torch
from toy_job import Signal, assert_same_bits, make_loader, train

from mmfoundation.runner import ClosureHook, EvalHook

KILLS = 25


def train_on(folder, length, **options):
    latest = folder / "latest.pth"
    train(folder, length, latest if latest.exists() else None, **options)


def without_symlinks(function, *args, **kwargs):
    def refuse(*_):
        raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))

    os.symlink = refuse
    function(*args, **kwargs)


def finished_iters(folder):
    """Every visible checkpoint must load, and there must be a latest one."""
    for checkpoint in folder.glob("iter_*.pth"):
        torch.load(checkpoint)
    return torch.load(folder / "latest.pth")["meta"]["iter"]


@pytest.mark.parametrize("prefix", [(), (without_symlinks,)], ids=["symlinks", "no symlinks"])
def test_kill_9_at_any_moment(tmp_path, prefix):
    # With this ballast, most of the time goes into writing.
    options = dict(ballast=200_000, interval=1, max_keep_ckpts=1)
    endless, moments, finished = dict(max_iters=10**6), random.Random(0), 0
    for _ in range(KILLS):
        child = children.start(*prefix, train_on, tmp_path, endless, **options)
        # By the second new file, latest.pth has moved on at least once.
        while not any(int(path.stem[5:]) > finished + 1 for path in tmp_path.glob("iter_*.pth")):
            assert child.is_alive()
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.02))
        child.kill()
        assert children.exit_codes(child) == [-signal.SIGKILL]
        finished, before = finished_iters(tmp_path), finished
        assert finished > before

    assert (tmp_path / "latest.pth").is_symlink() == (not prefix)
    with pytest.raises(SystemExit):
        train(tmp_path / "unbroken", endless, ballast=200_000, hooks=[Signal(finished - 1)])
    weights = [
        torch.load(folder / "latest.pth")["state_dict"] for folder in (tmp_path, tmp_path / "unbroken")
    ]
    assert_same_bits(*weights)


def fill_the_disk(runner):
    if runner.epoch == 1:
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))


def test_a_write_that_fails_leaves_the_last_checkpoint(tmp_path):
    hooks = [ClosureHook("before_train_epoch", fill_the_disk)]
    child = children.start(train, tmp_path, dict(max_epochs=3), hooks=hooks, interval=1, max_keep_ckpts=1)
    assert children.exit_codes(child) == [1]
    assert sorted(os.listdir(tmp_path)) == ["epoch_1.pth", "latest.pth"]
    assert finished_iters(tmp_path) == 4


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*multi-threaded")
@pytest.mark.parametrize("iteration", [1, 3, 5])
def test_sigterm_to_the_whole_group_kills_the_workers_but_saves(tmp_path, iteration):
    length, loader = dict(max_epochs=2), dict(num_workers=2, persistent_workers=True)
    child = children.start(train, tmp_path, length, loader=loader, hooks=[Signal(iteration, group=True)])
    assert children.exit_codes(child) == [128 + signal.SIGTERM]
    assert finished_iters(tmp_path) == iteration + 1
    resumed = train(tmp_path, length, tmp_path / "latest.pth", loader)
    assert_same_bits(resumed, train(tmp_path / "unbroken", length, loader=loader))


def terminate_a_fork(model, loader):
    if (fork := os.fork()) == 0:
        signal.raise_signal(signal.SIGTERM)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]) == -signal.SIGTERM
    return [(0, 0.0)]


def test_a_forked_helper_still_dies_of_sigterm(tmp_path):
    """Pools end their processes this way, and toolboxes score in pools."""
    hooks = [EvalHook(make_loader(), test_fn=terminate_a_fork)]
    assert children.exit_codes(children.start(train, tmp_path, dict(max_epochs=1), hooks=hooks)) == [0]
