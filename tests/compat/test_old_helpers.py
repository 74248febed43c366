import importlib
import sys
from types import SimpleNamespace

import mmcv
import numpy as np
import pytest
import torch
from torch import nn

import mmfoundation


def test_casts_and_other_twins(tmp_path):
    assert (mmcv.list_cast("12", int), mmcv.tuple_cast([1], str)) == ([1, 2], ("1",))
    assert (next(mmcv.iter_cast("12", int)), mmcv.iter_cast("11", int, set)) == (1, {1})
    assert [mmcv.has_method(1, name) for name in ("bit_length", "real", "nope")] == [True, False, False]
    with mmcv.utils.path.fopen(tmp_path / "a", "w") as file:
        file.write("text")
    assert (tmp_path / "a").read_text() == "text"


def test_jit_returns_the_function_itself():
    assert mmcv.jit(len) is mmcv.jit(derivate=True, coderize=True)(len) is len


@pytest.mark.parametrize(
    ("requires", "present"), [(mmcv.requires_package, "json"), (mmcv.requires_executable, sys.executable)]
)
def test_prerequisites_are_checked_at_the_call(requires, present):
    assert requires(present)(len)("ab") == 2
    lacking = requires([present, "absent_thing"])(len)
    with pytest.raises(RuntimeError, match=r'"absent_thing".*"len"'):
        lacking("ab")


@pytest.mark.parametrize("make", [list, np.array, torch.tensor])
def test_comparing_dicts_and_attributes(make):
    held = dict(a=make([[1, 2]]), b="text")
    cases = [(dict(a=make([[1, 2]])), True), (dict(a=make([[1, 3]])), False), (dict(c=None), False)]
    for expected, answer in cases:
        assert mmcv.assert_dict_contains_subset(held, expected) is answer
        assert mmcv.assert_attrs_equal(SimpleNamespace(**held), expected) is answer


def test_comparing_keys():
    assert [mmcv.assert_dict_has_keys(dict(a=1, b=2), keys) for keys in ("a", "ac")] == [True, False]
    assert [mmcv.assert_keys_equal("ab", keys) for keys in ("ba", "a", "abc")] == [True, False, False]


def test_judging_layers():
    norms = [
        nn.BatchNorm2d(1),
        nn.SyncBatchNorm(1),
        nn.InstanceNorm1d(1),
        nn.GroupNorm(1, 1),
        nn.LayerNorm(1),
    ]
    assert all(map(mmcv.assert_is_norm_layer, norms))
    layer = nn.Linear(1, 1)
    assert not mmcv.assert_is_norm_layer(layer)
    for weight, bias, answer in [(0, 0, True), (0, 1, False), (-1, 0, False)]:
        nn.init.constant_(layer.weight, weight)
        nn.init.constant_(layer.bias, bias)
        assert mmcv.assert_params_all_zeros(layer) is answer


@pytest.mark.parametrize("start", ["", "python "])
def test_check_python_script(tmp_path, capsys, start):
    (tmp_path / "a.py").write_text("import sys; print(__name__, sys.argv[1:])")
    before = list(sys.argv)
    mmcv.check_python_script(f"{start}'{tmp_path}/a.py' 'x y'")
    assert (capsys.readouterr().out, sys.argv) == ("__main__ ['x y']\n", before)


def test_names_that_stand_for_torchs():
    from mmcv.utils.parrots_wrapper import _BatchNorm, _get_dataloader

    assert isinstance(nn.BatchNorm2d(1), _BatchNorm)
    assert _get_dataloader() == (torch.utils.data.DataLoader,) * 2
    assert torch.__version__ == mmcv.TORCH_VERSION
    assert mmcv.torch_meshgrid(torch.arange(2), torch.arange(3))[0].tolist() == [[0, 0, 0], [1, 1, 1]]
    assert not hasattr(mmfoundation.utils, "TORCH_VERSION")


def test_collect_env_adds_mmcvs_entries():
    from mmcv.utils.env import collect_env

    env = collect_env()
    assert collect_env is mmcv.collect_env is mmcv.utils.collect_env
    assert (env["MMCV"], env["MMCV Compiler"]) == (mmcv.__version__, mmcv.ops.get_compiler_version())
    assert env.items() > mmfoundation.collect_env().items()


@pytest.mark.parametrize(
    ("module", "name", "feature"),
    [
        ("device.npu", "NPUDataParallel", "Ascend"),
        ("device.mlu", "MLUDistributedDataParallel", "Cambricon"),
        ("device.ipu", "IPUDataLoader", "Graphcore"),
        ("device.mps", "MPSDataParallel", "MPS"),
        ("tensorrt", "TRTWraper", "TensorRT"),
        ("tensorrt", "load_tensorrt_plugin", "TensorRT"),
    ],
)
def test_unsupported_things_import_and_refuse_to_run(module, name, feature):
    found = getattr(importlib.import_module(f"mmcv.{module}"), name)
    with pytest.raises(NotImplementedError, match=f"does not support .*{feature}"):
        found(nn.Identity(), dim=0)


def test_what_repos_ask_before_choosing_a_back_end():
    from mmcv.onnx.symbolic import register_extra_symbolics

    register_extra_symbolics(11)
    assert mmcv.onnx.is_custom_op_loaded() is mmcv.tensorrt.is_tensorrt_plugin_loaded() is False
    assert mmcv.device.get_device() == ("cuda" if mmcv.IS_CUDA_AVAILABLE else "cpu")
