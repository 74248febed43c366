"""The repairs' machinery, on a made-up fork. tests/downstream has the real repos."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from made_up import write_files

import mmfoundation
from mmfoundation.cli import doctor, main

ROOT = Path(mmfoundation.__file__).parents[1]
PATH = os.pathsep.join(map(str, [ROOT / "mmfoundation/compat/top_level", ROOT, "."]))

FORK = {
    "mmpose/__init__.py": """
import mmcv
mmcv_maximum_version = '1.5.0'
assert mmcv.__version__ <= mmcv_maximum_version
""",
    "mmpose/sizes.py": """
def whole(number):
    return np.int(number)
""",
    "mmpose/sound.py": "text = 'np.int64, jnp.int'",
    "mmdet/__init__.py": "",
    "mmdet/early.py": """
def hidden(function):
    return lambda *args: function(*args)

class Box:
    @hidden
    def side(self):
        return np.int(2.5)
""",
    "mmdet/first.py": """
import mmcv
def whole(number):
    return np.int(number)
""",
    "mmdet/apis/inference.py": """
def infer(model):
    if model:
        pass
    else:
        for m in model.modules():
            assert not isinstance(
                m, RoIPool
            ), 'Not here.'
    raise KeyError('the last line')
""",
    "mmcv_custom/__init__.py": "from .checkpoint import load_checkpoint",
    "mmcv_custom/checkpoint.py": """
import mmcv, torch

def _load_checkpoint(filename, map_location=None):
    if filename.startswith('open-mmlab://'):
        filename = mmcv.load(mmcv.__path__[0] + '/model_zoo/open_mmlab.json')[filename[13:]]
    checkpoint = torch.load(filename, map_location=map_location)
    return checkpoint

def load_checkpoint(filename):
    checkpoint = _load_checkpoint(filename, 'cpu')
    return checkpoint
""",
    "tools/train.py": """
import argparse, pickle
print('started')
import mmcv

class Job:
    pass

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument('--local_rank', type=int, default=0)
    print(parser.parse_args().local_rank, type(pickle.loads(pickle.dumps(Job()))) is Job)

if __name__ == '__main__':
    main()
""",
}


@pytest.fixture
def fork(tmp_path):
    return write_files(tmp_path, FORK)


@pytest.fixture
def python(fork):
    def run(*args, **variables):
        settings = {"PYTHONPATH": PATH, "PYTHONDONTWRITEBYTECODE": "", "XDG_CACHE_HOME": str(fork / ".cache")}
        env = os.environ | settings | variables
        done = subprocess.run([sys.executable, *args], cwd=fork, env=env, capture_output=True, text=True)
        return done.stdout.strip() if done.returncode == 0 else done.stderr

    return run


WHOLE = "from mmpose import sizes, sound; print(sizes.whole(3.5), sound.text)"


def test_repairs_stay_out_of_the_files_and_the_bytecode_cache(python, fork):
    assert python("-c", WHOLE) == "3 np.int64, jnp.int"
    assert "NameError" in python("-c", WHOLE, MMFOUNDATION_REPAIRS="0")
    assert list(fork.glob("mmpose/__pycache__/sizes.*.pyc"))
    assert python("-c", WHOLE).startswith("3")
    assert (fork / "mmpose/sizes.py").read_text() == FORK["mmpose/sizes.py"].lstrip()
    assert "MMFOUNDATION_REPAIRS must be 0 or 1" in python("-c", WHOLE, MMFOUNDATION_REPAIRS="no")


def test_only_the_fork_sees_the_version_that_it_asks_for(python):
    assert python("-c", "import mmpose, mmcv; print(mmcv.__version__)") == "1.7.0"
    assert "AssertionError" in python("-c", "import mmpose", MMFOUNDATION_MMCV_VERSION="1.6.0")


def test_a_traceback_names_the_right_line_after_lines_are_taken_out(python):
    error = python("-c", "import mmcv; from mmdet.apis.inference import infer; infer(None)")
    assert "line 9, in infer\n    raise KeyError('the last line')" in error


def test_modules_that_were_imported_before_mmcv_or_import_it(python):
    source = "from mmdet.early import Box; from mmdet.first import whole; print(Box().side(), whole(4.5))"
    assert python("-c", source + "; import mmdet; print(type(mmdet).__name__)") == "2 4\nmodule"


def test_a_script_is_repaired_and_runs_once(python):
    assert python("tools/train.py", "--local-rank=1") == "started\n1 True"
    assert "unrecognized" in python("tools/train.py", "--local-rank=1", MMFOUNDATION_REPAIRS="0")


SCRIPT = """
'''Its docstring.'''
from collections import Sized
import multiprocessing, sys, beside, mmcv

def work():
    return Sized.__name__

if __name__ == '__main__':
    with multiprocessing.get_context('spawn').Pool(1) as pool:
        print(pool.apply(work), __doc__, __spec__, __file__.endswith('tools/show.py'), sys.argv)
    raise KeyError('the last line')
