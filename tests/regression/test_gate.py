import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from mmfoundation.cli import main
from mmfoundation.regression import compare_runs, reading, record_baseline

SAMPLES = Path(__file__).parent / "samples"
LOGS = ["format_1.log", "format_1.log.json", "mmcv_1.7.2.log", "mmcv_1.7.2.log.json", "megatron.log"]
ONES = [1.0] * 8


def memory(allocated, peak):
    return [
        {"allocated memory": 1, "max allocated memory": 1},
        {"allocated memory": allocated, "max allocated memory": peak},
    ]


def failures(run, baseline):
    comparison = compare_runs(run, baseline)
    found = {name: check.step for name, check in comparison.checks.items() if check.status == "FAIL"}
    assert comparison.passed == bool(comparison) == (not found)
    return found


def values(path):
    return {name: list(check.run) for name, check in compare_runs(path, path).checks.items() if check.run}


@pytest.mark.parametrize(("key", "margin"), [("lm loss", 0.02), ("grad norm", 0.1)])
@pytest.mark.parametrize("change", [1, -1])
@pytest.mark.parametrize("sign", [1, -1])
def test_each_step_may_differ_by_the_margin_either_way(key, margin, change, sign):
    near, far = sign + change * margin, sign + change * margin * 1.01
    assert failures({key: [near] * 3}, {key: [sign] * 3}) == {}
    assert failures({key: [near, far, far]}, {key: [sign] * 3}) == {key: 2}


@pytest.mark.parametrize(("key", "worse"), [("throughput", -1), ("time info", 1)])
def test_speed_is_a_mean_after_the_warm_up_and_may_improve(key, worse):
    def run(*changes):
        return {key: [1 + worse * change for change in (0.9, 0.9, 0.9, 0.9, 0.9, *changes)]}

    assert failures(run(0.15, 0, 0), {key: ONES}) == failures(run(-0.9, -0.9, -0.9), {key: ONES}) == {}
    assert failures(run(0.151, 0, 0), {key: ONES}) == {key: None}


def test_only_a_rise_in_memory_fails():
    baseline = {"memo info": memory(100, 200)}
    assert failures({"memo info": memory(110, 1)}, baseline) == {}
    assert failures({"memo info": memory(111, 220)}, baseline) == {"allocated memory": 2}
    assert failures({"memo info": memory(1, 221)}, baseline) == {"max allocated memory": 2}
    assert failures({"memo info": memory(150, 300)}, {**baseline, "memo info margin": 0.5}) == {}


@pytest.mark.parametrize("key", ["loss margin", "lm loss margin", "LM_Loss  Margin"])
def test_a_margin_counts_for_its_baseline_and_its_key_alone(key):
    run, baseline = {"lm loss": [1.3], "grad norm": [1.3]}, {"loss": [1], "grad norm": [1]}
    assert failures(run, {**baseline, key: 0.3}) == {"grad norm": 1}
    assert failures({**run, key: 0.3}, baseline) == {"lm loss": 1, "grad norm": 1}


@pytest.mark.parametrize(
    ("key", "run", "baseline", "step", "cause"),
    [
        ("lm loss", [1, math.nan], [1, 1], 2, "the run has NaN"),
        ("throughput", [None, *ONES[1:]], ONES, 1, "the run has NaN"),
        ("throughput", [*ONES[1:], math.inf], ONES, 8, "the run has an infinite value"),
        ("grad norm", [1], [math.nan], 1, "the baseline has NaN"),
        ("lm loss", [], [1], None, "the run's series is empty"),
        ("lm loss", [], [], None, "the baseline's series is empty"),
        ("memo info", [], [], None, "the baseline's series is empty"),
        ("lm loss", None, [1], None, "missing from the run"),
        ("time info", ONES[1:], ONES, 8, "the run has 7 steps, the baseline 8"),
        ("lm loss", [2, 1, 1], [1, 1], 1, "unequal lengths"),
        ("throughput", ONES[:5], ONES[:5], None, "too few steps: 5, and the warm-up takes 5"),
        ("lm loss", [0, 1e-9], [0, 0], 2, "1e-09 against 0"),
    ],
)
def test_a_failure_names_its_cause(key, run, baseline, step, cause, tmp_path):
    comparison = compare_runs({} if run is None else {key: run}, {key: baseline})
    check = next(check for check in comparison.checks.values() if check.status != "skip")
    assert (check.status, check.step) == ("FAIL", step)
    assert cause in str(comparison)


def test_what_the_baseline_lacks_or_misspells_is_noticed():
    table = str(compare_runs({"loss": [1], "grad norm": [1]}, {"loss": [1], "grad nrom": [5]}))
    assert table.count("the baseline lacks it") == 5
    assert table.endswith("The baseline's key 'grad nrom' is unknown, and was ignored.\nPASSED")
    with pytest.raises(ValueError, match="nothing to compare"):
        compare_runs({"loss": [1]}, {"los": [1]})


def test_a_megatron_log_gives_every_figure_with_its_ranks_in_order():
    assert values(SAMPLES / "megatron.log") == {
        "lm loss": [10.89142, 10.61],
        "grad norm": [12.503, 11.02],
        "throughput": [20.1, 140.9],
        "time info": [9120.4, 1301.0],
        "allocated memory": [19200.0, 18400.5],
        "max allocated memory": [25100.75, 21000.25],
    }


