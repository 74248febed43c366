import json
import logging
import re
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mmfoundation.regression import compare_runs
from mmfoundation.runner import HOOKS, EpochBasedRunner, Hook, IterBasedRunner
from mmfoundation.runner.hooks import iter_timer


class Model(torch.nn.Linear):
    def train_step(self, batch, optimizer):
        return dict(loss=self.weight.sum() * 3, log_vars=dict(loss=batch / 7e4), num_samples=4)

    def val_step(self, batch, optimizer=None):
        return dict(log_vars=dict(loss=batch), num_samples=4)


class Evaluate(Hook):
    """Leaves scores for the loggers as an evaluation does, on the step of a training record."""

    def after_train_iter(self, runner):
        if runner.iter == 3:
            runner.log_buffer.output.update({"AR@100": np.float32(0.5), "note": "good", "eval_iter_num": 9})
            for hook in runner.hooks:
                if hasattr(hook, "log"):
                    hook.log(runner)
            runner.log_buffer.clear_output()


def train(work_dir, *hooks, workflow=(("train", 1),), meta=None, by_iteration=False):
    model = Model(1, 1)
    arguments = (
        model,
        None,
        torch.optim.SGD(model.parameters(), 2e-7, 0.9),
        work_dir,
        logging.getLogger("logs"),
        meta,
    )
    runner = (
        IterBasedRunner(*arguments, max_iters=5)
        if by_iteration
        else EpochBasedRunner(*arguments, max_epochs=1)
    )
    for hook in (dict(type="OptimizerHook"), dict(type="IterTimerHook"), *hooks):
        runner.register_hook(hook if isinstance(hook, Hook) else HOOKS.build(hook))
    runner.run([range(1, 6)] * len(workflow), list(workflow))
    return runner


def records(folder):
    (file,) = folder.glob("*.log.json")
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO, "logs")
    return lambda: [line for line in caplog.messages if line.startswith(("Epoch", "Iter", "Exp"))]


