"""Two gloo processes against one process that sees the joined batch."""

import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

SCRIPT = Path(__file__).with_name("two_processes.py")
script = SimpleNamespace(**runpy.run_path(str(SCRIPT)))


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    processes = [subprocess.Popen([sys.executable, SCRIPT, str(rank), folder]) for rank in range(2)]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pth") for rank in range(2)]


def gradients_on(*batches):
    model = script.Net(seed=0)
    for batch in batches:
        model(batch)["loss"].backward()
    return script.gradients(model)


@pytest.mark.parametrize("case", ["forward", "train_step", "unused", "static"])
def test_gradients_equal_those_of_the_joined_batch(ranks, case):
    expected = [gradients_on(script.samples(step)) for step in range(3)]
    for seen in ranks:
        torch.testing.assert_close(seen[case], expected)


def test_no_sync_keeps_gradients_local_until_the_next_step(ranks):
    for rank, seen in enumerate(ranks):
        torch.testing.assert_close(seen["local"], gradients_on(script.samples(0).chunk(2)[rank]))
        torch.testing.assert_close(seen["accumulated"], gradients_on(script.samples(0), script.samples(1)))


def test_a_step_starts_with_the_buffers_of_rank_0(ranks):
    assert [seen["marker"] for seen in ranks] == [10, 10]


def test_older_wrapper_starts_from_the_weights_of_rank_0(ranks):
    torch.testing.assert_close(ranks[1]["older"], script.Net(seed=0).state_dict(), rtol=0, atol=0)
    assert ranks[1]["older_marker"] == 1


def test_dist_info(ranks):
    assert [seen["dist_info"] for seen in ranks] == [(0, 2), (1, 2)]


def test_running_moments_pool_the_ranks(ranks):
    values = script.readings()
    expected = [figure for part in (values[:40], values[40:], values) for figure in (part.mean(), part.std())]
    for seen in ranks:
        torch.testing.assert_close(seen["moments"], expected, rtol=0, atol=1e-8)