@pytest.mark.parametrize("name", ["mmcv_1.7.2.log", "mmcv_1.7.2.log.json"])
def test_a_log_of_mmcv_gives_its_training_steps_only(name):
    found = values(SAMPLES / name)
    assert found.keys() == {"lm loss", "grad norm", "time info"}
    assert found["lm loss"] == pytest.approx([6.1061, 5.1682, 4.3743, 3.7024, 3.1337, 2.6524], abs=1e-4)


@pytest.mark.parametrize("name", ["format_1.log", "format_1.log.json"])
def test_stored_logs_pass_their_stored_baseline(name):
    checks = compare_runs(SAMPLES / name, SAMPLES / "format_1.baseline.json").checks
    assert [(check.status, len(check.run)) for check in checks.values()] == [("pass", 6)] * 6


@pytest.mark.parametrize("name", [*LOGS, "format_1.baseline.json"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_reads_the_same(name, encoding, tmp_path):
    text = (SAMPLES / name).read_text()
    (tmp_path / "RUN.TXT").write_text(f"\n{text}\n\n", encoding=encoding, newline="\r\n")
    assert values(tmp_path / "RUN.TXT") == values(SAMPLES / name)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "it is empty"),
        ("hello", "logs no training step"),
        ('{"log_version": 1}', "logs no training step"),
        ('{"log_version": 2}', "reads logs up to version 1, not 2"),
        ("INFO - Log version: 2", "reads logs up to version 1, not 2"),
        ('{"baseline version": 2}', "reads baselines up to version 1, not 2"),
        ('{"seed": 0}\n{"mode": "train", "lo', "line 2 is cut short"),
        ('{"seed": 0}\n{"loss": 1}', "line 2 has a loss, so its mode"),
        ("Iter [1/2]\tloss: 0,5", "line 1: lm loss must be a number such as 1.5, got '0,5'"),
        ('{"loss": [1, 2', "line 1 column 15"),
        ('{"loss": 1}', "lm loss must be a list"),
        ('{"loss": [1, true]}', "step 2: lm loss must be a number"),
        ('{"loss": [1], "loss": [2]}', "'loss' is given twice"),
        ('{"loss": [1], "lm loss": [2]}', "'lm loss' is given twice"),
        ('{"loss margin": "5%"}', "a fraction such as 0.05"),
        ('{"loss margin": NaN}', "a fraction such as 0.05"),
        ('{"memo info": [3]}', "entry 1 of memo info must hold"),
        pytest.param('{"loss": ' + "[" * 10**5, "nested deeper", id="deep"),
        pytest.param("x" * 200_001, "larger than", id="large"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(text, message, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_BYTES", 200_000)
    (tmp_path / "bad").write_text(text)
    with pytest.raises(ValueError, match=f"bad: .*{message}"):
        compare_runs(tmp_path / "bad", {"loss": [1]})


@pytest.mark.parametrize("name", LOGS)
def test_a_run_passes_the_baseline_recorded_from_it_which_keeps_its_margins(name, tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text('{"loss": [5], "loss margin": 0.5}')
    assert record_baseline(SAMPLES / name, baseline) == json.loads(baseline.read_text())
    comparison = compare_runs(SAMPLES / name, baseline)
    assert comparison.passed
    assert comparison.checks["lm loss"].margin == 0.5
    skipped = {"throughput", "time info"} if name == "megatron.log" else set()  # It ends in the warm-up.
    assert values(baseline) == {k: v for k, v in values(SAMPLES / name).items() if k not in skipped}


@pytest.mark.parametrize(
    ("run", "held", "message"),
    [
        ({"loss": [1, math.nan]}, '{"loss": [1]}', "NaN at step 2"),
        ({"throughput": [1]}, '{"loss": [1]}', "no figures"),
        ({"loss": [1]}, "Iter [1/2]\tloss: 0.5", "not a baseline"),
        ({"loss": [1]}, '{"seed": 0}\n{"mode": "train"}', "not a baseline"),
        ({"loss": [1]}, '{"name": "settings"}', "not a baseline"),
    ],
)
def test_recording_overwrites_nothing_by_mistake(run, held, message, tmp_path):
    (tmp_path / "file").write_text(held)
    with pytest.raises(ValueError, match=message):
        record_baseline(run, tmp_path / "file")
    assert (tmp_path / "file").read_text() == held


def test_the_command_records_and_passes_without_torch(tmp_path):
    script = "import sys; from mmfoundation.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "compare", SAMPLES / LOGS[0], tmp_path / "new.json", "--record"]
    assert subprocess.check_output(command, text=True).endswith("PASSED\n")


def test_the_command_fails_with_the_first_bad_step_and_a_picture(tmp_path, capsys):
    baseline = json.loads((SAMPLES / "format_1.baseline.json").read_text())
    baseline["lm loss"][4] *= 2
    baseline["throughput"], baseline["grad norm"][0] = [], None
    (tmp_path / "baseline.json").write_text(json.dumps(baseline))
    arguments = [SAMPLES / LOGS[0], tmp_path / "baseline.json", "--plot", tmp_path / "plot.PNG"]
    assert main(["compare", *map(str, arguments)]) == 1
    row = capsys.readouterr().out.splitlines()[1]
    assert " ".join(row.split()).startswith("lm loss FAIL 2% 5 (epoch 2, iteration 2)")
    assert row.endswith("-50.00%")
    colours = {colour for _, colour in Image.open(tmp_path / "plot.PNG").convert("RGB").getcolors(1 << 20)}
    assert {(105, 105, 105), (31, 119, 180), (214, 39, 40)} <= colours  # baseline, run, failure
