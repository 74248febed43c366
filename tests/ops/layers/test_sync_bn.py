import subprocess
import sys

import pytest
import sync_bn_ranks
import torch
from layer_testing import LayerContract
from op_testing import assert_close, only_on
from sync_bn_ranks import CASES, batch, fresh_layer, observe

from mmfoundation.cnn import build_norm_layer
from mmfoundation.ops import SyncBatchNorm


def torch_layer(**options):
    layer = torch.nn.BatchNorm2d(3, **options)
    layer.load_state_dict(fresh_layer(**options).state_dict())
    return layer


def assert_all_close(got, wanted):
    for a, b in zip(got, wanted, strict=True):
        assert_close(a, b, torch.float32)


class TestTraining(LayerContract):
    def example(self):
        return SyncBatchNorm(3), torch.randn(2, 3, 4, 5, requires_grad=True)


class TestEvaluating(LayerContract):
    def example(self):
        return SyncBatchNorm(3).eval(), torch.randn(6, 3, requires_grad=True)


@only_on("cpu", "cuda")
@pytest.mark.parametrize(
    "options",
    [{}, dict(momentum=None, eps=0.1), dict(affine=False), dict(track_running_stats=False)],
    ids=str,
)
def test_without_a_process_group_it_is_batch_norm(device, options):
    ours, theirs = fresh_layer(**options).to(device), torch_layer(**options)
    for size, training in [(2, True), (3, True), (4, False)]:
        got = observe(ours.train(training), *(each.to(device) for each in batch(size)))
        assert_all_close(got, observe(theirs.train(training), *batch(size)))


@only_on("cpu", "cuda")
def test_half_inputs_with_float32_parameters(device):
    x, grad = (each.half() for each in batch(2))
    got = observe(fresh_layer().to(device), x.to(device), grad.to(device))
    assert [each.dtype for each in got[:3]] == [torch.float16, torch.float16, torch.float32]
    for a, b in zip(got[:-1], observe(torch_layer(), x.float(), grad.float()), strict=False):
        assert_close(a, b)


@only_on("cpu", "cuda")
def test_a_single_value_gives_the_bias(device):
    layer = fresh_layer().to(device)
    torch.nn.init.ones_(layer.bias)
    assert_close(layer(torch.randn(1, 3, device=device)), torch.ones(1, 3))
    assert layer.running_var.isfinite().all()


def test_it_is_built_from_a_config():
    name, layer = build_norm_layer(dict(type="MMSyncBN", stats_mode="N"), 4, 1)
    assert (name, type(layer), layer.stats_mode, layer.group_size) == ("bn1", SyncBatchNorm, "N", 1)
    with pytest.raises(ValueError, match=r"input must have the shape \(N, 4, \*\), but got \(2, 3, 5\)"):
        layer(torch.zeros(2, 3, 5))
    with pytest.raises(ValueError, match="stats_mode must be one of"):
        SyncBatchNorm(4, stats_mode="n")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def ranks(request, tmp_path_factory):
    folder, script = tmp_path_factory.mktemp("ranks"), sync_bn_ranks.__file__
    processes = [subprocess.Popen([sys.executable, script, rank, folder, request.param]) for rank in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pth") for rank in range(2)]


@pytest.mark.unsanitized
class TestTwoProcesses:
    @pytest.mark.parametrize("case", [case for case in CASES if case[1] not in [(1, 2), (0, 0)]], ids=str)
    def test_they_equal_one_process_on_the_joined_batch(self, ranks, case):
        sizes = case[1]
        output, grad, grad_weight, grad_bias, *buffers = observe(torch_layer(), *batch(sum(sizes)))
        for rank, seen in enumerate(ranks):
            shares = (each.split(sizes)[rank] for each in (output, grad))
            assert_all_close(seen[case], [*shares, grad_weight / 2, grad_bias / 2, *buffers])

    def test_by_default_a_smaller_batch_counts_as_much(self, ranks):
        x, grad = batch(3)
        output = torch_layer()(x.requires_grad_()[[0, 0, 1, 2]])[1:]
        wanted = output, *torch.autograd.grad(output, x, grad)
        assert_all_close(
            [torch.cat([seen["default", (1, 2)][i] for seen in ranks]) for i in range(2)], wanted
        )

    def test_a_step_with_no_data_anywhere_changes_nothing(self, ranks):
        for seen in ranks:
            assert_all_close(
                seen["N", (0, 0)][2:], [torch.zeros(3), torch.zeros(3), *fresh_layer().buffers()]
            )

    def test_the_exchange_compiles_into_one_graph(self, ranks):
        for seen in ranks:
            assert_all_close(seen["compiled"], seen["N", (1, 4)])

    def test_only_the_given_group_is_asked(self, ranks):
        for rank, seen in enumerate(ranks):
            assert_all_close(seen["alone"], observe(torch_layer(), *batch(2 + rank)))
