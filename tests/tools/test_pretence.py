"""The sweep's pretended GPU refuses what CUDA does, takes what CUDA takes, and computes what the CPU does."""

import copy

import numpy as np
import pytest
import torch
from sweeps.pretence import MixedDevices, pretend_cuda

from mmfoundation import ops
from mmfoundation.checkpoint import _random_state
from mmfoundation.parallel import DataContainer, MMDataParallel, collate


@pytest.fixture
def pretence():
    torch.manual_seed(0)
    with pretend_cuda() as pretence:
        yield pretence


def run(code):
    """`gpu` and `cpu` are vectors on those devices."""
    names = dict(torch=torch, np=np, copy=copy, ops=ops, gpu=torch.arange(4.0).cuda(), cpu=torch.arange(4.0))
    exec(f"gpu + 1; {code}", names)
    return names.get("got")


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("gpu + cpu", "add mixes devices"),
        ("cpu * gpu.sum()", "mul mixes devices"),
        ("torch.cat([gpu[:2], cpu])", "cat mixes devices"),
        ("torch.stack([gpu[0], cpu[0]])", "stack mixes devices"),
        ("total = torch.tensor(0.0); total += gpu.sum()", "add_ mixes devices"),
        ("gpu.index_select(0, cpu.long())", "index_select mixes devices"),
        ("torch.nn.Linear(4, 1)(gpu)", "linear mixes devices"),
        ("ops.nms(gpu.view(1, 4), cpu[:1], 0.5)", "mixes devices|device"),
        ("torch.arange(4)[gpu > 1]", "indexed by a GPU tensor"),
        ("cpu[gpu.long()] = 0", "indexed by a GPU tensor"),
        ("gpu[gpu > 1] = cpu[:2]", "assignment mixes devices"),
        ("gpu[[0, 1]] = cpu[:2]", "assignment mixes devices"),
        ("gpu.numpy()", "numpy cannot read"),
        ("np.asarray(gpu)", "numpy cannot read"),
    ],
)
def test_a_planted_fault_is_found_with_its_line(pretence, code, fault):
    with pytest.raises(MixedDevices, match=rf"^\S+:\d+: .*({fault})"), pretence.checked():
        run(code)


def test_it_names_every_line_even_if_the_code_catches_errors(pretence):
    with pytest.raises(MixedDevices, match=r"^<string>:1: add .*; <string>:2: mul "), pretence.checked():
        run("gpu + cpu\ntry: gpu * cpu\nexcept Exception: pass")


@pytest.mark.parametrize(
    ("code", "device"),
    [
        ("gpu * cpu.sum()", "cuda"),
        ("gpu[cpu.long()]", "cuda"),
        ("gpu[cpu > 1]", "cuda"),
        ("cpu[gpu.long()[1]]", "cpu"),
        ("cpu[: gpu.long()[2]]", "cpu"),
        ("gpu; gpu[:2] = cpu[:2]; gpu[gpu > 1] = cpu[0]", "cuda"),
        ("cpu.copy_(gpu)", "cpu"),
        ("cpu.view(gpu.long()[2], -1)", "cpu"),
        ("cpu.expand_as(gpu)", "cpu"),
        ("cpu.type_as(gpu)", "cuda"),
        ("cpu.to(gpu)", "cuda"),
        ("cpu.type(gpu.type())", "cuda"),
        ("gpu.type(torch.LongTensor)", "cpu"),
        ("gpu.double()[None].T.data", "cuda"),
        ("gpu.new_tensor(cpu)", "cuda"),
        ("gpu.max(0).indices", "cuda"),
        ("gpu.to_sparse().to_dense()", "cuda"),
        ("copy.deepcopy([cpu, gpu])[1]", "cuda"),
        ("copy.deepcopy([gpu, cpu])[1]", "cpu"),
        ("torch.zeros_like(gpu, device='cpu')", "cpu"),
        ("torch.arange(gpu.sum())", "cpu"),
        ("torch.tensor([gpu[0], gpu[1]])", "cpu"),
        ("torch.tensor(gpu)", "cuda"),
        ("torch.as_tensor(np.ones(2), device=gpu.device)", "cuda"),
        ("torch.cuda.FloatTensor([1, 2])", "cuda"),
        ("torch.jit.script(torch.nn.ReLU())(gpu)", "cuda"),
        ("ops.nms(gpu.view(1, 4), gpu[:1], 0.5)[1]", "cuda"),
    ],
)
@pytest.mark.filterwarnings("ignore:To copy construct", "ignore:.*torch.jit.script")
def test_what_cuda_takes_passes_and_lands_where_it_would(pretence, code, device):
    with pretence.checked():
        assert run(f"got = {code}").device.type == device


def test_a_move_is_a_copy(pretence):
    array = np.zeros(2)
    on_cpu = torch.from_numpy(array)
    on_cpu.cuda().add_(1).cpu().add_(1)
    torch.as_tensor(array, device="cuda").add_(1)
    assert not on_cpu.is_cuda
    assert not array.any()


def test_a_block_that_stays_on_the_cpu_does_not_pass(pretence):
    with pytest.raises(RuntimeError, match="nothing ran"), pretence.checked():
        torch.ones(2) + 1


def train(device):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    model = MMDataParallel(net, [0 if device == "cuda" else -1])
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    for _ in range(2):
        model(
            collate([DataContainer(row, stack=True, pad_dims=None) for row in torch.rand(2, 3)], 2)
        ).exp().sum().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    assert net[0].weight.grad.device.type == net[1].running_mean.device.type == device
    return net[0].weight.tolist()


def test_training_gives_the_weights_of_the_cpu_and_leaves_torch_as_it_was():
    had_gpu = torch.cuda.is_available()
    with pretend_cuda() as pretence, pretence.checked():
        weights = train("cuda")
    assert torch.cuda.is_available() == had_gpu
    assert weights == train("cpu")


def test_the_runner_can_keep_the_random_state(pretence):
    device = torch.device("cuda", 0)
    state, drawn = _random_state.get_state(device), torch.rand(3)
    _random_state.set_state(state, device)
    assert torch.equal(torch.rand(3), drawn)
