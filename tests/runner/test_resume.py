"""An interrupted run ends with the same bits as an unbroken one."""

import itertools
import multiprocessing
import random
import signal
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset
from toy_job import QUIET, Net, Noisy, Signal, assert_same_bits, make_loader, make_runner, train

from mmfoundation.checkpoint import save_checkpoint
from mmfoundation.runner import (
    ClosureHook,
    DistSamplerSeedHook,
    EpochBasedRunner,
    EvalHook,
    Hook,
    IterBasedRunner,
    OptimizerHook,
    set_random_seed,
)

EPOCHS, ITERS = dict(max_epochs=3), dict(max_iters=11)
SAMPLES = Path(__file__).parent / "samples"


class Stream(IterableDataset):
    def __len__(self):
        return 8

    def __iter__(self):
        return map(Noisy().__getitem__, torch.randperm(8).tolist())


class Endless:
    """A batch sampler such as mmdet's for iteration runners."""

    def __len__(self):
        return 8

    def __iter__(self):
        generator = torch.Generator().manual_seed(1)
        return (torch.randint(8, (2,), generator=generator).tolist() for _ in itertools.count())


LOADERS = {
    "plain": make_loader,
    "own generator": lambda: make_loader(generator=torch.Generator().manual_seed(torch.initial_seed())),
    "workers": lambda: make_loader(num_workers=2),
    "persistent workers": lambda: make_loader(num_workers=3, persistent_workers=True),
    "distributed sampler": lambda: make_loader(shuffle=False, sampler=DistributedSampler(Noisy(), 1, 0)),
    "stream": lambda: DataLoader(Stream(), 2),
    "stream with a worker": lambda: DataLoader(Stream(), 2, num_workers=1, multiprocessing_context="fork"),
}
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*multi-threaded")


def check_checkpoints(folder, length, loaders, workflow=(("train", 1),), hooks=list, names=None, **options):
    def run(work_dir, resume=None):
        runner = make_runner(work_dir, length, seed=99 if resume else 0, hooks=hooks(), **options)
        if resume:
            runner.resume(resume)
        runner.run([make() for make in loaders], workflow)
        return runner.model.state_dict()

    unbroken = run(folder)
    checkpoints = [folder / name for name in names] if names else sorted(folder.glob("[ei]*_*.pth"))
    assert len(checkpoints) >= 3
    for checkpoint in checkpoints:
        assert_same_bits(run(folder / "resumed", checkpoint), unbroken)


@pytest.mark.parametrize("length", [EPOCHS, ITERS], ids=["epochs", "iters"])
@pytest.mark.parametrize("loader", LOADERS)
def test_from_any_iteration(tmp_path, loader, length):
    few = ["iter_1.pth", "iter_4.pth", "iter_7.pth"] if "worker" in loader else None
    options = dict(hooks=lambda: [DistSamplerSeedHook()], interval=1, by_epoch=False)
    check_checkpoints(tmp_path, length, [LOADERS[loader]], names=few, **options)


@pytest.mark.parametrize("loader", ["plain", "own generator", "workers", "persistent workers"])
def test_from_the_end_of_an_epoch(tmp_path, loader):
    check_checkpoints(tmp_path, EPOCHS, [LOADERS[loader]], interval=1)


def test_an_endless_sampler(tmp_path):
    def loader():
        return make_loader(batch_size=1, shuffle=False, batch_sampler=Endless(), num_workers=2)

    check_checkpoints(tmp_path, ITERS, [loader], interval=4)


@pytest.mark.parametrize("length", [EPOCHS, ITERS], ids=["epochs", "iters"])
def test_a_workflow_with_validation(tmp_path, length):
    check_checkpoints(tmp_path, length, [make_loader] * 2, [("train", 2), ("val", 1)], interval=1)


@pytest.mark.parametrize("priority", ["HIGHEST", 49, "NORMAL"])
@pytest.mark.parametrize(("length", "by_epoch"), [(EPOCHS, True), (EPOCHS, False), (ITERS, False)])
def test_ema_and_evaluation(tmp_path, length, by_epoch, priority):
    def hooks():
        evaluation = EvalHook(make_loader(), by_epoch=by_epoch, start=1)
        return [dict(type="EMAHook", momentum=0.3, priority=priority), evaluation]

    check_checkpoints(
        tmp_path, length, [make_loader], hooks=hooks, interval=1 if by_epoch else 2, by_epoch=by_epoch
    )


