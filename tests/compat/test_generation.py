"""The choice between mmcv 1 and mmcv 2. tests/downstream/mmcv2 has the real mmengine."""

import importlib
import importlib.util
import runpy
import sys
from importlib.machinery import SourceFileLoader

import mmcv
import pytest

from mmfoundation import transforms
from mmfoundation.compat import version
from mmfoundation.compat.bridge.waiting import after_import


@pytest.fixture(autouse=True)
def no_repo_yet(monkeypatch):
    monkeypatch.setattr(version, "_in_use", None)


@pytest.mark.parametrize(
    ("limits", "told", "afterwards"),
    [
        (dict(mmcv_minimum_version="2.0.0rc4", mmcv_maximum_version="2.2.0"), "2.1.0", (2, 1, 0)),
        (dict(MMCV_MIN="2.0.0rc4", MMCV_MAX="2.1.0"), "2.0.1", (2, 1, 0)),
        (dict(MMCV_MIN="1.3.13", MMCV_MAX="1.6.0"), "1.6.0", (1, 7, 0)),
        (dict(mmcv_minimum_version="1.3.17"), "1.7.0", (1, 7, 0)),
    ],
)
def test_a_repo_chooses_by_the_range_that_it_asserts(limits, told, afterwards):
    assert mmcv.__version__ == "1.7.0"
    names = dict(limits)
    exec("import mmcv; told = mmcv.__version__", names)
    assert (names["told"], mmcv.version_info) == (told, afterwards)


@pytest.mark.parametrize(
    ("newest", "check", "told"),
    [
        ("1.4.0", "told < digits(MMCV_MAX)", "1.3.99"),
        ("1.4.2", "digits(MMCV_MAX) > told", "1.4.1"),
        ("1.4.0", "told <= digits(MMCV_MAX)", "1.4.0"),
        ("2.0.0", "told < digits(MMCV_MAX)", "1.7.0"),
    ],
)
def test_a_repo_may_stop_short_of_its_maximum(tmp_path, newest, check, told):
    (tmp_path / "fork.py").write_text(f"""
import mmcv
def digits(text):
    return [int(part) for part in text.split(".")]
MMCV_MIN, MMCV_MAX = "1.3.8", "{newest}"
told = digits(version := mmcv.__version__)
assert {check}
""")
    assert runpy.run_path(str(tmp_path / "fork.py"))["version"] == told


def test_until_then_an_installed_mmengine_decides(tmp_path, monkeypatch):
    assert mmcv.TRANSFORMS is transforms.TRANSFORMS
    (tmp_path / "mmengine.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    assert mmcv.__version__ == "2.1.0"


def test_waiting_for_an_import(tmp_path, monkeypatch):
    (tmp_path / "awaited.py").write_text("ready = True")
    monkeypatch.syspath_prepend(tmp_path)
    finders, seen = list(sys.meta_path), []

    def look():
        seen.append(sys.modules["awaited"].ready)

    after_import("awaited", look)
    after_import("awaited", look)
    assert importlib.util.find_spec("awaited")
    assert seen == []
    assert type(importlib.import_module("awaited").__loader__) is SourceFileLoader
    assert (seen, sys.meta_path) == ([True], finders)
    after_import("awaited", look)
    assert seen == [True, True]
    del sys.modules["awaited"]