"""


def test_a_script_is_repaired_from_its_first_line_and_runs_as_python_runs_it(fork):
    write_files(fork, {"tools/show.py": SCRIPT, "tools/beside.py": ""})
    done = subprocess.run([sys.executable, "tools/show.py", "-x"], cwd=fork, capture_output=True, text=True)
    assert done.stdout == "Sized Its docstring. None True ['tools/show.py', '-x']\n"
    assert "show.py\", line 11, in <module>\n    raise KeyError('the last line')" in done.stderr


def test_unrelated_code_is_left_alone_and_loads_nothing_of_ours(python, fork):
    old = "from collections import Sized"
    write_files(fork, {"other/tools/run.py": old, "mmunknown/__init__.py": old, "library.py": old})
    for args in ["other/tools/run.py"], ["-c", "import mmunknown"], ["-c", "import mmcv, library"]:
        assert "cannot import name 'Sized'" in python(*args)
    assert python("-c", "import json, mmap, sys; print('mmfoundation' in sys.modules)") == "False"


@pytest.mark.parametrize(
    ("version", "angle"), [("0.3.4", "1"), ("0.2.0", "2"), ("1.0.0rc1", "2"), ("7.0", "2")]
)
def test_a_repos_own_repair_keeps_to_its_versions(python, fork, version, angle):
    head = "class self:\n    separate_angle, seprate_angle = 1, 2\nprint(self.seprate_angle)"
    files = {
        "__init__.py": "",
        "version.py": "__version__ = '0.3.4'",
        "models/dense_heads/csl_rotated_fcos_head.py": head,
    }
    write_files(fork / "mmrotate", files)
    command = "-m", "mmrotate.models.dense_heads.csl_rotated_fcos_head"
    assert python(*command) == "1"  # which fills the cache
    write_files(fork, {"mmrotate/version.py": f"__version__ = '{version}'"})
    assert python(*command) == angle


def test_the_cache_follows_the_file_and_may_be_damaged_or_unwritable(python, fork):
    assert python("-c", WHOLE).startswith("3 ")
    (fork / "mmpose/sizes.py").write_text("def whole(number): return np.int(-number)")
    assert python("-c", WHOLE).startswith("-3 ")
    entries = list(fork.glob(".cache/mmfoundation/repairs/*"))
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:25])
    assert python("-c", WHOLE).startswith("-3 ")
    assert python("-c", WHOLE, XDG_CACHE_HOME=str(fork / "mmpose/sizes.py")).startswith("-3 ")


def test_stand_ins_answer_a_repo_only_and_the_real_module_wins(python, fork):
    files = {
        "mmdet/uses.py": "import pkg_resources; print(pkg_resources.get_distribution('pytest>=1').version)",
        "site-packages/library.py": "from importlib.util import find_spec; print(find_spec('apex'))",
        "real/apex.py": "print('real')",
    }
    write_files(fork, files)
    assert python("-c", "import mmdet.uses") == pytest.__version__
    assert python("-c", "import mmcv, sys; sys.path += ['site-packages']; import library") == "None"
    assert python("-c", "import mmcv, sys; sys.path += ['real']; import apex") == "real"
    source = (
        "import mmcv, apex.amp, MultiScaleDeformableAttention as op; print(apex.amp.__name__, op.__name__)"
    )
    assert [name.split(".")[2] for name in python("-c", source).split()] == ["stand_ins"] * 2


def test_a_spawned_worker(python):
    source = "import multiprocessing as m; from mmpose.sizes import whole; "
    assert python("-c", source + "print(m.get_context('spawn').Pool(1).apply(whole, [7.5]))") == "7"


def test_a_forks_own_checkpoint_loader(python, fork):
    (fork / "open_mmlab.json").write_text('{"mine": "old.pth"}')
    source = """
import mmcv_custom, numpy, torch
torch.save({"meta": {"best": numpy.float64(0.5)}}, "old.pth")  # which torch.load refuses
print(mmcv_custom.load_checkpoint("open-mmlab://mine")["meta"]["best"])
"""
    assert python("-c", source, MMCV_HOME=str(fork)).endswith("0.5")


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n# é\n{text}".encode("latin-1"),
    ],
    ids=["plain", "unended", "windows", "latin-1"],
)
def test_the_diff_applies_and_leaves_nothing_to_repair(python, fork, capsysbinary, saved):
    source = FORK["mmpose/sizes.py"]
    (fork / "mmpose/sizes.py").write_bytes(saved(source))
    assert python("-c", WHOLE).startswith("3")

    assert main(["repair", str(fork)]) == 0
    subprocess.run(["git", "apply"], input=capsysbinary.readouterr().out, cwd=fork, check=True)
    assert (fork / "mmpose/sizes.py").read_bytes() == saved(source.replace("np.int", "int"))
    assert main(["repair", str(fork)]) == 0
    assert capsysbinary.readouterr().out == b""


def test_repair_wants_a_folder(tmp_path, capsys):
    assert main(["repair", str(tmp_path / "nowhere")]) == 1
    assert "nowhere is not a folder" in capsys.readouterr().err


def test_doctor_lists_the_repairs_in_force(fork, monkeypatch, capsys):
    monkeypatch.syspath_prepend(fork)
    doctor._show_repairs()
    listed = " ".join(capsys.readouterr().out.split())
    assert f"mmpose {fork / 'mmpose'} in 1 file numpy has dropped np.int" in listed
    assert "tostring_rgb" not in listed

    monkeypatch.setenv("MMFOUNDATION_REPAIRS", "0")
    doctor._show_repairs()
    assert "np.int" not in capsys.readouterr().out
