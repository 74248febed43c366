import subprocess
import sys

import pytest
import torch

from mmfoundation.bench import _timing
from mmfoundation.cli import bench, doctor, main
from mmfoundation.ops import _native
from mmfoundation.ops._op import OPS
from mmfoundation.ops._workload import Workload
from mmfoundation.profiling.meters import peak_bytes


def test_config_prints_what_is_inherited_and_overridden(tmp_path):
    (tmp_path / "base.yaml").write_text("model: {depth: 50, width: 1}")
    (tmp_path / "run.py").write_text("_base_ = 'base.yaml'\nmodel = dict(depth=101)")
    command = [sys.executable, "-m", "mmfoundation", "config", "run.py", "--cfg-options", "model.width=2"]
    printed = {}
    exec(subprocess.check_output(command, cwd=tmp_path), {}, printed)
    assert printed == {"model": {"depth": 101, "width": 2}}


@pytest.mark.parametrize(("text", "cause"), [(None, "a.py"), ("a = 1\nb = nope", "a.py, line 2: NameError")])
def test_a_bad_config_gives_one_line(tmp_path, capsys, text, cause):
    if text:
        (tmp_path / "a.py").write_text(text)
    assert main(["config", str(tmp_path / "a.py")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_doctor_runs_every_op(capsys):
    assert main(["doctor"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert {line.split()[0] for line in lines if "agrees with" in line} == set(OPS)


def test_doctor_notices_a_wrong_kernel_and_a_hidden_mmcv(capsys, monkeypatch):
    right = OPS["roi_align"].forward
    monkeypatch.setattr(OPS["roi_align"], "forward", lambda *args: 1.1 * right(*args))
    monkeypatch.setattr(doctor, "locate_mmcv", lambda: ("site/mmcv", False))
    assert main(["doctor"]) == 1
    problems = capsys.readouterr().out.split("Problems")[1]
    assert "roi_align failed on cpu" in problems
    assert "site/mmcv hides ours" in problems


def test_doctor_says_how_to_mend_missing_kernels(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(_native.OWN, "folder", tmp_path)
    monkeypatch.setattr(_native.OWN, "chosen", {})
    assert main(["doctor"]) == 1
    assert "mmfoundation build cpu" in capsys.readouterr().out.split("Problems")[1]


def test_bench_prints_a_row_and_draws_a_chart(capsys, tmp_path):
    assert main(["bench", "nms-1k", "--repeats", "1", "--chart", str(tmp_path / "chart.SVG")]) == 0
    row = capsys.readouterr().out.splitlines()[-1].replace("|", " ").split()
    assert (row[0], row[-1]) == ("nms-1k", "torchvision")
    assert "<svg" in (tmp_path / "chart.SVG").read_text()


def test_bench_fails_when_a_peer_disagrees(capsys, monkeypatch):
    workload = Workload(lambda: torch.ones(3), {"other": lambda: torch.zeros(3)}, traffic=12)
    monkeypatch.setattr(bench, "all_workloads", lambda: {"toy": lambda: workload})
    assert main(["bench", "--repeats", "1"]) == 1
    assert "other DISAGREES" in capsys.readouterr().out


@pytest.mark.parametrize(
    "args", [["nope"], ["--device", "cuda:99"], ["--repeats", "0"], ["--chart", "a.txt"]]
)
def test_bench_refuses_bad_options_before_it_starts(capsys, args):
    assert main(["bench", *args]) == 1
    output = capsys.readouterr()
    assert output.out == ""
    assert args[-1] in output.err


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_sees_a_temporary():
    assert peak_bytes(lambda: torch.ones(25_000_000).sum(), torch.device("cpu")) > 90e6


def test_agreement_rejects_nan_and_other_shapes():
    values = torch.arange(5.0)
    assert _timing.agree([values], [values * (1 + 1e-5)])
    assert not _timing.agree(values, values.where(values > 0, torch.nan))
    assert not _timing.agree(values[:1], values[:1].expand(2))
    assert not _timing.agree(torch.tensor([1, 2]), torch.tensor([1, 3]))