def test_text_and_json_hold_the_same_figures_in_the_layout_of_mmcv(tmp_path, lines, monkeypatch):
    monkeypatch.setattr(iter_timer, "time", SimpleNamespace(perf_counter=count().__next__))
    hook = dict(type="TextLoggerHook", interval=3, ignore_last=False)
    meta = dict(exp_name="a.py", epoch=3, device=torch.device("cpu"))
    train(tmp_path, hook, workflow=[("train", 1), ("val", 1)], meta=meta)

    costs = "time: 2.0000, data_time: 1.0000, throughput: 2.0000"
    assert [re.sub(r"memory\w*: \d+, ", "", line) for line in lines() if line != "Exp name: a.py"] == [
        f"Epoch [1][3/5]\tlr: 2.000e-07, eta: 0:00:04, {costs}, loss: 0.00002857, grad_norm: 3.0000",
        f"Epoch [1][5/5]\tlr: 2.000e-07, eta: 0:00:00, {costs}, loss: 0.00006429, grad_norm: 3.0000",
        "Epoch(val) [1][5]\tloss: 3.0000",
    ]
    assert "Exp name: a.py" in lines()
    head, first, _, last = records(tmp_path)
    assert head == dict(exp_name="a.py", device="cpu", log_version=1)
    if sys.platform == "linux":
        assert first.pop("memory") >= first.pop("memory_allocated") > 50
    position = dict(mode="train", epoch=1, iter=3, lr=2e-7)
    assert first == dict(**position, data_time=1, time=2, throughput=2, loss=2.8571e-5, grad_norm=3)
    assert (last["mode"], last["epoch"], last["loss"]) == ("val", 1, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_both_logs_give_the_regression_gate_all_its_figures(tmp_path, lines):
    train(tmp_path, dict(type="TextLoggerHook", interval=1))
    (tmp_path / "run.log").write_text("\n".join(lines()))
    for check in compare_runs(tmp_path / "run.log", next(tmp_path.glob("*.log.json"))).checks.values():
        assert len(check.run) == 5
        assert check.run == pytest.approx(check.baseline, rel=1e-3)


def test_throughput_is_all_samples_over_all_seconds(tmp_path, monkeypatch):
    clock = iter([0, 0, 1, 1, 8, *range(9, 20)])
    monkeypatch.setattr(iter_timer, "time", SimpleNamespace(perf_counter=clock.__next__))
    train(tmp_path, dict(type="TextLoggerHook", interval=2))
    assert records(tmp_path)[1]["throughput"] == (4 + 4) / (1 + 7)


def test_iterations_and_scores_without_a_work_directory(lines):
    train(None, dict(type="TextLoggerHook", interval=4, by_epoch=False), Evaluate(), by_iteration=True)
    assert lines()[0].startswith("Iter [4/5]\tlr: ")
    assert lines()[1:] == ["Iter(val) [9]\tAR@100: 0.5000, note: good"]


@pytest.mark.parametrize("out_dir", ["store", "."])
def test_logs_are_moved_at_the_end_and_never_lost(out_dir, tmp_path):
    train(tmp_path / "run", dict(type="TextLoggerHook", out_dir=str(tmp_path / out_dir), keep_local=False))
    assert [file.parent for file in tmp_path.rglob("*.log.json")] == [tmp_path / out_dir / "run"]


def test_tensorboard_reads_the_events(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train(tmp_path, dict(type="TensorboardLoggerHook", interval=2), Evaluate())
    events = EventAccumulator(str(tmp_path / "tf_logs")).Reload()
    assert {e.step: e.value for e in events.Scalars("train/loss")} == pytest.approx(
        {2: 1.5 / 7e4, 4: 3.5 / 7e4}
    )
    assert events.Scalars("momentum")[0].value == pytest.approx(0.9)
    assert events.Scalars("val/AR@100")[0].value == 0.5
    assert events.Tensors("val/note/text_summary")[0].tensor_proto.string_val == [b"good"]


def test_mlflow_reads_the_run_and_the_model(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    monkeypatch.chdir(tmp_path)
    import mlflow

    hook = dict(
        type="MlflowLoggerHook", exp_name="trial", tags=dict(who="me"), params=dict(depth=1), interval=2
    )
    runner = train(tmp_path, hook, Evaluate())
    (run,) = mlflow.search_runs(experiment_names=["trial"], output_format="list")
    history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "train/loss")
    assert {m.step: m.value for m in history} == pytest.approx({2: 1.5 / 7e4, 4: 3.5 / 7e4})
    assert (run.info.status, run.data.tags["who"], run.data.params) == ("FINISHED", "me", dict(depth="1"))
    assert run.data.metrics["val/AR_100"] == 0.5
    assert torch.equal(
        mlflow.pytorch.load_model(f"runs:/{run.info.run_id}/models").weight, runner.model.weight
    )


def test_wandb_keeps_every_row_and_the_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("", "CACHE_", "CONFIG_", "DATA_"):
        monkeypatch.setenv(f"WANDB_{kind}DIR", str(tmp_path))
    import wandb

    hook = dict(type="WandbLoggerHook", interval=2, define_metric_cfg={"val/AR@100": "max"})
    try:
        train(tmp_path, dict(type="TextLoggerHook", interval=2), hook, Evaluate())
    finally:
        wandb.teardown()
    stored = list(wandb_records(next(tmp_path.glob("wandb/offline-*/*.wandb"))))
    rows = [
        {"".join([item.key, *item.nested_key]): json.loads(item.value_json) for item in record.history.item}
        for record in stored
        if record.HasField("history")
    ]
    assert {row["_step"]: row["train/loss"] for row in rows} == pytest.approx({2: 1.5 / 7e4, 4: 3.5 / 7e4})
    assert rows[1]["val/AR@100"] == 0.5
    assert [record.metric.name for record in stored if record.metric.summary.max] == ["val/AR@100"]
    uploaded = [entry.path for record in stored for entry in record.artifact.manifest.contents]
    assert uploaded == [file.name for file in tmp_path.glob("*.log.json")]


def wandb_records(path):
    """The records of an offline run that fills less than one block of its LevelDB log."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, start = path.read_bytes(), 7
    assert len(content) < 32768
    while start < len(content):
        end = start + 7 + int.from_bytes(content[start + 4 : start + 6], "little")
        yield Record.FromString(content[start + 7 : end])
        start = end


@pytest.mark.parametrize("name", ["Tensorboard", "Mlflow", "Wandb"])
def test_a_missing_library_names_its_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name.lower(), None)
    with pytest.raises(ImportError, match=rf"mmfoundation\[{name.lower()}\]"):
        HOOKS.build(dict(type=f"{name}LoggerHook"))


@pytest.mark.parametrize(("by_epoch", "length", "steps"), [(False, 2, 2), (True, 1, 5)])
def test_the_profiler_covers_the_start_of_the_run(by_epoch, length, steps, tmp_path, caplog):
    caplog.set_level(logging.INFO, "logs")
    trace, table = tmp_path / "trace.json", dict(type="log_trace", row_limit=50)
    hook = dict(by_epoch=by_epoch, profile_iters=length, on_trace_ready=table, json_trace_path=trace)
    train(tmp_path, dict(type="ProfilerHook", **hook))
    names = [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]
    assert names.count("Optimizer.step#SGD.step") == steps
    assert "aten::mul" in caplog.text


def test_the_profiler_writes_below_the_work_directory_and_checks_its_length(tmp_path):
    train(tmp_path, dict(type="ProfilerHook", on_trace_ready=dict(type="tb_trace", dir_name="traces")))
    assert len(list(Path(tmp_path, "traces").glob("*.pt.trace.json"))) == 1
    with pytest.raises(ValueError, match="cannot profile 2 epochs of a run that has 1"):
        train(tmp_path, dict(type="ProfilerHook", profile_iters=2))


@pytest.mark.parametrize(("stages", "calls"), [({}, 1), (dict(before_epoch=True, after_iter=True), 7)])
def test_the_cache_is_emptied_at_the_chosen_stages(stages, calls, monkeypatch):
    counter = count()
    monkeypatch.setattr(torch.cuda, "empty_cache", counter.__next__)
    train(None, dict(type="EmptyCacheHook", **stages))
    assert next(counter) == calls
