"""Each general repair, on a few lines of the kind that repos have. The repaired lines are run."""

import argparse
import ast
import functools
import os
import pickle
import pkgutil
import random
import subprocess
import sys
import textwrap
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

from mmfoundation.compat import runtime
from mmfoundation.compat.repairs.engine import apply_repairs
from mmfoundation.compat.repairs.general import GENERAL
from mmfoundation.compat.repairs.repair import fingerprint, rewrite, within, wrap
from mmfoundation.runner import Fp16OptimizerHook


def repair(text, repairs=GENERAL):
    repaired = apply_repairs(textwrap.dedent(text).lstrip("\n"), repairs)
    assert not apply_repairs(repaired.after.text, repairs).counts
    return repaired


def run(text, repairs=GENERAL, **names):
    exec(repair(text, repairs).compile("repo.py"), names)
    return SimpleNamespace(**names)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import numpy as xp; got = xp.zeros(1, xp.float).dtype", np.float64),
        ("from numpy import int as whole, pi; got = whole(pi)", 3),
        ("import numpy\ndef f(int): return numpy.int(int)\ngot = f(2.5)", 2),
        ("import numpy as np; got = (np\n    .int)(2.5), f'{np.int(1.5)}é', np.NINF", (2, "1é", -np.inf)),
        ("import numpy as np; got = np.in1d([[1, 2]], [2]).tolist(), np.trapz([1, 3])", ([False, True], 2)),
        ("import numpy as np; got = np.fromstring(np.uint8([7]).tostring(), np.uint8)[0]", 7),
        ("import numpy as np; got = np.array([1], ndmin=2, copy=False).shape", (1, 1)),
        ("import numpy as np; got = np.vstack(np.ones(2) for _ in range(3)).shape", (3, 2)),
        (
            "from collections import (\n  OrderedDict,\n  Mapping)\ngot = issubclass(OrderedDict, Mapping)",
            True,
        ),
        ("import collections; got = isinstance([], collections.Iterable)", True),
        (
            "from torch._six import inf, string_classes; got = isinstance('', string_classes), inf",
            (True, np.inf),
        ),
        ("import torch._six; got = isinstance({}, torch._six.container_abcs.Mapping)", True),
        ("import torch; got = torch.symeig(torch.eye(2) * 3)[0].tolist()", [3, 3]),
        ("import inspect; got = inspect.getargspec(lambda a, **b: 0).keywords", "b"),
        ("from matplotlib import cm; got = cm.get_cmap('gray', 5).N", 5),
        ("import yaml; got = yaml.load('a: 1')", {"a": 1}),
        ("from yapf.yapflib.yapf_api import FormatCode; got = FormatCode('a=1', verify=True)[0]", "a = 1\n"),
        ("import random; got = sorted(random.sample({1, 2}, 2))", [1, 2]),
        (
            "import random, numpy; random.seed(numpy.int64(5)); got = random.random()",
            random.Random(5).random(),
        ),
        (
            "from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg\n"
            "from matplotlib.figure import Figure\n"
            "canvas = FigureCanvasAgg(Figure((2, 1), 1, facecolor='r')); canvas.draw()\n"
            "got = canvas.tostring_rgb()",
            b"\xff\0\0" * 2,
        ),
    ],
)
def test_what_was_dropped(text, expected):
    assert run(text).got == expected


@pytest.mark.parametrize(
    "text",
    [
        "import numpy as np; self.np.int; 'np.int'  # np.int",
        "import jax.numpy as np; np.int",
        "import numpy as np\ndef f(np): return np.int",
        "import numpy as np; np.int = int",
        "from .collections import Sequence",
        "import json as torch; torch.load(file)",
        "import torch; torch.load(file, weights_only=False)",
        "parser.add_argument('--local_rank', '--local-rank')",
        "parser.add_argument('--local_rank'); parser.add_argument('--local-rank', dest='local_rank')",
        "import torch\nif torch.cuda.is_available(): model.cuda()",
        "factories = {'cuda': 1}; is_gpu = device == 'cuda'; autocast(device_type='cuda')",
        "print np.int",
    ],
)
def test_what_only_looks_like_a_fault(text):
    assert repair(text).after.text == text


def test_a_side_import_fails_only_when_it_is_used():
    module = run("""
        from poseval import helpers
        import poseval.metrics
        try:
            import poseval as optional
        except ImportError:
            optional = None
    """)
    assert module.optional is None
    for function in module.helpers, module.helpers.load, module.poseval.metrics.score:
        with pytest.raises(NotImplementedError, match="poseval is not installed"):
            function()


def test_either_spelling_of_local_rank():
    parser = argparse.ArgumentParser()
    run('parser.add_argument(\n  "--local_rank",\n  type=int)', parser=parser)
    assert [parser.parse_args([f"--local{mark}rank=3"]).local_rank for mark in "-_"] == [3, 3]


@pytest.mark.parametrize(
    "call", ["torch.load(file, 'cpu')", "load(open(file, 'rb'))", "next(map(load, [file]))"]
)
def test_torch_load_takes_old_checkpoints_and_runs_no_code(tmp_path, call):
    text, file = f"import torch\nfrom torch import load\ngot = {call}", tmp_path / "old.pth"
    torch.save({"best": np.float64(0.5)}, file)
    assert run(text, file=file).got == {"best": 0.5}
    torch.save({"hook": os.getcwd}, file)
    with pytest.raises(pickle.UnpicklingError, match="getcwd"):
        run(text, file=file)


