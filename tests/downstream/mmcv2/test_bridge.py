"""mmfoundation's registries, modules and files beside the real mmengine."""

import os
import pickle
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import mmcv
import mmengine
import numpy as np
import pytest
import torch
from mmengine import DefaultScope, model
from mmengine.runner import CheckpointLoader
from torch import nn

from mmfoundation import cnn, ops, transforms
from mmfoundation.cnn.bricks import transformer

TOY = mmengine.Registry("model", parent=mmengine.MODELS, scope="toy")


@TOY.register_module("ReLU")
class ToyReLU(nn.ReLU): ...


@TOY.register_module()
class ToyConv(nn.Conv2d): ...


def test_mmengine_builds_our_very_classes():
    for name, ours in dict(FFN=transformer.FFN, ConvModule=cnn.ConvModule, DCN=ops.DeformConv2dPack).items():
        assert mmengine.MODELS.get(name) is TOY.get(name) is mmengine.MODELS.module_dict[name] is ours
    assert mmcv.TRANSFORMS is mmcv.transforms.TRANSFORMS is mmengine.TRANSFORMS
    assert type(mmcv.TRANSFORMS.build(dict(type="mmcv.Resize", scale=3))) is transforms.Resize

    late = transforms.TRANSFORMS.register_module("Late", module=lambda: "built")
    assert mmengine.TRANSFORMS.get("Late") is late


def test_our_builders_honour_the_default_scope():
    with DefaultScope.overwrite_default_scope("toy"):
        block = cnn.ConvModule(1, 1, 1, conv_cfg=dict(type="ToyConv"))
        assert "ToyConv" in cnn.CONV_LAYERS
    assert (type(block.conv), type(block.activate)) == (ToyConv, ToyReLU)
    for cfg in dict(type="toy.ReLU"), dict(type="ReLU", _scope_="toy"):
        assert type(cnn.build_activation_layer(cfg)) is ToyReLU
    with DefaultScope.overwrite_default_scope("mmengine"):
        assert type(cnn.ConvModule(1, 1, 1).activate) is nn.ReLU
        with pytest.raises(KeyError, match="ToyConv is not in the conv layer registry"):
            cnn.build_conv_layer(dict(type="ToyConv"), 1, 1, 1)
        assert cnn.CONV_LAYERS.get("os") is None


def test_two_kinds_of_layer_may_still_share_a_name():
    cnn.ACTIVATION_LAYERS.register_module("Twin", module=nn.Tanh)
    cnn.PLUGIN_LAYERS.register_module("Twin", module=nn.Identity)
    assert (cnn.ACTIVATION_LAYERS.get("Twin"), cnn.PLUGIN_LAYERS.get("Twin")) == (nn.Tanh, nn.Identity)


def test_wrappers_build_the_transforms_of_the_repo_in_use():
    from mmdet.datasets.transforms import Resize

    with DefaultScope.overwrite_default_scope("mmdet"):
        pipeline = transforms.Compose([dict(type="RandomChoiceResize", scales=[(4, 4)])])
    assert type(pipeline.transforms[0].resize) is Resize


@pytest.mark.parametrize(("outer", "middle"), [(model, cnn), (cnn, model)])
def test_init_cfg_runs_through_both_kinds_of_module(outer, middle, tmp_path):
    def constant(val):
        return dict(type="Constant", layer="Linear", val=val)

    torch.save({"state_dict": {"head.0.weight": torch.full((1, 1), 4.0)}}, tmp_path / "head.pth")
    loads = dict(type="Pretrained", checkpoint=str(tmp_path / "head.pth"), prefix="head.")
    inner = outer.Sequential(nn.Linear(1, 1), init_cfg=constant(3))
    top = outer.Sequential(
        nn.Linear(1, 1),
        middle.Sequential(nn.Linear(1, 1), inner, init_cfg=constant(2)),
        middle.Sequential(nn.Linear(1, 1), init_cfg=[constant(5), loads]),
        init_cfg=constant(1),
    )
    top.init_weights()
    assert [layer.weight.item() for layer in top.modules() if isinstance(layer, nn.Linear)] == [1, 2, 3, 4]
    assert inner.is_init


