"""What needs no compiler. tools/check_plugin.sh and tools/install_routes.sh do the rest."""

import importlib.metadata
import os
import subprocess
import sys

import pytest

from mmfoundation.cli import _op_checks, build, main
from mmfoundation.extension import compiling, cuda
from mmfoundation.ops import _native


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_new_plugin_has_its_name_throughout_and_is_lint_clean(tmp_path):
    assert main(["new", "zoo_2"]) == 0
    assert os.listdir() == ["zoo_2"]
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert {tmp_path / "zoo_2/.gitignore", tmp_path / "zoo_2/src/zoo_2/ops/gate.py"} < {*files}
    assert not [file for file in files if "NAME" in f"{file.relative_to(tmp_path)}{file.read_text()}"]
    for check in (["check", "--select=E,F,I,B,UP"], ["format", "--diff"]):
        subprocess.run([sys.executable, "-m", "ruff", *check], cwd="zoo_2", check=True)


@pytest.mark.parametrize(
    "name",
    ["", "my-zoo", "../zoo", "2zoo", "zoo_", "zoö", "zoo\n", "z" * 65, "class", "json", "torch", "aten"],
)
def test_a_bad_name_writes_nothing(capsys, name):
    assert main(["new", name]) == 1
    assert repr(name) in capsys.readouterr().err
    assert not os.listdir()


def test_new_never_overwrites(tmp_path, capsys):
    (tmp_path / "zoo").write_text("mine")
    assert main(["new", "zoo"]) == 1
    assert "exists" in capsys.readouterr().err
    assert (tmp_path / "zoo").read_text() == "mine"


def test_added_kernels_are_recorded_so_that_pip_removes_them(tmp_path, monkeypatch):
    def pretend(libraries, folder):
        folder.mkdir()
        (folder / "libcpu.so").touch()
        return [folder / "libcpu.so"] * len(libraries)

    info = tmp_path / "mmfoundation-1.dist-info"
    info.mkdir()
    (info / "RECORD").write_text(f"{info.name}/RECORD,,\r\n")
    (tmp_path / "mmfoundation/ops").mkdir(parents=True)
    monkeypatch.setattr(build, "_DESTINATION", tmp_path / "mmfoundation/ops/lib")
    monkeypatch.setattr(compiling, "build", pretend)
    assert main(["build", "cpu"]) == main(["build", "cpu"]) == 0
    recorded = importlib.metadata.Distribution.at(info).files
    assert [str(file) for file in recorded] == [f"{info.name}/RECORD", "mmfoundation/ops/lib/libcpu.so"]


@pytest.mark.skipif(sys.platform != "linux", reason="CUDA builds on Linux only")
def test_nvcc_is_not_fetched_for_a_driver_that_could_not_use_it(monkeypatch, capsys):
    monkeypatch.setattr(cuda, "_installed_nvccs", list)
    monkeypatch.setattr(cuda, "_ask_gpus", lambda field: {"550.54.15"})
    assert main(["build", "cuda"]) == 1
    assert "driver is too old" in capsys.readouterr().err


def test_doctor_says_what_the_references_cost_and_names_the_commands(tmp_path, monkeypatch, capsys):
    (tmp_path / "references-only").touch()
    monkeypatch.setattr(_native.OWN, "folder", tmp_path)
    monkeypatch.setattr(_native.OWN, "chosen", {})
    assert not list(_op_checks.check_kernels(print))
    shown = capsys.readouterr().out
    assert all(part in shown for part in ["slower", "mmfoundation build cpu", "mmfoundation build cuda"])


def test_doctor_reports_a_plugin_that_does_not_import(tmp_path, monkeypatch):
    info = tmp_path / "zoo-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: zoo\nVersion: 1")
    (info / "entry_points.txt").write_text("[mmfoundation.plugins]\nzoo = no_such_module")
    monkeypatch.syspath_prepend(tmp_path)
    assert "plugin zoo does not import" in next(_op_checks.check_kernels(print))
