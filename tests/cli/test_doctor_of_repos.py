"""`mmfoundation doctor` on made-up repos."""

import pytest
from made_up import Environment, write_files

from mmfoundation.cli import main
from mmfoundation.compat.checkout import Checkout
from mmfoundation.compat.diagnosis.reading import read_for_problems

SOUND = {
    "nets/__init__.py": "from . import models",
    "nets/models.py": """
        from mmcv.utils import Registry
        try:
            import toy_optional
        except ImportError:
            pass
        MODELS = Registry('toys')

        @MODELS.register_module()
        class Net:
            def __init__(self, width): ...
    """,
    "demo/show.py": "import toy_viewer",
    "tools/train.py": "import nets\nraise SystemExit('it trains')",
    "configs/net.py": "model = dict(type='Net', width=1)",
}
BROKEN = {
    "nets/__init__.py": "from . import layers, models",
    "nets/layers.py": """
        from collections import Sized
        import mmcv, toy_unknown.inner
        from mmcv.cnn import ConvModuel
        from mmcv.runner import PaviLoggerHook
        from mmcv.nowhere import thing
        from yacs.config import CfgNode
        from . import roi_ext

        class Layer(ConvModuel):
            @toy_unknown.inner.decorator(1)
            def forward(self):
                return mmcv.image.imwobble(1)
    """,
    "setup.py": "setup(ext_modules=[make_cuda_ext(name='roi_ext', module='nets')])",
    "configs/net.py": "model = dict(type='Net', depth=1)\ncustom_hooks = [dict(type='LostHook')]",
}


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


def test_a_sound_fork(env, tmp_path):
    status, said = env.mmfoundation("doctor", write_files(tmp_path / "fork", SOUND), "configs/net.py")
    assert (status, said.splitlines()[-1]) == (0, "All is well.")
    assert "Not needed to train: The package toy_viewer is not installed (demo/show.py:1)" in said
    assert "toy_optional" not in said


def test_one_run_names_everything_with_its_remedy(env, tmp_path):
    fork = write_files(tmp_path / "fork", SOUND | BROKEN)
    status, said = env.mmfoundation("doctor", fork, fork / "configs/net.py")
    problems = said.partition("\nProblems\n")[2].splitlines()
    expected = [
        ("repairs do not reach", f"mmfoundation install '{fork}'"),
        ("package toy_unknown is not installed (nets/layers.py:2)", "we do not know which distribution"),
        ("mmcv.cnn.ConvModuel is missing", "use ConvModule"),
        ("mmcv.runner.PaviLoggerHook fails when it is called", "TensorBoard"),
        ("mmcv.nowhere is missing", "copy it into the repo"),
        ("package yacs is not installed", "mmfoundation install 'yacs'"),
        ("extension roi_ext is not built", f"-e '{fork}'"),
        ("mmcv.image.imwobble is missing (nets/layers.py:12)", "copy it into the repo"),
        ("net.py: TypeError", "unexpected keyword argument 'depth'"),
        ("no registry has LostHook", "custom_imports"),
    ]
    assert status == 1
    assert len(problems) == len(expected), said
    for problem, parts in zip(problems, expected, strict=True):
        assert all(part in problem for part in parts), problem


def test_an_installed_toolbox_that_does_not_import_and_a_repair_that_misses(env):
    files = {"mmseg/__init__.py": "__version__ = '0.30.0'", "mmseg/models/__init__.py": "import ftfy"}
    write_files(env.packages, files)
    checks = "doctor._show_repairs(); print(*doctor._repo_checks.check_installed())"  # without the ops
    _, said = env.python("-c", f"from mmfoundation.cli import doctor; {checks}")
    assert "several processes without a GPU' matched 0 of 1 times in utils/util_distribution.py" in said
    assert "mmseg.models: ModuleNotFoundError: No module named 'ftfy'" in said
    assert said.endswith("To mend it: mmfoundation install 'ftfy'")


@pytest.mark.parametrize(
    ("args", "cause"), [(["nowhere"], "not a folder"), ([".", "none.py"], "no config none.py")]
)
def test_refusals(capsys, args, cause):
    assert main(["doctor", *args]) == 1
    assert cause in capsys.readouterr().err


def test_a_class_may_have_the_name_of_an_extension(tmp_path):
    files = {
        "nets/__init__.py": "from .attention import Sampling",
        "nets/attention.py": "class Sampling: ...",
        "nets/fast.py": "import Sampling",
        "ops/setup.py": "setup(ext_modules=[CUDAExtension('Sampling', [])])",
    }
    (finding,) = read_for_problems(Checkout(write_files(tmp_path, files)))
    assert "extension Sampling is not built (nets/fast.py:1)" in finding.text
