"""What forks import from inside mmcv's other modules. Literal results are those of mmcv 1.7.1."""

import json
import logging
import pickle
import socket
from importlib import import_module

import mmcv
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from mmcv.cnn.utils import flops_counter, weight_init
from mmcv.image.geometric import bbox_clip, bbox_scaling
from mmcv.runner import checkpoint, dist_utils, fp16_utils
from torch import nn
from torch.testing import assert_close

from mmfoundation.cnn.utils._init_log import init_logger


@pytest.mark.parametrize(
    ("count", "flops", "params"),
    [  # In the default unit, in "M", in "K", and in None for flops or an unknown unit for parameters.
        (999, ["0.0 GFLOPs", "0.0 MFLOPs", "1.0 KFLOPs", "999 FLOPs"], ["999", "0.0 M", "1.0 K", "999"]),
        (
            1234,
            ["0.0 GFLOPs", "0.0 MFLOPs", "1.23 KFLOPs", "1.23 KFLOPs"],
            ["1.23 k", "0.0 M", "1.23 K", "1234"],
        ),
        (
            4087654321,
            ["4.09 GFLOPs", "4087.65 MFLOPs", "4087654.32 KFLOPs", "4.09 GFLOPs"],
            ["4087.65 M", "4087.65 M", "4087654.32 K", "4087654321"],
        ),
    ],
)
def test_counts_as_text(count, flops, params):
    assert [flops_counter.flops_to_string(count, *u) for u in [(), ["MFLOPs"], ["KFLOPs"], [None]]] == flops
    assert [flops_counter.params_to_string(count, *u) for u in [(), "M", "K", "k"]] == params


def test_only_trained_parameters_count():
    layer = nn.Linear(3, 2)
    layer.bias.requires_grad_(False)
    assert flops_counter.get_model_parameters_number(layer) == 6


def test_boxes():
    assert bbox_clip(np.array([[-1, 2, 30, 40, 3, 3, 99, -4]]), (10, 20, 3)).tolist() == [
        [0, 2, 19, 9, 3, 3, 19, 0]
    ]
    box = np.array([[2, 3, 10, 9]])
    assert bbox_scaling(box, 1.5).tolist() == [[-0.25, 1.25, 12.25, 10.75]]
    assert bbox_scaling(box, 2, (10, 12)).tolist() == [[0, 0, 11, 9]]
    assert bbox_scaling(box, 1).dtype == box.dtype
    with pytest.raises(ValueError, match=r"4 \* K"):
        bbox_clip(np.zeros(5), (1, 1))


def test_layers():
    class TwoWords(nn.Linear): ...

    norm, plugin = mmcv.cnn.bricks.norm.infer_abbr, mmcv.cnn.bricks.plugin.infer_abbr
    assert [norm(nn.BatchNorm2d), norm(TwoWords), plugin(TwoWords)] == ["bn", "norm_layer", "two_words"]
    with pytest.raises(TypeError, match="must be a class"):
        plugin(1)
    assert repr(mmcv.cnn.resnet.conv3x3(1, 2, 2, 3)) == repr(nn.Conv2d(1, 2, 3, 2, 3, dilation=3, bias=False))
    assert repr(mmcv.cnn.vgg.conv3x3(1, 2, 2)) == repr(nn.Conv2d(1, 2, 3, padding=2, dilation=2))


def test_fusing_one_pair():
    pair, x = nn.Sequential(nn.Conv2d(2, 3, 1, bias=False), nn.BatchNorm2d(3)), torch.randn(2, 2, 4, 4)
    pair(x)
    expected = pair.eval()(x)
    assert_close(import_module("mmcv.cnn.utils.fuse_conv_bn")._fuse_conv_bn(*pair)(x), expected)


def test_initialisers():
    layers = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    mmcv.cnn.bricks.context_block.last_zero_init(layers)
    assert [bool(parameter.any()) for parameter in layers.parameters()] == [True, True, False, False]
    drawn = weight_init._no_grad_trunc_normal_(nn.Parameter(torch.empty(500)), 5, 1, 4.5, 7)
    assert 4.5 <= drawn.min() < 4.6 < 6.5 < drawn.max() <= 7


def test_update_init_info_shows_in_either_report(caplog):
    class Own(nn.Linear):
        def init_weights(self):
            nn.init.constant_(self.bias, 3)
            weight_init.update_init_info(self, "my own rule")

    with caplog.at_level(logging.DEBUG, init_logger().name), pytest.MonkeyPatch.context() as patcher:
        patcher.setattr(init_logger(), "propagate", True)
        mmcv.runner.Sequential(Own(1, 1)).init_weights()
    assert "0.weight (1, 1): the constructor\n0.bias (1,): my own rule" in caplog.text

    layer = Own(1, 1)
    layer._params_init_info = {p: dict(init_info="", tmp_mean_value=p.mean()) for p in layer.parameters()}
    layer.init_weights()
    assert [entry["init_info"] for entry in layer._params_init_info.values()] == ["", "my own rule"]


def test_loaders_run_no_code(tmp_path):
    torch.save({"w": torch.ones(1)}, tmp_path / "net-0123abcd.pth")
    torch.save({"w": print}, tmp_path / "code.pth")
    assert checkpoint.load_from_local(tmp_path / "net-0123abcd.pth", "cpu") == {"w": 1}
    in_cache = checkpoint.load_from_http("http://127.0.0.1/net-0123abcd.pth", "cpu", tmp_path)
    assert in_cache == {"w": 1}
    with pytest.raises(pickle.UnpicklingError):
        checkpoint.load_from_local(tmp_path / "code.pth")
    with pytest.raises(FileNotFoundError):
        checkpoint.load_from_local(tmp_path / "nope.pth")


