import copy
import functools

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

from mmfoundation.parallel import (
    DataContainer,
    MMDataParallel,
    MMDistributedDataParallel,
    _functions,
    collate,
    scatter,
)
from mmfoundation.parallel.distributed_deprecated import MMDistributedDataParallel as OlderWrapper
from mmfoundation.parallel.transfer import _copy_stream

pytestmark = pytest.mark.cuda

GPU = torch.device("cuda", 0)
SIZE = 2**20


def occupy(stream):
    """Queue about half a second of idling, so that whatever is wrongly ordered runs before it ends."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**9)


def pinned(value):
    return torch.full((SIZE,), value).pin_memory()


def send(tensor):
    return scatter(DataContainer([tensor]), [0])[0]


@pytest.fixture(autouse=True)
def warmed_up():
    """Loading a kernel or allocating memory waits for the whole GPU, which would hide a race."""
    torch.cuda._sleep(1)
    held = [send(pinned(0.0)) for _ in range(4)]
    held += [tensor.clone() for tensor in held]
    del held
    torch.cuda.synchronize()


def samples():
    return [
        {
            "img": DataContainer(torch.full((3, 2, 2 + i), 1.0 + i), stack=True),
            "boxes": DataContainer(torch.ones(i, 4)),
            "meta": DataContainer({"scale": torch.ones(1)}, cpu_only=True),
            "label": i,
        }
        for i in range(2)
    ]


@pytest.mark.parametrize("target", [0, "cuda", "cuda:0", GPU])
def test_batch_arrives(target):
    batch = collate(samples(), 2)
    (part,) = scatter(batch, [target])
    assert {tensor.device for tensor in (part["img"], part["label"], *part["boxes"])} == {GPU}
    assert part["meta"][0]["scale"].is_cpu
    assert torch.equal(part["img"].cpu(), batch["img"].data[0])
    assert torch.equal(scatter(part, [-1])[0]["img"], batch["img"].data[0])


def test_unknown_gpu_is_named():
    with pytest.raises(RuntimeError, match="cuda:99"):
        scatter(torch.ones(1), [99])


def test_loader_pins_containers():
    collate_pairs = functools.partial(collate, samples_per_gpu=2)
    (batch,) = DataLoader(samples(), batch_size=2, collate_fn=collate_pairs, pin_memory=True)
    assert batch["img"].data[0].is_pinned()
    assert batch["boxes"].data[0][1].is_pinned()
    assert not batch["meta"].data[0][0]["scale"].is_pinned()


def test_copy_finishes_while_compute_is_still_running():
    source, compute = pinned(1.0), torch.cuda.current_stream()
    occupy(compute)
    output = send(source)
    _copy_stream(GPU).synchronize()
    assert not compute.query()
    source.zero_()  # a copy queued behind the compute would now read zeros
    assert output.eq(1).all()


@pytest.mark.parametrize("own_stream", [False, True])
def test_compute_waits_for_the_copy(own_stream):
    source = pinned(2.0)
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        torch.empty(SIZE, device=GPU)  # leaves a free block for this stream's clone
        occupy(_copy_stream(GPU))
        assert send(source).clone().eq(2).all()


def test_memory_is_not_reused_while_compute_reads_it():
    first, second = pinned(3.0), pinned(4.0)
    occupy(torch.cuda.current_stream())
    output = send(first)
    kept = output.clone()
    del output
    later = [send(second) for _ in range(3)]
    assert kept.eq(3).all()
    assert all(tensor.eq(4).all() for tensor in later)


def test_gradients_return_to_the_cpu():
    x = torch.ones(3, requires_grad=True)
    (scatter(x, [0])[0] * 2).sum().backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_low_level_functions():
    a, b = torch.rand(2, 3).T, torch.rand(0)
    assert _functions.get_input_device([a, [b.cuda()]]) == 0
    output = _functions.Scatter.forward([0], [a, b])
    torch.testing.assert_close(output, (a.cuda(), b.cuda()))
    assert output[0].is_contiguous()


def test_callers_own_stream():
    source, stream = pinned(5.0), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.zeros(SIZE, device=GPU)
    occupy(stream)
    output = _functions.scatter([source], [0], [stream])
    _functions.synchronize_stream(output, [0], [stream])
    assert output[0].clone().eq(5).all()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 1)

    def forward(self, img, boxes, meta, label):
        loss = (self.head(img.mean((2, 3)))[:, 0] - label).square().mean()
        return {"loss": loss, "boxes_on": boxes[1].device.type, "meta_on": meta[0]["scale"].device.type}

    def train_step(self, data, optimizer):
        return self(**data)

    val_step = train_step


@pytest.fixture
def nccl():
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


WRAPPERS = {
    "single": lambda model: MMDataParallel(model, device_ids=[0]),
    "distributed": lambda model: MMDistributedDataParallel(model.cuda(), device_ids=[0]),
    "distributed, no ids": lambda model: MMDistributedDataParallel(model.cuda()),
    "distributed, unused": lambda model: MMDistributedDataParallel(
        model.cuda(), device_ids=[0], find_unused_parameters=True
    ),
    "older": lambda model: OlderWrapper(model.cuda()),
}


@pytest.mark.usefixtures("nccl")
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_wrappers_give_the_gradients_of_the_cpu(wrap):
    torch.manual_seed(0)
    on_cpu, batch = Net(), collate(samples(), 2)
    wrapper = wrap(copy.deepcopy(on_cpu))
    on_cpu(**scatter(batch, [-1])[0])["loss"].backward()

    for run in (wrapper.train_step, wrapper.val_step, lambda data, _: wrapper(**data)):
        wrapper.zero_grad()
        output = run(batch, None)
        output["loss"].backward()
        assert (output["boxes_on"], output["meta_on"]) == ("cuda", "cpu")
        torch.testing.assert_close(wrapper.module.head.weight.grad.cpu(), on_cpu.head.weight.grad)


def test_model_can_stay_on_the_cpu_beside_a_gpu():
    assert MMDataParallel(Net(), device_ids=[-1])(**collate(samples(), 2))["loss"].is_cpu


def test_misuse_of_the_single_process_wrapper():
    with pytest.raises(RuntimeError, match="must be on cuda:0"):
        MMDataParallel(Net(), device_ids=[0]).cpu().train_step({}, None)
    with pytest.raises(RuntimeError, match="MMDistributedDataParallel"):
        MMDataParallel(Net().cuda(), device_ids=[0, 0]).train_step({}, None)
