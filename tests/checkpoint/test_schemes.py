import hashlib
import io
import json
import pickle
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mmcv
import pytest
import torch
from torch import nn

from mmfoundation.checkpoint import CheckpointLoader, load_checkpoint, read_checkpoint, save_checkpoint, zoo
from mmfoundation.fileio import BaseStorageBackend, FileClient


def serialized(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def hashed_name(body, ending=".pth"):
    return f"net-{hashlib.sha256(body).hexdigest()[:8]}{ending}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        if isinstance(body, list):  # a new answer each time
            body = body.pop(0)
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
    name = hashed_name(body := serialized({"w": 1}))
    server.files[f"/{name}"] = body
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(read_checkpoint, [f"{server.url}/{name}"] * 6))
    assert results == [{"w": 1}] * 6
    assert len(server.requests) == 1
    assert cached(cache) == [name]


def test_a_url_may_hold_what_needs_quoting(server):
    server.files["/best%20mod%C3%A8le.pth"] = serialized(7)
    assert read_checkpoint(f"{server.url}/best modèle.pth") == 7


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
    with pytest.raises(OSError, match="broke off after 100 of"):
        read_checkpoint(url)
    assert cached(cache) == []
    server.cut_at = None
    assert read_checkpoint(url) == 7


@pytest.fixture
def names(tmp_path, monkeypatch):
    """The user's file of open-mmlab:// names."""
    monkeypatch.setenv("MMCV_HOME", str(tmp_path))
    return tmp_path / "open_mmlab.json"


@pytest.mark.parametrize("ending", [".pth", "_20200709.pth"])
def test_corrupted_download_is_fetched_again(server, cache, ending):
    name = hashed_name(serialized(1), ending)
    server.files[f"/{name}"] = [serialized(2), serialized(3), serialized(2), serialized(1)]
    with pytest.raises(OSError, match=f"its name says {name[4:12]}"):
        read_checkpoint(f"{server.url}/{name}")
    assert cached(cache) == []
    assert read_checkpoint(f"{server.url}/{name}") == 1


def test_wrong_hash_is_refused_only_where_the_name_is_vouched_for(server, cache, names):
    own, listed = "net-0123abcd.pth", "darknet53-a628ea1b.pth"
    server.files = {f"/{name}": serialized(1) for name in (own, listed, "net-20240131.pth")}
    names.write_text(json.dumps({path[1:]: server.url + path for path in server.files}))
    with pytest.raises(OSError, match="its name says 0123abcd"):
        read_checkpoint(f"open-mmlab://{own}")
    assert cached(cache) == []
    assert read_checkpoint("open-mmlab://net-20240131.pth") == 1
    for name in (f"open-mmlab://{listed}", f"{server.url}/{own}"):
        with pytest.warns(UserWarning, match="came the same twice"):
            assert read_checkpoint(name) == 1


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("torchvision://resnet50", "pytorch.org/models/resnet50-0676ba61.pth"),
        ("modelzoo://ResNet50_Weights.IMAGENET1K_V2", "/resnet50-11ad3fa6.pth"),
        ("torchvision://resnet50.default", "/resnet50-11ad3fa6.pth"),
        ("torchvision://shufflenetv2_x0.5", "/shufflenetv2_x0.5-f707e7126e.pth"),
        ("torchvision://efficientnet_b0", "/efficientnet_b0_rwightman-3dd342df.pth"),
        ("open-mmlab://detectron2/resnet50_caffe", ".com/pretrain/third_party/resnet50_msra-5891d200.pth"),
        ("openmmlab://mmedit/vgg16", ".com/mmediting/third_party/vgg_state_dict.pth"),
        ("mmcls://resnest50", ".com/mmclassification/v0/resnest/resnest50_imagenet_converted-1ebf0afe.pth"),
    ],
)
def test_names_lead_to_mmcvs_files(names, name, ending):
    assert zoo.locate(name).endswith(ending)


def test_unknown_and_former_names(names):
    with pytest.raises(KeyError, match="nearest names are darknet53"):
        zoo.locate("open-mmlab://darknet35")
    with pytest.warns(DeprecationWarning, match="detectron/resnet50_caffe"):
        assert zoo.locate("open-mmlab://resnet50_caffe").endswith("/resnet50_caffe-788b5fa3.pth")


def test_override_file_may_name_local_files(names):
    torch.save("mine", names.with_name("mine.pth"))
    names.write_text('{"mine": "mine.pth",\r\n"darknet53": "other.pth"}', encoding="utf-8-sig")
    assert read_checkpoint("open-mmlab://mine") == "mine"
    assert zoo.locate("open-mmlab://darknet53") == str(names.with_name("other.pth"))
    names.write_text('["mine.pth"]')
    with pytest.raises(ValueError, match=r"open_mmlab\.json must hold"):
        zoo.locate("open-mmlab://mine")


def test_mmcls_gives_the_backbone(server, monkeypatch):
    monkeypatch.setattr(zoo, "_table", lambda: {"mmcls": {server.url: {"net": "net"}}})
    server.files["/net.pth"] = serialized({"meta": {}, "state_dict": {"backbone.w": 1, "head.w": 2}})
    assert read_checkpoint("mmcls://net") == {"state_dict": {"w": 1}}


def test_load_url_runs_no_code(server, tmp_path):
    server.files["/net-0123abcd.pth"] = server.files["/net.pth"] = serialized(nn.ReLU())
    with pytest.raises(pickle.UnpicklingError, match="could run code"):
        mmcv.load_url(f"{server.url}/net.pth")
    assert isinstance(
        mmcv.load_url(f"{server.url}/net.pth", tmp_path, file_name="a", weights_only=False), nn.ReLU
    )
    assert (tmp_path / "a").exists()
    with pytest.raises(OSError, match="its name says"):
        mmcv.load_url(f"{server.url}/net-0123abcd.pth", check_hash=True)


def test_forks_find_the_tables_in_mmcvs_folder():
    tables = {file.stem: mmcv.load(file) for file in Path(mmcv.__path__[0], "model_zoo").iterdir()}
    assert {name: len(table) for name, table in tables.items()} == dict(open_mmlab=48, mmcls=57, deprecated=4)
    assert tables["open_mmlab"][tables["deprecated"]["resnet101_caffe"]].endswith("-3ad79236.pth")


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
