import io
import json
import pickle
from collections import OrderedDict
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import yaml

from mmfoundation import fileio
from mmfoundation.fileio import dict_from_file, dump, list_from_file, load

DATA = {"name": "猫", "lr": 1e-4, "id": "1e-4", "layers": [1, None, {"on": True}]}


@pytest.mark.parametrize(
    ("suffix", "oracle"), [("JSON", json.loads), ("Yml", yaml.safe_load), ("pkl", pickle.loads)]
)
def test_round_trip(tmp_path, suffix, oracle):
    path = tmp_path / "new" / f"a.v1.{suffix}"
    dump(DATA, path)
    assert load(path) == oracle(path.read_bytes()) == oracle(dump(DATA, file_format=suffix)) == DATA
    with open(path, "rb") as file:
        assert load(file) == DATA
    handler = fileio.io.file_handlers[suffix.lower()]
    handler.dump_to_path([1], path)
    assert handler.load_from_path(path) == [1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_files_saved_on_windows(tmp_path, encoding, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes('{\r\n"a": "猫"\r\n}\r\n'.encode(encoding))
    assert load(path) == {"a": "猫"}


@pytest.mark.parametrize("file_format", ["json", "yaml"])
def test_arrays_and_paths_become_plain_data(file_format):
    data = OrderedDict(a=np.eye(2, dtype=int), b=np.float64(0.5), c=Path("x"), d=range(2))
    text = dump(data, file_format=file_format)
    assert yaml.safe_load(text) == {"a": [[1, 0], [0, 1]], "b": 0.5, "c": "x", "d": [0, 1]}


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_a_failed_dump_keeps_the_old_file(tmp_path, name):
    dump([1], tmp_path / name)
    with pytest.raises(TypeError, match="got object"):
        dump([2, object()], tmp_path / name)
    assert load(tmp_path / name) == [1]


def test_yaml_reads_tuples_and_exponents():
    text = "[1e-4, 1.5E3, '1e-4', 1e, !!python/tuple [1, [2]]]"
    assert load(io.StringIO(text), "yaml") == [1e-4, 1500.0, "1e-4", "1e", (1, [2])]


@pytest.mark.parametrize("text", ["!!python/object/apply:builtins.len [[]]", "!!python/name:builtins.len"])
def test_yaml_builds_no_objects(text):
    with pytest.raises(yaml.YAMLError, match="python/"):
        load(io.StringIO(text), "yaml")


@pytest.mark.parametrize(("file_format", "depth"), [("json", 200_000), ("yaml", 201)])
def test_deep_nesting_is_refused(file_format, depth):
    with pytest.raises(ValueError, match="nested"):
        load(io.StringIO("[" * depth + "]" * depth), file_format)


def test_errors_name_the_file(tmp_path):
    path = tmp_path / "a.json"
    path.write_text("{")
    with pytest.raises(json.JSONDecodeError, match=r"a\.json"):
        load(path)
    path.write_bytes('"café"'.encode("cp1252"))
    with pytest.raises(UnicodeDecodeError, match=r"a\.json; save it as UTF-8"):
        load(path)
    with pytest.raises(TypeError, match=r"a\.txt.*json, pickle"):
        load("a.txt")
    with pytest.raises(ValueError, match="file_format"):
        dump(1)


@mock.patch.dict(fileio.io.file_handlers)
def test_a_registered_handler_is_used(tmp_path):
    @fileio.register_handler(["words", ".W"])
    class Words(fileio.BaseFileHandler):
        def load_from_fileobj(self, file):
            return file.read().split()

        def dump_to_fileobj(self, obj, file):
            file.write(self.dump_to_str(obj))

        def dump_to_str(self, obj):
            return " ".join(obj)

    dump(["a", "b"], tmp_path / "a.w")
    assert (tmp_path / "a.w").read_text() == "a b"
    assert load(tmp_path / "a.w", "words") == ["a", "b"]


def test_records_by_line(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("1 cat\r\n\r\n2\tdog cow\r\n".encode("utf-8-sig"))
    assert list_from_file(path) == ["1 cat", "", "2\tdog cow"]
    assert list_from_file(path, "x/", offset=1, max_num=1) == ["x/"]
    assert dict_from_file(path, int) == {1: "cat", 2: ["dog", "cow"]}
    path.write_text("1 cat\n2\n")
    with pytest.raises(ValueError, match=r"a\.txt, line 2"):
        dict_from_file(path)


@pytest.mark.parametrize("file_format", ["json", "yaml"])
def test_numpy_scalars_and_paths_are_keys(file_format):
    scores = [{np.int64(3): {np.float32(0.5): 1, Path("a"): 2}}]
    plain = [{3: {0.5: 1, "a": 2}}]
    assert dump(scores, file_format=file_format) == dump(plain, file_format=file_format)


def test_merge_keys_work_within_a_limit():
    assert load(io.StringIO("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}"), "yaml")["b"] == dict(x=1, y=2)
    wide = ", ".join(f"k{i}: 0" for i in range(1000))
    with pytest.raises(ValueError, match="merge keys"):
        load(io.StringIO(f"a: &a {{{wide}}}\nb: {{<<: [{'*a, ' * 1001}]}}"), "yaml")
