import multiprocessing
import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import fsspec
import lmdb
import pytest
import torch

from mmfoundation.checkpoint import read_checkpoint
from mmfoundation.fileio import FileClient, FsspecBackend, LmdbBackend, dump, load


def write_lmdb(path, items):
    with lmdb.open(str(path)) as database, database.begin(write=True) as transaction:
        for key, value in items.items():
            transaction.put(key.encode(), value)


@pytest.fixture
def database(tmp_path):
    write_lmdb(tmp_path, {"猫/a.json": b"[1]", "empty": b""})
    yield tmp_path
    LmdbBackend(tmp_path).close()


def test_lmdb_reads(database):
    client = FileClient("lmdb", db_path=database)
    assert (client.get(Path("猫/a.json")), client.get("empty")) == (b"[1]", b"")
    assert (client.exists("empty"), client.isfile("猫")) == (True, False)
    # Other arguments make a second backend on the same open database.
    assert load("猫/a.json", file_client_args=dict(backend="lmdb", db_path=f"{database}/.")) == [1]
    assert pickle.loads(pickle.dumps(client)).get_text("猫/a.json") == "[1]"


def test_lmdb_failures_name_the_cause(database):
    with pytest.raises(FileNotFoundError, match=f"{database.name}.*absent"):
        LmdbBackend(database).get("absent")
    with pytest.raises(lmdb.Error, match="nowhere"):
        LmdbBackend(database / "nowhere").get("a")
    assert not (database / "nowhere").exists()


def test_lmdb_can_be_written_after_closing(database):
    backend = LmdbBackend(database)
    assert not backend.exists("new")
    backend.close()
    write_lmdb(database, {"new": b"2"})
    assert backend.get("new") == b"2"


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("lock", [False, True])
def test_lmdb_in_a_forked_worker(database, lock):
    backend = LmdbBackend(database, lock=lock)
    assert backend.get("猫/a.json") == b"[1]"
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(backend.get, ["猫/a.json"]).get(60) == b"[1]"
    assert backend.get("猫/a.json") == b"[1]"


@pytest.fixture(params=["memory", "file"])
def root(request, tmp_path):
    return f"{request.param}://{tmp_path}"


def read(uri):
    system, path = fsspec.core.url_to_fs(uri)
    return system.cat_file(path)


def test_fsspec_round_trip(root):
    for value in ("old", "猫"):
        dump(value, f"{root}/new/a.json", ensure_ascii=False)
    assert read(f"{root}/new/a.json") == '"猫"'.encode()
    assert load(root[0].upper() + f"{root[1:]}/new/a.json") == "猫"
    with pytest.raises(FileNotFoundError, match="absent"):
        load(f"{root}/absent.json")


def test_fsspec_lists_as_the_disk_does(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    remote, disk = FileClient.infer_client(uri=root), FileClient()
    for name in ("z.txt", "b.jpg", ".hidden", "sub/c.txt", "sub/deep/d.txt", "sub.txt"):
        remote.put(b"x", remote.join_path(root, name))
        disk.put(b"x", folder / name)
    texts = dict(list_dir=False, suffix=".txt", recursive=True)
    for options in ({}, dict(recursive=True), dict(list_file=False), texts):
        expected = list(disk.list_dir_or_file(folder, **options))
        assert list(remote.list_dir_or_file(f"{root}/", **options)) == expected != []
    assert (remote.isdir(f"{root}/sub"), remote.isfile(f"{root}/sub")) == (True, False)
    with pytest.raises(FileNotFoundError, match="absent"):
        list(remote.list_dir_or_file(f"{root}/absent"))


@pytest.mark.parametrize("name", ["a[1]", "a*", "d[1]/a"])
def test_a_name_is_never_a_pattern(root, name):
    backend = FsspecBackend()
    backend.put(b"plain", f"{root}/a1")
    backend.put(b"odd", f"{root}/{name}")
    assert backend.get(f"{root}/{name}") == b"odd"
    backend.remove(f"{root}/{name}")
    assert not backend.exists(f"{root}/{name}")
    assert backend.get(f"{root}/a1") == b"plain"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    root = f"file://{tmp_path}"
    backend = FsspecBackend()
    backend.put(b"old", f"{root}/a")
    system, folder = fsspec.core.url_to_fs(root)
    write = system.pipe_file

    def write_half(path, content):
        write(path, content[:1])
        raise OSError("full")

    with mock.patch.object(system, "pipe_file", write_half), pytest.raises(OSError, match="full"):
        backend.put(b"new", f"{root}/a")
    with pytest.raises(IsADirectoryError):
        backend.put(b"new", root)
    assert (read(f"{root}/a"), system.ls(folder, detail=False)) == (b"old", [f"{folder}/a"])


def test_an_object_store_gets_one_upload():
    store = mock.Mock(async_impl=True)
    with mock.patch("fsspec.core.url_to_fs", return_value=(store, "bucket/a")) as locate:
        FsspecBackend(anon=True).put(b"x", "memory://bucket/a")
    locate.assert_called_once_with("memory://bucket/a", anon=True)
    assert store.mock_calls == [mock.call.pipe_file("bucket/a", b"x")]


def test_path_mapping_takes_the_longest_start(root):
    backend = FsspecBackend({"data/": f"{root}/all/", "data/coco/": f"{root}/coco/"})
    backend.put(b"1", "data/coco/data/a")
    backend.put(b"2", "data/voc/a")
    assert (read(f"{root}/coco/data/a"), read(f"{root}/all/voc/a")) == (b"1", b"2")


def test_a_remote_checkpoint_is_read_from_a_temporary_copy(root):
    with fsspec.open(f"{root}/a.pth", "wb") as file:
        torch.save({"w": torch.ones(1)}, file)
    assert read_checkpoint(f"{root}/a.pth")["w"].tolist() == [1]
    with FsspecBackend().get_local_path(f"{root}/a.pth") as copy:
        assert (Path(copy).suffix, Path(copy).read_bytes()) == (".pth", read(f"{root}/a.pth"))
    assert not os.path.exists(copy)


@mock.patch.dict(sys.modules, lmdb=None, fsspec=None)
def test_a_missing_library_names_its_extra(tmp_path):
    with pytest.raises(ImportError, match=r"mmfoundation\[lmdb\]"):
        FileClient("lmdb", db_path=tmp_path)
    with pytest.raises(ImportError, match=r"mmfoundation\[remote\]"):
        load("memory://a.json")