@pytest.mark.parametrize(
    ("registry", "kind"), [(cnn.INITIALIZERS, model), (mmengine.WEIGHT_INITIALIZERS, cnn)]
)
def test_an_initialiser_from_one_library_serves_the_other(registry, kind):
    @registry.register_module(f"Sevens_{registry.scope}")
    class Sevens:
        def __call__(self, module):
            nn.init.constant_(module[0].weight, 7)

    module = kind.Sequential(nn.Linear(1, 1), init_cfg=dict(type=f"Sevens_{registry.scope}"))
    module.init_weights()
    assert module[0].weight.item() == 7


def test_a_storage_backend_that_mmengine_has():
    @mmengine.fileio.register_backend("album")
    class Album(mmengine.fileio.BaseStorageBackend):
        def get(self, filepath):
            return b"P5 1 1 255 " + filepath.encode()

        get_text = get

    assert mmcv.imread("A", "grayscale", backend_args=dict(backend="album")).tolist() == [[ord("A")]]


@pytest.fixture(params=["file", "web"])
def place(request, tmp_path, monkeypatch):
    """How the name of a file in `tmp_path` starts."""
    if request.param == "file":
        yield tmp_path
        return
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_mmengine_reads_its_checkpoints_and_no_code(place, tmp_path):
    hub = mmengine.MessageHub("saved")
    for loss in (1.0, 3.0):
        hub.update_scalar("loss", loss)
    torch.save(dict(message_hub=hub.state_dict(), meta=dict(sigmas=np.ones(2))), tmp_path / "own.pth")
    checkpoint = CheckpointLoader.load_checkpoint(f"{place}/own.pth")
    assert checkpoint["message_hub"]["log_scalars"]["loss"].statistics("mean") == 2

    torch.save(dict(meta=os.getcwd), tmp_path / "code.pth")
    with pytest.raises(pickle.UnpicklingError, match="could run code"):
        CheckpointLoader.load_checkpoint(f"{place}/code.pth")


def test_mmengine_knows_that_the_ops_are_there():
    layer = ops.DeformConv2dPack(1, 1, 1)
    cfg = dict(optimizer=dict(type="SGD", lr=1), paramwise_cfg=dict(dcn_offset_lr_mult=0.25))
    groups = mmengine.optim.build_optim_wrapper(layer, cfg).optimizer.param_groups
    assert [group["lr"] for group in groups] == [1, 0.25, 0.25]


def test_dab_detrs_learned_activation_is_optimized_once_and_loads_from_mmcv_2s_keys():
    ffn = transformer.FFN(2, 3, act_cfg=dict(type="PReLU"))
    cfg = dict(optimizer=dict(type="SGD", lr=1), paramwise_cfg=dict(bias_lr_mult=2))
    groups = mmengine.optim.build_optim_wrapper(ffn, cfg).optimizer.param_groups
    assert [group["params"][0].shape for group in groups] == [(3, 2), (3,), (1,), (2, 3), (2,)]

    weights = {f"layers.{key}": torch.ones_like(value) for key, value in ffn.layers.state_dict().items()}
    mmengine.runner.load_state_dict(ffn, weights, strict=True)
    assert ffn.activate.weight.item() == 1


CHECKS = """
import mmcv, mmengine
assert 'torch' not in sys.modules
assert mmengine.TRANSFORMS.get('Resize') is mmcv.Resize
assert mmcv.__version__ == '2.1.0'
assert mmengine.Config.fromfile('child.py').default_scope == 'mmdet'
"""


@pytest.mark.parametrize("first", ["import mmcv; mmcv.__version__", "import mmengine", "import mmdet"])
def test_any_order_of_imports_without_the_startup_hook(first, tmp_path):
    (tmp_path / "child.py").write_text("_base_ = 'mmdet::_base_/default_runtime.py'")
    # -S leaves out the .pth files.
    path = os.pathsep.join([*sys.path, os.path.dirname(mmcv.__file__)])
    command = [sys.executable, "-S", "-c", f"import sys\n{first}\n{CHECKS}"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)


def test_mmengine_is_repaired_before_anything_imports_mmcv(tmp_path):
    (tmp_path / "child.py").write_text("_base_ = 'mmpose::_base_/default_runtime.py'")
    source = (
        "import sys; assert 'mmcv' not in sys.modules; import mmengine; mmengine.Config.fromfile('child.py')"
    )
    subprocess.run([sys.executable, "-c", source], cwd=tmp_path, check=True)