def test_tables_of_published_weights(tmp_path, monkeypatch):
    monkeypatch.setenv(checkpoint.ENV_MMCV_HOME, str(tmp_path / "home"))
    mmcv.dump({"mine": "mine.pth"}, f"{checkpoint._get_mmcv_home()}/open_mmlab.json")
    torch.save({"w": 1}, tmp_path / "home" / "mine.pth")
    assert checkpoint.load_from_openmmlab("open-mmlab://mine") == {"w": 1}
    renamed = checkpoint.get_deprecated_model_names()["resnet50_caffe"]
    assert {"mine", renamed} < checkpoint.get_external_models().keys()
    assert checkpoint.get_torchvision_models()["resnet50"].endswith("/resnet50-0676ba61.pth")
    assert "resnet50" in checkpoint.get_mmcls_models()


def test_parts_of_state_dicts():
    weights = {"backbone.a": 1, "head.b": 2}
    for given in (weights, {"meta": {}, "state_dict": weights}):
        assert checkpoint._process_mmcls_checkpoint(given) == {"state_dict": {"a": 1}}
    norm, state = nn.BatchNorm1d(1), {}
    norm.child = nn.Linear(1, 1)
    checkpoint._save_to_state_dict(norm, state, "bn.", False)
    assert list(state) == list(nn.BatchNorm1d(1).state_dict(prefix="bn."))


def test_ports():
    port = dist_utils._find_free_port()
    assert dist_utils._is_free_port(port)
    with socket.create_server(("127.0.0.1", port)):
        assert not dist_utils._is_free_port(port)


def test_allreduce_divides_by_the_size_that_it_is_given():
    tensors = [torch.full((2,), 6.0)]
    dist_utils._allreduce_coalesced(tensors, 1)
    fp16_utils._allreduce_coalesced(tensors, 2)
    assert tensors[0].tolist() == [3, 3]
    assert fp16_utils.allreduce_grads is mmcv.runner.allreduce_grads


def test_norms_of_a_half_model_compute_in_float32():
    model = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.GroupNorm(1, 2), nn.LayerNorm(3))
    x = torch.randn(2, 2, 3, 3)
    expected = model(x)
    assert fp16_utils.patch_norm_fp32(model.half()) is model
    assert [layer.weight.element_size() for layer in model] == [2, 4, 4, 2]
    assert_close(model(x.half()), expected.half(), atol=0.02, rtol=0)
    patched = fp16_utils.patch_forward_method(torch.add, torch.half, torch.float, convert_output=False)
    assert patched(x.half(), other=x.half()).dtype == torch.float


def test_small_helpers(tmp_path):
    from mmcv.utils.misc import to_1tuple, to_3tuple, to_ntuple

    assert [to_1tuple(1), to_3tuple(2), to_3tuple([1]), to_ntuple(2)(0)] == [(1,), (2, 2, 2), [1], (0, 0)]
    (tmp_path / ".mark").touch()
    assert mmcv.utils.path.find_vcs_root(tmp_path / "a" / "b.py", [".mark"]) == str(tmp_path)
    assert mmcv.utils.path.find_vcs_root(tmp_path, [".no such mark"]) is None
    default = import_module("mmcv.fileio.handlers.json_handler").set_default
    assert json.dumps([range(2), np.int8(1)], default=default) == "[[0, 1], 1]"


def test_config_keys_are_those_that_the_loader_obeys(tmp_path):
    from mmcv.utils.config import BASE_KEY, DELETE_KEY

    mmcv.dump({"a": {"x": 1}, "b": 2}, tmp_path / "base.json")
    mmcv.dump({BASE_KEY: "base.json", "a": {DELETE_KEY: True, "y": 3}}, tmp_path / "child.json")
    assert mmcv.Config.fromfile(tmp_path / "child.json") == {"a": {"y": 3}, "b": 2}


def test_parts_of_torch():
    from mmcv.runner.optimizer.builder import TORCH_OPTIMIZERS
    from mmcv.utils import parrots_wrapper
    from torch.utils import cpp_extension

    assert parrots_wrapper.CUDA_HOME == parrots_wrapper._get_cuda_home() == cpp_extension.CUDA_HOME
    assert issubclass(nn.BatchNorm2d, parrots_wrapper._get_norm()[0])
    assert {"SGD", "AdamW"} < set(TORCH_OPTIMIZERS) <= mmcv.runner.OPTIMIZERS.module_dict.keys()


def foldable():
    return onnx.parser.parse_model("""
        <ir_version: 6, opset_import: ["": 11]>
        scaled (float[N] x) => (float[N] y) {
            two = Constant <value = float {2}> ()
            four = Add(two, two)
            y = Mul(x, four)
        }""")


@pytest.mark.parametrize("options", [{}, {"perform_optimization": False}])
def test_simplify_folds_constants(tmp_path, options):
    from mmcv.onnx.simplify import simplify

    path, feed = str(tmp_path / "model.onnx"), {"x": np.float32([1, 2])}
    onnx.save(foldable(), path)
    model = simplify(path, [feed], path, **options)
    assert [node.op_type for node in model.graph.node if node.op_type != "Constant"] == ["Mul"]
    assert onnx.load(path) == model
    assert onnxruntime.InferenceSession(path).run(None, feed)[0].tolist() == [4, 8]


def test_simplify_writes_no_model_that_differs(tmp_path, monkeypatch):
    def spoil(model):
        model.graph.node[1].op_type = "Sub"
        return model

    monkeypatch.setattr("onnxscript.optimizer.optimize", spoil)
    with pytest.raises(RuntimeError, match="changed its output 'y'"):
        mmcv.onnx.simplify(foldable(), [{"x": np.float32([1])}], tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
