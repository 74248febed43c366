import importlib
import pickle
from unittest import mock

import pytest
from torch import nn

from mmfoundation import ops
from mmfoundation.compat.placeholders import why_not_provided
from mmfoundation.registry import Registry

both_names = pytest.mark.parametrize("package", ["mmfoundation.ops", "mmcv.ops"])


def imported(module, name):
    namespace = {}
    exec(f"from {module} import {name}", namespace)
    return namespace[name]


def test_a_class_can_be_subclassed_and_registered():
    from mmcv.runner import PaviLoggerHook

    blocks = Registry("blocks")

    @blocks.register_module()
    class Block(nn.Linear, PaviLoggerHook): ...

    assert "TensorBoard" in why_not_provided(Block)
    with pytest.raises(NotImplementedError, match="TensorBoard"):
        blocks.build(dict(type="Block", in_features=1, out_features=1))


@pytest.mark.parametrize(
    ("module", "name", "cause"),
    [
        ("mmcv.ops.sparse_ops", "get_indice_pairs", "use a layer"),
        ("mmcv._ext", "knn_forward", "knn_forward is not provided"),
        ("mmcv.runner.hooks.logger.pavi", "PaviLoggerHook", "TensorBoard"),
        ("mmcv.fileio.file_client", "PetrelBackend", "fsspec"),
        ("mmcv.tensorrt.tensorrt_utils", "torch_dtype_from_trt", "TensorRT"),
    ],
)
def test_further_placeholders(module, name, cause):
    thing = imported(module, name)
    assert cause in why_not_provided(thing)
    assert pickle.loads(pickle.dumps(thing)) is thing
    with pytest.raises(NotImplementedError, match=cause):
        thing.apply(1)
    assert not hasattr(importlib.import_module(module), "__wrapped__")


@pytest.mark.parametrize("thing", [ops.nms, ops.RoIAlign, ops, None, mock.Mock()])
def test_other_things_are_no_placeholders(thing):
    assert why_not_provided(thing) is None


@both_names
def test_other_names_fail_as_usual(package):
    with pytest.raises(ImportError, match="cannot import name 'nope'"):
        exec(f"from {package} import nope")
    with pytest.raises(AttributeError, match=f"'{package}' has no attribute 'nope'"):
        importlib.import_module(package).nope  # noqa: B018


@both_names
def test_user_can_replace_an_op(package, monkeypatch):
    monkeypatch.setattr(f"{package}.knn", len, raising=False)
    namespace = {}
    exec(f"from {package} import knn", namespace)
    assert namespace["knn"] is len
