from unittest.mock import MagicMock, patch

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DataParallel, DistributedDataParallel

from mmfoundation.parallel import (
    MODULE_WRAPPERS,
    DataContainer,
    MMDataParallel,
    MMDistributedDataParallel,
    get_dist_info,
    is_module_wrapper,
)
from mmfoundation.parallel.distributed_deprecated import MMDistributedDataParallel as OlderWrapper
from mmfoundation.registry import Registry


class Net(nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

    def train_step(self, data, optimizer):
        return {"loss": self(data["x"]).sum(), "step": ("train", optimizer)}

    def val_step(self, data, optimizer):
        return {"loss": self(data["x"]).sum(), "step": ("val", optimizer)}


@pytest.fixture
def process_group():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield
    dist.destroy_process_group()


WRAPPERS = {
    "as mmdet tests": lambda model: MMDataParallel(model, device_ids=[0]),
    "as mmdet trains": lambda model: MMDataParallel(model, dim=0, device_ids=range(1)),
    "cpu": lambda model: MMDataParallel(model, device_ids=[-1]),
    "distributed": MMDistributedDataParallel,
    "older": OlderWrapper,
}


@pytest.mark.usefixtures("process_group")
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_model_gets_tensors(wrap):
    model, x = Net(), torch.ones(2, 1)
    expected = model(x).detach()
    wrapper = wrap(model)
    container = DataContainer([x], stack=True)

    for output in (wrapper(x), wrapper(container), wrapper(input=container)):
        torch.testing.assert_close(output.cpu(), expected)
    for name, step in (("train", wrapper.train_step), ("val", wrapper.val_step)):
        output = step({"x": container}, optimizer="sgd")
        assert output["step"] == (name, "sgd")
        torch.testing.assert_close(output["loss"].cpu(), expected.sum())
    assert wrapper.module is model
    assert list(wrapper.state_dict()) == ["module.weight", "module.bias"]


def test_data_follows_a_model_that_stays_where_it_is():
    assert MMDataParallel(Net().to("meta"), device_ids=[])(torch.ones(1)).is_meta


@pytest.mark.usefixtures("process_group")
def test_wrapper_is_itself_during_a_step_and_after_a_failed_one():
    model = Net()
    wrapper = MMDistributedDataParallel(model)
    model.val_step = lambda: wrapper.module
    assert wrapper.val_step() is model
    with pytest.raises(KeyError):
        wrapper.train_step({}, None)
    with patch.object(DistributedDataParallel, "forward", side_effect=OSError), pytest.raises(OSError):  # noqa: PT011
        wrapper.val_step()
    assert wrapper.module is model


@pytest.mark.usefixtures("process_group")
def test_model_hooks_run_once_a_step():
    model, calls = Net(), []
    model.register_forward_pre_hook(lambda module, inputs: calls.append(inputs[0].shape))
    MMDistributedDataParallel(model).train_step({"x": torch.ones(3, 1)}, None)
    assert calls == [(3, 1)]


def test_only_public_methods_of_torch_are_overridden():
    ours = {name for name, value in vars(MMDistributedDataParallel).items() if callable(value)}
    assert ours & set(dir(DistributedDataParallel)) == {"forward", "scatter", "to_kwargs"}


@patch("torch.distributed._broadcast_coalesced", MagicMock())
@patch("torch.distributed._verify_params_across_processes", MagicMock())
@patch("torch.distributed.broadcast", MagicMock())
@patch.object(DistributedDataParallel, "_ddp_init_helper", MagicMock())
def test_wrappers_are_recognised_without_a_process_group():
    assert get_dist_info() == (0, 1)
    assert not is_module_wrapper(Net())
    assert is_module_wrapper(DataParallel(Net()))
    assert is_module_wrapper(MMDataParallel(Net()))
    assert is_module_wrapper(DistributedDataParallel(Net(), process_group=MagicMock()))
    assert is_module_wrapper(MMDistributedDataParallel(Net(), process_group=MagicMock()))
    assert is_module_wrapper(OlderWrapper(Net()))


def test_any_class_in_a_registry_below_counts():
    child = Registry("wrappers", parent=MODULE_WRAPPERS, scope="wrapper_test")
    grandchild = Registry("wrappers", parent=child, scope="deeper")
    Registry("wrappers", parent=child, scope="factories").register_module("make", module=lambda: None)

    class NotAModule:
        pass

    assert not is_module_wrapper(NotAModule())
    grandchild.register_module(module=NotAModule)
    assert is_module_wrapper(NotAModule())
