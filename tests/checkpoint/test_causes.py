"""A failure names its true cause, damage is noticed, and torch's oldest files load."""

import errno
import io
import os
import pickle
import resource
import struct
import tarfile
from collections import OrderedDict

import children
import pytest
import torch
from torch import nn
from torch.utils.serialization import config

from mmfoundation.checkpoint import load_checkpoint, read_checkpoint, save_checkpoint


@pytest.mark.parametrize(
    "text", ["checkpoint_config = dict(interval=1)\n", "model:\n  depth: 50\n", "{}", "c\n"]
)
def test_text_is_not_a_checkpoint(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(RuntimeError, match="not a checkpoint"):
        read_checkpoint(tmp_path / "config")


@pytest.mark.parametrize("side", [64, 3000], ids=["read", "mapped"])
def test_a_changed_byte_is_refused_unless_the_check_is_off(tmp_path, monkeypatch, side):
    path, layer = tmp_path / "a.pth", nn.Linear(side, side)
    save_checkpoint(layer, path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(RuntimeError, match=r"corrupt.*CRC"):
        load_checkpoint(layer, path)
    monkeypatch.setenv("MMFOUNDATION_CHECKSUMS", "0")
    assert (read_checkpoint(path)["state_dict"]["weight"] != layer.weight).sum() == 1


def test_a_file_saved_without_checksums_loads(tmp_path):
    with config.patch("save.compute_crc32", False):
        torch.save(dict(x=torch.ones(3)), tmp_path / "a.pth")
    assert read_checkpoint(tmp_path / "a.pth")["x"].tolist() == [1, 1, 1]


def save_without_room(path):
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    with pytest.raises(OSError, match=path.name) as caught:
        save_checkpoint(nn.Linear(400, 400), path)
    assert caught.value.errno == errno.EFBIG


def read_without_memory(path):
    torch.save(torch.zeros(2**24), path)
    with open("/proc/self/statm") as status:
        limit = int(status.read().split()[0]) * resource.getpagesize() + 2**25
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    with pytest.raises(MemoryError, match=path.name):
        read_checkpoint(path)


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux's limits")
@pytest.mark.parametrize("attempt", [save_without_room, read_without_memory])
def test_a_lack_of_room_is_called_that(tmp_path, attempt):
    assert children.exit_codes(children.start(attempt, tmp_path / "a.pth")) == [0]


class Key:
    def __init__(self, number):
        self.number = number


class OldParameter:
    def __reduce__(self):
        return nn.Parameter, (), (Key(20), None, OrderedDict(), True, False)


class Hostile:
    def __reduce__(self):
        return os.getcwd, ()


def write_tar(path, content, rows=2):
    """One storage of six floats, a view of its last four, and a transposed matrix in that view."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return str(value.number) if isinstance(value, Key) else None

    def pickled(*values):
        for value in values:
            Pickler(buffer, 2).dump(value)

    parts = {name: io.BytesIO() for name in ("storages", "tensors", "pickle")}
    buffer = parts["storages"]
    pickled(1, (10, "cpu", torch.FloatStorage))
    buffer.write(struct.pack("<q6f", 6, *range(6)))
    pickled([(11, 10, 2, 4)])
    buffer = parts["tensors"]
    pickled(1, (20, 11, torch.FloatTensor))
    buffer.write(struct.pack("<6q", 2, rows, 2, 1, 2, 0))
    buffer = parts["pickle"]
    pickled(content)
    with tarfile.open(path, "w") as archive:
        for name, part in parts.items():
            entry = tarfile.TarInfo(name)
            entry.size = part.tell()
            archive.addfile(entry, io.BytesIO(part.getvalue()))


@pytest.mark.filterwarnings("ignore")
def test_a_tar_file_gives_what_torchs_unsafe_reader_gives(tmp_path):
    write_tar(tmp_path / "a.pth", OrderedDict(weight=OldParameter(), mean=Key(20)))
    ours, theirs = read_checkpoint(tmp_path / "a.pth"), torch.load(tmp_path / "a.pth", weights_only=False)
    torch.testing.assert_close(ours, theirs)
    assert (ours["mean"].tolist(), type(ours["weight"])) == ([[2, 4], [3, 5]], nn.Parameter)


def test_a_tar_file_runs_no_code_and_reads_nothing_beyond_its_data(tmp_path):
    write_tar(tmp_path / "a.pth", Hostile())
    with pytest.raises(pickle.UnpicklingError, match="getcwd"):
        read_checkpoint(tmp_path / "a.pth")
    write_tar(tmp_path / "a.pth", Key(20), rows=99)
    with pytest.raises(RuntimeError, match=r"corrupt.*out of bounds"):
        read_checkpoint(tmp_path / "a.pth")
