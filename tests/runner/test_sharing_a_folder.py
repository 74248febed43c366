"""Two runs in one work_dir."""

import json
import logging

import children
from toy_job import make_loader, make_runner, train

from mmfoundation.runner import ClosureHook
from mmfoundation.utils import get_logger


def test_runs_of_one_second_have_their_own_json_logs(tmp_path):
    for name in "first", "second":
        runner = make_runner(tmp_path, dict(max_epochs=1), hooks=[dict(type="TextLoggerHook")])
        runner.timestamp, runner.meta = "noon", dict(name=name)
        runner.run([make_loader()], [("train", 1)])
    logs = {path.name: path.read_text().splitlines() for path in tmp_path.glob("*.json")}
    heads = {name: (json.loads(lines[0])["name"], len(lines)) for name, lines in logs.items()}
    assert heads == {"noon.log.json": ("first", 2), "noon_2.log.json": ("second", 2)}


def say(path, words):
    get_logger(words, path).info(words)


def test_a_text_log_that_is_being_written_is_left_alone(tmp_path):
    path = tmp_path / "noon.log"
    path.write_text("of a run that has ended\n")
    say(path, "earlier")
    assert children.exit_codes(children.start(say, path, "later")) == [0]
    for handler in logging.getLogger("earlier").handlers:
        handler.close()
    assert [each.read_text().split(" - ")[1::2] for each in (path, tmp_path / "noon_2.log")] == [
        ["earlier", "earlier\n"],
        ["later", "later\n"],
    ]
    assert "ended" not in path.read_text()


def test_a_run_prunes_only_what_it_saved(tmp_path):
    def another_run(runner):
        if runner.epoch == 1:
            train(tmp_path, dict(max_epochs=1), interval=1)

    hooks = [ClosureHook("before_train_epoch", another_run)]
    train(tmp_path, dict(max_epochs=3), hooks=hooks, interval=1, max_keep_ckpts=1)
    assert {path.name for path in tmp_path.glob("epoch_*")} == {"epoch_1.pth", "epoch_3.pth"}
