import pickle
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest import mock
from urllib.error import HTTPError

import pytest

from mmfoundation.fileio import BaseStorageBackend, FileClient, dump, load


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/absent.json" else 200)
        self.send_header("Content-Length", "99" if self.path == "/cut.json" else "6")
        self.end_headers()
        self.wfile.write(b"[1, 2]")

    def log_message(self, *args):
        pass


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_http_reads(site):
    assert load(f"{site}/猫 a.json?version=1.2") == [1, 2]
    with FileClient("http").get_local_path(f"{site}/a.json?x") as path:
        assert load(path) == [1, 2]
    assert not Path(path).exists()


def test_http_failures_name_the_cause(site, tmp_path):
    with pytest.raises(HTTPError, match=r"absent\.json"):
        load(f"{site}/absent.json")
    with pytest.raises(ConnectionError, match="6 of 99 bytes"):
        load(f"{site}/cut.json")
    with pytest.raises(NotImplementedError, match="HTTPBackend does not support put"):
        dump(1, f"{site}/a.json")
    with pytest.raises(ValueError, match="expected an http"):
        FileClient("http").get(tmp_path.as_uri())


def test_disk(tmp_path):
    client = FileClient()
    for name in ("a.txt", "b.jpg", ".hidden", "sub/c.txt"):
        client.put(b"x", client.join_path(tmp_path, name))
    (tmp_path / "sub" / "up").symlink_to(tmp_path)
    assert list(client.list_dir_or_file(tmp_path)) == ["a.txt", "b.jpg", "sub"]
    texts = client.list_dir_or_file(tmp_path, list_dir=False, suffix=".txt", recursive=True)
    assert list(texts) == ["a.txt", "sub/c.txt"]
    client.remove(tmp_path / "a.txt")
    assert not client.exists(tmp_path / "a.txt")
    assert (client.isdir(tmp_path / "sub"), client.isfile(tmp_path / "sub")) == (True, False)


@pytest.mark.parametrize(
    ("uri", "prefix"), [("a/b", None), ("s3://a", "s3"), ("c:s3://a", "s3"), ("x://a?to=y://b", "x")]
)
def test_uri_prefix(uri, prefix):
    assert FileClient.parse_uri_prefix(uri) == prefix


def test_unpickling_a_client_leaves_the_others_alone():
    assert pickle.loads(pickle.dumps(FileClient("http", timeout=5))).client.timeout == 5
    assert FileClient().name == "HardDiskBackend"


@mock.patch.dict(FileClient._backends)
@mock.patch.dict(FileClient._prefix_to_backends)
def test_a_registered_backend_serves_its_prefix():
    with pytest.raises(ValueError, match=r"'vault'.*register_backend"):
        load("vault://a.json")

    @FileClient.register_backend("vault", prefixes="vault")
    class Vault(BaseStorageBackend):
        def get(self, filepath):
            return b"[3]"

    assert load("vault://a.json") == load("a.json", file_client_args=dict(backend="vault")) == [3]
    assert FileClient("vault").client is FileClient(prefix="vault").client
    with pytest.raises(KeyError, match="HTTPBackend"):
        FileClient.register_backend("other", Vault, prefixes=["http"])
    assert "other" not in FileClient._backends
    FileClient.register_backend("disk", Vault, force=True)
    assert FileClient().name == "Vault"
