"""The sweep's bookkeeping, on a made-up repo."""

import pytest
import sweep
import torch
from made_up import write_files
from sweeps import Repo, choice
from sweeps.journal import Journal
from sweeps.pretence import pretend_cuda
from sweeps.repo import training

from mmfoundation.compat import repos
from mmfoundation.compat.devices import get_device
from mmfoundation.config import Config

CONFIGS = {
    "a/small.py": "model = dict(type='PlainHead', width=1)",
    "a/large.py": "model = dict(type='PlainHead', width=9)",
    "a/stray.py": "model = dict(type='StrayHead', width=5)",
    "a/stray_large.py": "model = dict(type='StrayHead', width=6)",
    "b/with_loss.py": "model = dict(type='PlainHead', width=3, loss=dict(type='scope.OddLoss'))",
    "b/without.py": "model = dict(type='PlainHead', width=2)",
    "b/no_data.py": "model = dict(type='LoneHead', width=1)",
    "b/broken.py": "model = dict(type='Missing')",
    "common/fragment.py": "",
    "_base_/fragment.py": "",
}


class PlainHead(torch.nn.Linear):
    pass


class LoneHead(torch.nn.Linear):
    pass


class StrayHead(torch.nn.Linear):
    def forward(self, input):
        return super().forward(input) + torch.ones(self.out_features)


class MadeUp(Repo):
    config_type = Config

    def build(self, cfg):
        return globals()[cfg.model.type](1, cfg.model.width)

    def obstacle(self, config, cfg):
        return "it has no data" if "no_data" in config else None

    def prepare(self, cfg, folder):
        cfg.device = get_device()

    def step(self, cfg, folder):
        self.prepare(cfg, folder)
        self.build(cfg).to(cfg.device)(torch.ones(1, device=cfg.device))


@pytest.fixture
def run(tmp_path):
    write_files(tmp_path / "toy/.mim/configs", CONFIGS)
    record = repos.Repo("toy", "", 1, fragments=("common/*",))
    return sweep.Sweep(MadeUp(repos.Release(record, "1.0", tmp_path / "toy")), tmp_path)


def test_the_smallest_configs_cover_each_family_head_and_part(run, capsys):
    built = run.build(run.repo.configs())
    assert "7 of 8 configs load and build" in capsys.readouterr().out
    assert choice.choose(built) == ["a/small.py", "a/stray.py", "b/with_loss.py", "b/without.py"]


def test_the_pretend_stage_fails_on_a_head_that_mixes_devices(run, capsys):
    built = run.build([name for name in run.repo.configs() if "broken" not in name])
    with pretend_cuda() as pretence:
        run.step(built, pretence)
    printed = capsys.readouterr().out
    assert run.failures == 1
    assert "add mixes devices\n    a/stray.py" in printed
    assert "1 of 3 heads\n    LoneHead was not tried: it has no data" in printed


def test_only_failures_are_tried_again(tmp_path):
    tried = []

    def task(name):
        tried.append(name)
        return {"parameters": 1 / int(name)}

    for _ in range(2):
        outcomes = Journal(tmp_path / "journal").attempt(["0", "1"], task)
    assert tried == ["0", "1", "0"]
    assert outcomes["1"]["parameters"] == 1
    assert outcomes["0"]["error"].startswith("ZeroDivisionError")


@pytest.mark.parametrize(("change", "cause"), [(0, "changed no weight"), (torch.nan, "not finite")])
def test_a_step_must_move_the_weights(change, cause):
    model = torch.nn.Linear(2, 2)
    with pytest.raises(ArithmeticError, match=cause), training(model):
        model.bias.data += change
