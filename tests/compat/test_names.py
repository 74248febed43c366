import importlib
import inspect
import pickle
import pkgutil
import sys
from unittest import mock

import mmcv
import pytest
import torch

import mmfoundation
from mmfoundation import checkpoint, cnn, config, fileio, image, parallel, registry
from mmfoundation.compat.table import HIDDEN, RENAMED, SOURCES

WIDER_UNDER_MMCV = {"collect_env", "multi_scale_deformable_attn_pytorch", "upfirdn2d"}


def imported(path):
    """What `from a.b import c` gives."""
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


@pytest.mark.parametrize(
    ("path", "ours"),
    [
        ("mmcv.Config", config.Config),
        ("mmcv.utils.config.ConfigDict", config.ConfigDict),
        ("mmcv.Registry", registry.Registry),
        ("mmcv.utils.registry.build_from_cfg", registry.build_from_cfg),
        ("mmcv.load", fileio.load),
        ("mmcv.fileio.handlers.base.BaseFileHandler", fileio.BaseFileHandler),
        ("mmcv.imread", image.imread),
        ("mmcv.parallel.collate", parallel.collate),
        ("mmcv.parallel.utils.is_module_wrapper", parallel.is_module_wrapper),
        ("mmcv.cnn.bricks.conv_module.ConvModule", cnn.ConvModule),
        ("mmcv.cnn.bricks.hswish.HSwish", cnn.HSwish),
        ("mmcv.runner.base_module.BaseModule", cnn.BaseModule),
        ("mmcv.runner.dist_utils.get_dist_info", parallel.get_dist_info),
        ("mmcv.runner.checkpoint._load_checkpoint", checkpoint.read_checkpoint),
    ],
)
def test_path_gives_our_object(path, ours):
    assert imported(path) is ours


def test_every_module_of_ours_is_reached_with_all_its_names():
    for info in pkgutil.walk_packages(mmfoundation.__path__, "mmfoundation."):
        name = info.name.replace("mmfoundation", "mmcv", 1)
        if name == "mmcv.version" or ".".join(name.split(".")[:2]) in HIDDEN:
            continue
        alias, ours = importlib.import_module(name), importlib.import_module(info.name)
        assert ours.__spec__.name == info.name
        for public in set(getattr(ours, "__all__", ())) - WIDER_UNDER_MMCV:
            assert getattr(alias, public) is getattr(ours, public) or inspect.ismodule(getattr(ours, public))


@pytest.mark.parametrize("name", sorted({*SOURCES, *RENAMED}))
def test_every_table_entry_can_be_star_imported(name):
    namespace, module = {}, importlib.import_module(name)
    exec(f"from {name} import *", namespace)
    assert namespace.keys() - {"__builtins__"} == set(module.__all__) != set()
    assert set(module.__all__) <= set(dir(module))


@pytest.mark.parametrize("name", ["_functions", "distributed_deprecated", "scatter_gather"])
def test_plain_module_is_ours_itself(name):
    ours = importlib.import_module(f"mmfoundation.parallel.{name}")
    assert importlib.import_module(f"mmcv.parallel.{name}") is ours
    assert getattr(mmcv.parallel, name) is ours


@pytest.mark.parametrize("path", ["parallel.collate", "ops.nms", "ops.roi_align"])
def test_function_outlives_the_import_of_its_module(path):
    module = importlib.import_module(f"mmcv.{path}")
    function = getattr(module, path.split(".")[-1])
    assert inspect.isfunction(function)
    assert imported(f"mmcv.{path}") is imported(f"mmfoundation.{path}") is function


def test_our_modules_gain_no_names():
    for module, name in [("runner", "checkpoint"), ("runner", "_load_checkpoint"), ("utils", "misc")]:
        imported(f"mmcv.{module}.{name}")
        assert not hasattr(importlib.import_module(f"mmfoundation.{module}"), name)
    for name, module in list(sys.modules.items()):
        if name.startswith("mmfoundation"):
            held = [value.__name__ for value in vars(module).values() if inspect.ismodule(value)]
            assert not [name for name in held if name.split(".")[0] == "mmcv"]


@pytest.mark.parametrize(
    "name", ["mmcv.ops.nope", "mmcv.compat", "mmcv.cnn.nope", "mmcv.utils.misc.nope", "mmcv.image.io.nope"]
)
def test_missing_module(name):
    with pytest.raises(ModuleNotFoundError) as caught:
        importlib.import_module(name)
    assert caught.value.name == name


def test_missing_name():
    with pytest.raises(AttributeError, match=r"'mmcv\.utils' has no attribute 'nope'"):
        mmcv.utils.nope  # noqa: B018
    with pytest.raises(ImportError, match="nope"):
        from mmcv.parallel import nope  # noqa: F401


@pytest.mark.parametrize(
    ("path", "ours"),
    [
        ("mmcv.imread", "mmfoundation.imread"),
        ("mmcv.image.io.imread", "mmfoundation.image.io.imread"),
        ("mmcv.parallel.collate", "mmfoundation.parallel.collate"),
        ("mmcv.utils.misc.is_str", "mmfoundation.utils.is_str"),
        ("mmcv.runner._load_checkpoint", None),
        ("mmcv.__version__", None),
    ],
)
def test_mocks_apply_and_are_undone(path, ours):
    def seen():
        return {imported(each) for each in (path, ours or path)}

    original = seen()
    with mock.patch(path) as outer:
        with mock.patch(path) as inner:
            assert seen() == {inner}
        assert seen() == {outer}
    assert seen() == original
    with pytest.MonkeyPatch.context() as patcher:
        patcher.setattr(path, "patched")
        assert seen() == {"patched"}
    assert seen() == original


def test_pickle_that_names_mmcv():
    assert pickle.loads(b"cmmcv.parallel.data_container\nDataContainer\n.") is parallel.DataContainer
    assert pickle.loads(b"cmmcv.utils.config\nConfigDict\n.") is config.ConfigDict


def test_scope_mmcv_means_ours():
    child = mmcv.Registry("wrappers", parent=mmcv.parallel.MODULE_WRAPPERS, scope="scope_test")
    assert child.get("mmcv.DataParallel").__name__ == "DataParallel"


def test_checkpoint_with_prefix(tmp_path):
    torch.save({"neck.w": 1, "head.w": 2}, tmp_path / "a.pth")
    assert mmcv.runner._load_checkpoint_with_prefix("head", tmp_path / "a.pth") == {"w": 2}


@pytest.mark.parametrize(
    ("text", "parsed"),
    [("1.3", (1, 3, 0, 0, 0, 0)), ("2.0.0rc1", (2, 0, 0, 0, "rc", 1)), ("1.post2", (1, 0, 0, 0, "post", 2))],
)
def test_parse_version_info(text, parsed):
    assert mmcv.parse_version_info(text) == parsed
