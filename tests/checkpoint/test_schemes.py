import io
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from torch import nn

from mmfoundation.checkpoint import CheckpointLoader, load_checkpoint, read_checkpoint, save_checkpoint
from mmfoundation.fileio import BaseStorageBackend, FileClient


def serialized(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: self.server.cut_at])

    def log_message(self, *args):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    return tmp_path / "hub" / "checkpoints"


@pytest.fixture
def server(cache, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut_at = {}, [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def cached(cache):
    return [path.name for path in cache.iterdir() if path.suffix != ".lock"]


def test_file_is_fetched_once_however_many_ask(server, cache):
    server.files["/net-0123abcd.pth"] = serialized({"w": 1})
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(read_checkpoint, [f"{server.url}/net-0123abcd.pth"] * 6))
    assert results == [{"w": 1}] * 6
    assert len(server.requests) == 1
    assert cached(cache) == ["net-0123abcd.pth"]


def test_urls_with_the_same_file_name_stay_apart(server):
    server.files = {f"/{i}/latest.pth": serialized(i) for i in range(2)}
    assert [read_checkpoint(f"{server.url}/{i}/latest.pth") for i in (0, 1, 0)] == [0, 1, 0]
    assert len(server.requests) == 2


def test_file_put_in_the_cache_by_hand_is_used(server, cache):
    cache.mkdir(parents=True)
    torch.save("by hand", cache / "net.pth")
    assert read_checkpoint(f"{server.url}/net.pth?download=1") == "by hand"


def test_failed_downloads_leave_nothing_behind(server, cache):
    url = f"{server.url}/net.pth"
    with pytest.raises(OSError, match=f"{re.escape(url)}.*404"):
        read_checkpoint(url)
    server.files["/net.pth"] = b"<html>Please log in</html>"
    with pytest.raises(RuntimeError, match=f"{re.escape(url)} did not give a checkpoint"):
        read_checkpoint(url)
    server.files["/net.pth"], server.cut_at = serialized(7), 100
    with pytest.raises(OSError, match="closed after 100 of"):
        read_checkpoint(url)
    assert cached(cache) == []
    server.cut_at = None
    assert read_checkpoint(url) == 7


def test_registering_schemes(monkeypatch):
    monkeypatch.setattr(CheckpointLoader, "_schemes", dict(CheckpointLoader._schemes))

    @CheckpointLoader.register_scheme(["zoo://", r"(\S+:)?bucket://"])
    def from_zoo(filename, map_location):
        return filename, map_location

    CheckpointLoader.register_scheme("zoo://special/", lambda *_: "special")
    assert CheckpointLoader.load_checkpoint("zoo://a", "cpu") == ("zoo://a", "cpu")
    assert read_checkpoint("site:bucket://a") == ("site:bucket://a", None)
    assert read_checkpoint("zoo://special/a") == "special"

    with pytest.raises(KeyError, match="force=True"):
        CheckpointLoader.register_scheme(["fresh://", "zoo://"], from_zoo)
    with pytest.raises(ValueError, match="fresh"):
        read_checkpoint("fresh://a")
    CheckpointLoader.register_scheme("zoo://", lambda *_: "replaced", force=True)
    assert read_checkpoint("zoo://a") == "replaced"


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
def test_storage_backends_save_and_load(monkeypatch, suffix):
    stored = {}

    class Memory(BaseStorageBackend):
        def get(self, filepath):
            return stored[filepath]

        def get_text(self, filepath, encoding="utf-8"):
            return stored[filepath].decode(encoding)

        def put(self, obj, filepath):
            stored[filepath] = obj

    monkeypatch.setitem(FileClient._prefix_to_backends, "memory", Memory)
    source, target = nn.Linear(2, 2), nn.Linear(2, 2)
    save_checkpoint(source, f"memory://runs/a{suffix}")
    load_checkpoint(target, f"memory://runs/a{suffix}", strict=True)
    assert torch.equal(target.weight, source.weight)