CUDA = """
    import torch
    from torch.cuda import current_device

    class Net(torch.nn.Linear):
        def cuda(self, device=None):
            return super().cuda(device)

    def make(size, device='cuda:0'):
        return torch.ones(size, device=device)

    torch.cuda.set_device(0)
    made = [
        make(1), (make(1) + 1).cuda(non_blocking=True).cuda(), make(1).to('cuda'), make(1).to(f'cuda:{0}'),
        make(1).to(torch.device('cuda', 0)), torch.cuda.FloatTensor([1]),
        torch.ones(1, device=current_device()), Net(1, 1).cuda().weight,
    ]
    torch.cuda.synchronize()
"""


def test_cuda_gives_way_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert {tensor.device.type for tensor in run(CUDA).made} == {"cpu"}


def test_cuda_stays_where_there_is_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    model = mock.Mock()
    run("model.cuda(1); model.to('cuda:1'); model.wrap(device_ids=[1])", model=model)
    assert model.mock_calls == [mock.call.cuda(1), mock.call.to("cuda:1"), mock.call.wrap(device_ids=[1])]


@pytest.mark.parametrize("has_gpu", [False, True])
@pytest.mark.filterwarnings("ignore:There is no GPU")
def test_float16_is_for_a_gpu(monkeypatch, has_gpu):
    runner, model = mock.Mock(), torch.nn.Identity()
    model.fp16_enabled = False
    hooks = [Fp16OptimizerHook(dict(max_norm=1)), Fp16OptimizerHook(dtype="bfloat16")]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has_gpu)
    text = """
        from mmcv.runner import wrap_fp16_model
        wrap_fp16_model(model)
        for hook in *hooks, dict(type='Fp16OptimizerHook', loss_scale=8):
            runner.register_training_hooks(None, hook)
    """
    run(text, runner=runner, model=model, hooks=hooks)
    half, brain, config = (call.args[1] for call in runner.register_training_hooks.mock_calls)
    assert (model.fp16_enabled, half is hooks[0], "loss_scale" in config) == (has_gpu,) * 3
    assert (half.grad_clip, brain) == (dict(max_norm=1), hooks[1])


@pytest.mark.parametrize(
    ("epochs", "last", "switches"),
    [(range(10), 3, [6]), (range(8, 10), 3, [8]), (range(6, 10), 3, [6]), (range(10), 15, []), ([5], 15, [])],
)
def test_a_resumed_run_switches_once_if_an_unbroken_one_would_have(epochs, last, switches):
    hook = run("""
        class Hook:
            def before_train_epoch(self, runner):
                if (runner.epoch + 1) == runner.max_epochs - self.num_last_epochs:
                    self.switches.append(runner.epoch)
    """).Hook()
    hook.num_last_epochs, hook.switches = last, []
    for epoch in epochs:
        hook.before_train_epoch(SimpleNamespace(epoch=epoch, max_epochs=10))
    assert hook.switches == switches


@pytest.mark.parametrize(
    ("text", "is_for_the_fork"),
    [
        ("from pycocotools.coco import COCO\nCOCO().get_cat_ids()", True),
        ("import pycocotools\nassert pycocotools.__version__ >= '12.0.2'", True),
        ("from pycocotools.coco import COCO\nCOCO().getCatIds()", False),
        ("from pycocotools.coco import COCO\nclass Mine(COCO):\n  def f(self): self.cat_img_map = 1", False),
    ],
)
def test_only_code_for_mmpycocotools_gets_its_stand_in(text, is_for_the_fork):
    assert ("stand_ins.mmpycocotools" in repair(text).after.text) == is_for_the_fork


def test_a_rewrite_goes_by_syntax_and_keeps_the_meaning_of_its_parts():
    halve = rewrite("why", "half($x, 'of', $x)", "$x * {{math:cos}}(0) / 2")
    text = """
        _cos = 'taken'
        got = half(1 + 3,  # the same twice
                   "of", 1+3), half('{{a:b}}' != '$x', 'of', '{{a:b}}' != '$x'), _cos
    """
    assert run(text, [halve]).got == (2, 0.5, "taken")
    assert not repair("half(1, 'of', 2)", [halve]).counts
    assert repair(repair(text, [halve]).after.text, [halve]).count_mended(halve) == 2


def test_a_wrapper_lies_under_the_other_decorators_and_tracebacks_stay_true():
    text = """
        from __future__ import annotations
        class Other:
            def size(): return 0
        class Box:
            @staticmethod
            def size(side):
                return [side]
        def fail():
            raise KeyError
    """
    module = run(text, [wrap("why", "Box.size", functools.cache)])
    assert module.Box.size(1) is module.Box.size(1)
    assert not hasattr(module.Other.size, "cache_info")
    with pytest.raises(KeyError) as raised:
        module.fail()
    assert raised.traceback[-1].lineno + 1 == 9


def test_what_repaired_code_imports_needs_no_optional_library():
    names = [module.name for module in pkgutil.iter_modules(runtime.__path__, f"{runtime.__name__}.")]
    source = f"""
import importlib.metadata, sys
sys.modules.update(dict.fromkeys(["matplotlib", "mmengine", "onnx", "transformers"]))
importlib.metadata.version = None
import {", ".join(names)}
"""
    subprocess.run([sys.executable, "-c", f"import torch\n{source}"], check=True)


def test_a_change_within_a_function_spares_its_neighbours_and_a_forks_version_of_it():
    known = "def double(x, times=2):\n    return x * times\n"
    change = within("double", fingerprint(ast.parse(known).body[0]), rewrite("why", "$a * $b", "$b * $a"))
    restyled = 'def double(x: int, times=2):\n    """Twice."""\n    return (x *\n  times)  # so\n'
    after = repair(f"{restyled}other = 3 * 4\n", [change]).after.text
    assert "times * x" in after
    assert "3 * 4" in after
    for old, new in ("=2", "=3"), ("x * times", "x * times + 0"), ("x * times", "x * x"), ("(x, ", "(y, x, "):
        assert not repair(known.replace(old, new), [change]).counts