class Swapper(Hook):
    """Like mmdet's EMA hooks, it adds weights and swaps them in and out, and it has no state_dict."""

    def before_run(self, runner):
        self.weight = runner.model.layers[0].weight.data
        runner.model.register_buffer("other", self.weight.clone())

    def after_train_iter(self, runner):
        runner.model.other.lerp_(self.weight, 0.5)

    def before_train_epoch(self, runner):
        trained = self.weight.clone()
        self.weight.copy_(runner.model.other)
        runner.model.other.copy_(trained)

    after_train_epoch = before_train_epoch


@pytest.mark.parametrize("iteration", range(12))
@pytest.mark.parametrize("length", [EPOCHS, dict(max_iters=12)], ids=["epochs", "iters"])
def test_sigterm_saves_before_leaving(tmp_path, length, iteration):
    def hooks():
        return [
            dict(type=Swapper, priority=49),
            EvalHook(make_loader(), by_epoch=length is EPOCHS, interval=2),
        ]

    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit, match="143"):
        train(tmp_path, length, hooks=[*hooks(), Signal(iteration)])
    assert signal.getsignal(signal.SIGTERM) == handler
    assert torch.load(tmp_path / "latest.pth")["meta"]["iter"] == iteration + 1
    resumed = train(tmp_path, length, tmp_path / "latest.pth", hooks=hooks())
    assert_same_bits(resumed, train(tmp_path / "unbroken", length, hooks=hooks()))


def test_sigterm_does_not_wait_for_an_evaluation(tmp_path):
    def evaluate(model, loader):
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("the evaluation went on")

    with pytest.raises(SystemExit):
        train(tmp_path, EPOCHS, hooks=[EvalHook(make_loader(), test_fn=evaluate)])
    assert_same_bits(train(tmp_path, EPOCHS, tmp_path / "iter_4.pth"), train(tmp_path, EPOCHS))


@pytest.mark.parametrize("error", [RuntimeError, ConnectionResetError, EOFError])
@pytest.mark.parametrize("batch", [2, 4], ids=["within a pass", "as one begins"])
def test_sigterm_saves_however_it_breaks_the_loader(tmp_path, monkeypatch, error, batch):
    samples = itertools.count()

    def load(data, index, sound=Noisy.__getitem__):
        if next(samples) == 2 * batch:
            signal.raise_signal(signal.SIGTERM)
            raise error
        return sound(data, index)

    monkeypatch.setattr(Noisy, "__getitem__", load)
    with pytest.raises(SystemExit):
        train(tmp_path, ITERS)
    assert_same_bits(train(tmp_path, ITERS, tmp_path / f"iter_{batch}.pth"), train(tmp_path, ITERS))


class SavingBeforeSteps(Hook):
    def before_train_iter(self, runner):
        with runner.paused():
            runner.save_checkpoint(runner.work_dir, filename_tmpl=f"iter_{runner.iter}.pth")


@pytest.mark.parametrize("length", [EPOCHS, ITERS], ids=["epochs", "iters"])
def test_from_between_a_fetch_and_its_step(tmp_path, length):
    check_checkpoints(tmp_path, length, [make_loader], hooks=lambda: [SavingBeforeSteps()], save_last=False)


def test_attributes_that_a_module_lists(tmp_path, monkeypatch):
    def drift(runner):
        runner.model.size = getattr(runner.model, "size", (1, 1))[0] + random.randrange(9), 1
        runner.model.layers[0].bias.data += runner.model.size[0]

    def hooks():
        return [dict(type="ClosureHook", fn_name="after_train_iter", fn=drift, priority=45)]

    monkeypatch.setattr(Net, "resumable_attributes", ["size"], raising=False)
    check_checkpoints(tmp_path, ITERS, [make_loader], hooks=hooks, interval=3)


def test_the_programs_own_handler_is_called_after_saving(tmp_path):
    found = []
    default = signal.signal(signal.SIGTERM, lambda *_: found.append((tmp_path / "iter_2.pth").exists()))
    try:
        with pytest.raises(SystemExit):
            train(tmp_path, ITERS, hooks=[Signal(1)])
    finally:
        signal.signal(signal.SIGTERM, default)
    assert found == [True]


@pytest.mark.parametrize("options", [{}, dict(num_workers=2), dict(num_workers=2, persistent_workers=True)])
def test_the_runner_trains_as_a_plain_loop_does(options):
    def setup():
        set_random_seed(0)
        model = Net()
        return model, torch.optim.SGD(model.parameters(), 0.01), make_loader(**options)

    plain, optimizer, loader = setup()
    for _ in range(3):
        for batch in loader:
            optimizer.zero_grad()
            plain(**batch).backward()
            optimizer.step()

    model, optimizer, loader = setup()
    attributes = {name: getattr(loader, name) for name in ("collate_fn", "worker_init_fn", "batch_sampler")}
    runner = EpochBasedRunner(model, optimizer=optimizer, logger=QUIET, max_epochs=3)
    runner.register_hook(OptimizerHook())
    runner.run([loader], [("train", 1)])
    assert_same_bits(model.state_dict(), plain.state_dict())
    assert attributes.items() <= vars(loader).items()


