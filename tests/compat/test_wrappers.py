import pickle

import mmcv.cnn
import mmcv.ops
import pytest
import torch
from mmcv.cnn.bricks.wrappers import NewEmptyTensorOp, obsolete_torch_version
from mmcv.ops.deprecated_wrappers import Linear_deprecated


@pytest.mark.parametrize(
    ("name", "args", "dims"),
    [
        ("Conv2d", (4, 2, 3), 4),
        ("Conv3d", (4, 2, 3), 5),
        ("ConvTranspose2d", (4, 2, 3), 4),
        ("ConvTranspose3d", (4, 2, 3), 5),
        ("Linear", (4, 2), 2),
        ("MaxPool2d", (2,), 4),
        ("MaxPool3d", (2,), 5),
    ],
)
def test_layers_are_torchs_and_take_empty_batches(name, args, dims):
    layer, plain = pickle.loads(pickle.dumps(getattr(mmcv.cnn, name)(*args))), getattr(torch.nn, name)(*args)
    assert isinstance(layer, type(plain))
    plain.load_state_dict(layer.state_dict())
    x = torch.randn([4] * dims, requires_grad=True)
    assert torch.equal(layer(x=x), plain(x))
    assert torch.equal(torch.fx.symbolic_trace(layer)(x), plain(x))
    layer(x[:0]).sum().backward()
    assert not any(leaf.grad.any() for leaf in (x, *layer.parameters()))


def test_init_cfg_finds_a_layer_by_its_name():
    layer = mmcv.cnn.Conv2d(1, 1, 1)
    mmcv.cnn.initialize(layer, dict(type="Constant", val=3, layer="Conv2d"))
    assert layer.weight.item() == 3


def test_older_paths_and_switches():
    assert mmcv.ops.Linear is Linear_deprecated is mmcv.cnn.bricks.Linear is mmcv.cnn.Linear
    assert mmcv.ops.get_onnxruntime_op_path() == ""
    assert [obsolete_torch_version(each, (1, 9)) for each in ((1, 9), (2, 10))] == [True, False]
    x = torch.zeros(0, 3, requires_grad=True)
    output = NewEmptyTensorOp.apply(x, (0, 7))
    output.sum().backward()
    assert (output.shape, x.grad.shape) == ((0, 7), (0, 3))
