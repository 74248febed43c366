"""A sharded run against one process that sees the joined batches."""

import signal

import children
import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, Dataset, DistributedSampler
from toy_job import QUIET, Signal

from mmfoundation.parallel import MMDistributedDataParallel, MMFullyShardedDataParallel, get_dist_info
from mmfoundation.runner import DistEvalHook, build_runner, init_dist


class Block(nn.Linear):
    def forward(self, x):
        return super().forward(x).tanh()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(Block(4, 7), Block(7, 5))
        self.head, self.scale = nn.Linear(5, 1), nn.Parameter(torch.tensor(2.0))
        self.blocks[0].bias.requires_grad_(False)

    def predict(self, x):
        return self.head(self.blocks(x))[:, 0] * self.scale

    def forward(self, x, return_loss):
        return self.predict(x).tolist()

    def train_step(self, batch, optimizer):
        return dict(loss=(self.predict(batch["x"]) - batch["x"].sum(1)).square().mean())


class Rows(Dataset):
    rows = torch.randn(18, 4, generator=torch.Generator().manual_seed(0))

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return dict(x=self.rows[index])

    def evaluate(self, results, logger):
        return dict(error=float((torch.tensor(results) - self.rows.sum(1)).abs().mean()))


def train(folder, resume=None, kind="Adam", setting=dict(layers=["Block"]), hooks=(), launch=True):  # noqa: B006
    if launch:
        init_dist("slurm")
    rank, ranks = get_dist_info()
    torch.manual_seed(rank)
    model = MMDistributedDataParallel(Net()) if setting is True else Net()
    optimizer = getattr(torch.optim, kind)(model.parameters(), 0.05)
    shared = dict(model=model, optimizer=optimizer, work_dir=folder, logger=QUIET)
    runner = build_runner(dict(type="EpochBasedRunner", max_epochs=3, fully_shard=setting), shared)
    accumulation = dict(
        type="GradientCumulativeOptimizerHook", cumulative_iters=2, grad_clip=dict(max_norm=1)
    )
    hooks = [dict(type="EMAHook", momentum=0.3, priority=45), *hooks]
    runner.register_training_hooks(
        dict(policy="fixed"), accumulation, dict(interval=1), custom_hooks_config=hooks
    )
    loader = DataLoader(Rows(), 6 // ranks, sampler=DistributedSampler(Rows(), ranks, rank, shuffle=False))
    runner.register_hook(DistEvalHook(loader, save_best="error"), "LOW")
    if resume:
        runner.resume(resume)
    runner.run([loader], [("train", 1)])
    runner.save_checkpoint(folder, "end.pth", create_symlink=False)
    if ranks > 1:
        own = optimizer.state[runner.model.module.blocks[1].weight].values()
        assert all(each.to_local().shape[0] < 5 for each in own if each.ndim)


def on_ranks(count, *args, **kwargs):
    return children.exit_codes(*children.start_slurm_job(train, *args, tasks=count, **kwargs))


def assert_same_end(folder, oracle):
    for name in "end.pth", next(oracle.glob("best_*")).name:
        ours, theirs = torch.load(folder / name), torch.load(oracle / name)
        assert {type(each) for each in ours["state_dict"].values()} == {torch.Tensor}
        assert_close(ours["state_dict"], theirs["state_dict"])
        assert_close(ours["optimizer"]["state"], theirs["optimizer"]["state"])


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("alone"), launch=False)
    return folder


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharded")
    assert on_ranks(2, folder) == [0, 0]
    return folder


def test_it_trains_and_saves_as_one_process_does(sharded, alone):
    assert_same_end(sharded, alone)


@pytest.mark.parametrize("ranks", [1, 3])
def test_it_resumes_on_another_number_of_ranks(tmp_path, sharded, alone, ranks):
    assert on_ranks(ranks, tmp_path, sharded / "epoch_1.pth") == [0] * ranks
    assert_same_end(tmp_path, alone)


def test_sigterm_saves_it(tmp_path, alone):
    assert on_ranks(2, tmp_path, per_rank={1: dict(hooks=[Signal(0)])}) == [128 + signal.SIGTERM] * 2
    assert on_ranks(2, tmp_path, tmp_path / "latest.pth") == [0, 0]
    assert_same_end(tmp_path, alone)


def test_a_wrapped_model_and_an_optimizer_that_has_state(tmp_path):
    assert on_ranks(2, tmp_path / "sharded", kind="Adagrad", setting=True) == [0, 0]
    train(tmp_path / "alone", kind="Adagrad", launch=False)
    assert_same_end(tmp_path / "sharded", tmp_path / "alone")


def test_an_unknown_layer_is_named():
    with pytest.raises(ValueError, match="Net has no layer of class Blok"):
        MMFullyShardedDataParallel(Net(), ["Block", "Blok"])