def test_persistent_workers_end_with_their_runner(tmp_path):
    before = set(multiprocessing.active_children())
    train(tmp_path, EPOCHS, loader=dict(num_workers=2, persistent_workers=True))
    assert set(multiprocessing.active_children()) <= before


def test_batches_that_are_passed_over_are_not_loaded(tmp_path):
    train(tmp_path, dict(max_iters=3))
    runner, loader = make_runner(tmp_path, dict(max_iters=4)), make_loader()
    runner.resume(tmp_path / "latest.pth")
    runner.run([loader], [("train", 1)])
    assert loader.dataset.loads == 2


class Line(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.seen = []

    def train_step(self, x, optimizer):
        self.seen.append(x.item())
        return dict(loss=(self(x.float()) - torch.rand(1)).square().sum())


def run_line(kind, checkpoint, shuffle=False, **length):
    model = Line()
    runner = kind(model, optimizer=torch.optim.SGD(model.parameters(), 0.01, 0.5), logger=QUIET, **length)
    runner.register_training_hooks(dict(policy="fixed"), {})
    runner.resume(checkpoint)
    runner.run([DataLoader(range(6), shuffle=shuffle)], [("train", 1)])
    return runner


def test_mmcvs_checkpoints_resume():
    """mmcv 1.7.2 wrote these; it stores 2 for the third iteration."""
    assert run_line(IterBasedRunner, SAMPLES / "mmcv_iter_3.pth", max_iters=6).model.seen == [3, 4, 5]
    runner = run_line(EpochBasedRunner, SAMPLES / "mmcv_epoch_1.pth", max_epochs=2)
    assert (runner.model.seen, runner.epoch, runner.iter) == ([0, 1, 2, 3, 4, 5], 2, 12)


@pytest.mark.parametrize(
    ("version", "seen", "weight"), [(1, [2, 4, 3, 0], -0.014359887), (2, [2, 4, 3, 0], -0.014359887)]
)
def test_each_version_of_the_training_state_resumes(version, seen, weight):
    """The samples were saved two batches into the second epoch; the figures are the unbroken run's."""
    sample = SAMPLES / f"training_state_{version}.pth"
    model = run_line(EpochBasedRunner, sample, shuffle=True, max_epochs=2).model
    assert (model.seen, model.weight.item()) == (seen, pytest.approx(weight))


def test_a_newer_training_state_is_refused(tmp_path):
    save_checkpoint(Line(), tmp_path / "a.pth", extra=dict(training_state=dict(version=3)))
    with pytest.raises(RuntimeError, match=r"training state 3.*upgrade"):
        run_line(EpochBasedRunner, tmp_path / "a.pth", max_epochs=2)


def test_bare_weights_cannot_be_resumed(tmp_path):
    save_checkpoint(Line(), tmp_path / "a.pth")
    with pytest.raises(ValueError, match=r"a\.pth does not say how far"):
        run_line(EpochBasedRunner, tmp_path / "a.pth", max_epochs=2)


@pytest.mark.parametrize("gpu_ids", ["range(0, 4)", "[0, 1, 2, 3]"])
def test_iterations_are_recounted_for_fewer_ranks(tmp_path, gpu_ids):
    config = f"raise SystemExit('a config is never run')\ngpu_ids = {gpu_ids}\n"
    save_checkpoint(Net(), tmp_path / "a.pth", meta=dict(epoch=2, iter=10, config=config))
    runner = make_runner(tmp_path, EPOCHS)
    runner.resume(tmp_path / "a.pth")
    assert (runner.epoch, runner.iter) == (2, 40)


def test_the_new_runs_meta_wins_and_hooks_messages_carry_over(tmp_path):
    def note(runner):
        runner.meta = dict(config="old", seed=1, hook_msgs=dict(best_score=0.5))

    train(tmp_path, EPOCHS, hooks=[ClosureHook("before_run", note)])
    runner = make_runner(tmp_path, EPOCHS)
    runner.meta = dict(config="new")
    runner.resume(tmp_path / "latest.pth")
    assert (runner.meta["config"], runner.meta["seed"]) == ("new", 1)
    assert runner.meta["hook_msgs"] == dict(best_score=0.5)
