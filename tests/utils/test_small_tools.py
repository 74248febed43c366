import errno
import os
import random
import subprocess
from itertools import pairwise
from unittest import mock

import cv2
import numpy as np
import pytest
import torch

import mmfoundation
from mmfoundation import utils


@pytest.fixture
def clock(monkeypatch):
    clock = mock.Mock(return_value=100)
    monkeypatch.setattr("mmfoundation.utils.timer.perf_counter", clock)
    return clock


def test_timer(clock):
    timer = utils.Timer(start=False)
    with pytest.raises(utils.TimerError, match="not running"):
        timer.since_start()
    clock.side_effect = [100, 101, 103, 107, 115, 131]
    timer.start()
    assert [timer.since_last_check(), timer.since_start(), timer.since_last_check()] == [1, 3, 4]
    timer.start()
    assert timer.since_start() == 31


def test_a_timed_block_prints_its_whole_time(clock, capsys):
    with utils.Timer(print_tmpl="took {:.1f}") as timer:
        clock.return_value = 102
        timer.since_last_check()
        clock.return_value = 103
    assert (capsys.readouterr().out, timer.is_running) == ("took 3.0\n", False)


def test_check_time(clock):
    clock.side_effect = [100, 101, 105, 107]
    first, second = object(), object()
    assert [utils.check_time(each) for each in (first, second, first, first)] == [0, 0, 5, 2]


def test_slice_and_concat():
    assert utils.slice_list([1, 2, 3, 4], 2) == [[1, 2], [3, 4]]
    assert utils.slice_list([1, 2, 3], [1, 0, 2]) == [[1], [], [2, 3]]
    assert utils.concat_list([[1], (), [[2], 3]]) == [1, [2], 3]
    for lens in (0, 2, [1, 1], [4, -1]):
        with pytest.raises(ValueError, match="3 items"):
            utils.slice_list([1, 2, 3], lens)


def test_is_method_overridden():
    class Base:
        def kept(self): ...
        def changed(self): ...
        @classmethod
        def make(cls): ...

    class Child(Base):
        def changed(self): ...

    for child in (Child, Child()):
        found = [utils.is_method_overridden(name, Base, child) for name in ("kept", "changed", "make")]
        assert found == [False, True, False]
    with pytest.raises(TypeError, match="instance of Base"):
        utils.is_method_overridden("kept", Base(), Child)


def test_scandir(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.JPG", "a.jpg", ".hidden.jpg", "sub/c.jpg", "z.txt"):
        (tmp_path / name).touch()
    (tmp_path / "sub" / "up").symlink_to(tmp_path)
    (tmp_path / "broken.jpg").symlink_to("nowhere")
    assert list(utils.scandir(tmp_path)) == ["a.jpg", "b.JPG", "z.txt"]
    assert list(utils.scandir(tmp_path, ".jpg", recursive=True)) == ["a.jpg", "sub/c.jpg"]
    assert list(utils.scandir(tmp_path, (".Jpg", ".png"), case_sensitive=False)) == ["a.jpg", "b.JPG"]
    with pytest.raises(TypeError, match="suffix"):
        utils.scandir(tmp_path, [".jpg"])
    with pytest.raises(FileNotFoundError, match="absent"):
        list(utils.scandir(tmp_path / "absent"))


def test_symlink_replaces_or_leaves_the_old_link(tmp_path):
    link = tmp_path / "latest"
    utils.symlink("1", link)
    utils.symlink("2", link)
    with pytest.raises(FileExistsError):
        utils.symlink("3", link, overwrite=False)
    for step in ("os.symlink", "os.replace"):
        with mock.patch(step, side_effect=OSError(errno.EIO, "no")), pytest.raises(OSError, match="no"):
            utils.symlink("3", link)
    assert (os.readlink(link), os.listdir(tmp_path)) == ("2", ["latest"])


def test_digit_version():
    ascending = ["1.9", "1.10.dev1", "1.10a2", "1.10b1", "1.10rc1", "1.10rc2", "1.10", "1.10.post1", "1.10.1"]
    assert all(left < right for left, right in pairwise(map(utils.digit_version, ascending)))
    assert utils.digit_version("2.1rc3+cpu") == (2, 1, 0, 0, -1, 3)
    assert utils.digit_version("2.1.5", length=2) == (2, 1, 0, 0)
    with pytest.raises(ValueError, match="parrots"):
        utils.digit_version("parrots")


def test_git_hash(tmp_path, monkeypatch):
    with mock.patch("subprocess.check_output", return_value="0123abcd\n"):
        assert (utils.get_git_hash(), utils.get_git_hash(digits=3)) == ("0123abcd", "012")
    with mock.patch("subprocess.check_output", side_effect=subprocess.CalledProcessError(128, "git")):
        assert utils.get_git_hash(digits=3) == "unknown"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert utils.get_git_hash("no git") == "no git"


def test_worker_init_fn():
    utils.worker_init_fn(worker_id=1, num_workers=4, rank=2, seed=2**32)
    assert random.random() == random.Random(2**32 + 9).random()
    assert np.random.rand() == np.random.RandomState(9).rand()
    assert torch.initial_seed() == 2**32 + 9


def test_collect_env_without_compilers(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    env = utils.collect_env()
    assert (env["PyTorch"], env["OpenCV"]) == (torch.__version__, cv2.__version__)
    assert (env["mmfoundation"], env["GCC"]) == (mmfoundation.__version__, "n/a")


def test_collect_env_groups_gpus(tmp_path, monkeypatch):
    nvcc = tmp_path / "bin" / "nvcc"
    nvcc.parent.mkdir()
    nvcc.write_text("#!/bin/sh\necho 'Copyright 2005-2025'; echo 'Cuda compilation tools, release 13.0'")
    nvcc.chmod(0o755)
    monkeypatch.setattr("torch.utils.cpp_extension.CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(
        "mmfoundation.utils.env._library_version", str
    )  # Nothing may import beside fake GPUs.
    gpus = dict(is_available=lambda: True, device_count=lambda: 3, get_device_name="ABA".__getitem__)
    with mock.patch.multiple(torch.cuda, **gpus):
        env = utils.collect_env()
    assert (env["GPU 0,2"], env["GPU 1"], env["NVCC"]) == ("A", "B", "Cuda compilation tools, release 13.0")
