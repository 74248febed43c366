import os
import signal
import stat
import subprocess
import sys

import pytest

from mmfoundation.utils import atomic_path, atomic_write


def test_the_file_appears_only_when_complete(tmp_path):
    path = tmp_path / "new" / ("x" * 250 + ".txt")
    with atomic_write(path, "w") as file:
        file.write("猫")
        file.flush()
        assert not path.exists()
    assert path.read_bytes() == "猫".encode()
    assert list(path.parent.iterdir()) == [path]


def test_a_failure_keeps_the_old_file_and_leaves_nothing_behind(tmp_path):
    path = tmp_path / "a.bin"
    path.write_bytes(b"old")
    with pytest.raises(TypeError), atomic_write(path) as file:
        file.writelines([b"new", None])
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_killed_writer_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.bin"
    path.write_bytes(b"old")
    script = """
import os, signal, sys
from mmfoundation.utils import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == b"old"


def test_permissions_are_those_of_a_plain_write(tmp_path):
    plain, path = tmp_path / "plain", tmp_path / "a.png"
    plain.touch()
    with atomic_path(path) as temporary:
        assert temporary.suffix == ".png"
        temporary.chmod(0o600)  # As a writer that uses mkstemp would leave it.
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    with atomic_write(path):
        pass
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_symlink_is_written_through(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("real")
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


def test_a_pipe_is_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with atomic_path(pipe) as path:
        assert path == pipe
    assert pipe.is_fifo()


def test_bad_targets_are_refused_before_writing(tmp_path):
    with pytest.raises(IsADirectoryError, match=tmp_path.name), atomic_write(tmp_path):
        pass
    with pytest.raises(ValueError, match="'a'"), atomic_write(tmp_path / "a", "a"):
        pass
