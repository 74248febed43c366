"""`mmfoundation install` with the real pip, on an index of made-up releases."""

import json
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from made_up import Environment, write_files

from mmfoundation.cli import main
from mmfoundation.compat.checkout import Checkout
from mmfoundation.compat.installing import needs, pip, unbuildable

INDEX = {
    "mmtoy-1.0": ["chumpy", "mmcv-full<1.5", "mmbase<2", "toy-augment", "toy-absent; extra == 'all'"],
    "mmbase-1.0": ["opencv-python", "mmengine<0.2; extra == 'mim'"],
    "mmbase-2.0": [],
    "mmengine-0.1": [],
    "mmengine-0.2": [],
    "toy_augment-3.0": ["opencv-contrib-python"],
    "opencv_contrib_python-4.0": [],
}
SETUP = """
import setuptools
def version(version_file='mmfork/__init__.py'):
    exec(open(version_file).read())
    return locals()['__version__']
setuptools.setup(name='mmfork', version=version(), packages=['mmfork'], install_requires=['mmtoy'])
"""


@pytest.fixture
def env(tmp_path, monkeypatch):
    env = Environment(tmp_path)
    for stem, requirements in INDEX.items():
        env.publish(stem, requirements)
    for name, value in env.variables.items():
        monkeypatch.setenv(name, value)
    return env


@pytest.fixture
def checkout(tmp_path):
    return write_files(tmp_path / "my fork", {"mmfork/__init__.py": "__version__ = '0.7'", "setup.py": SETUP})


def test_a_checkout_gets_what_it_needs_at_any_depth_and_no_more(env, checkout):
    assert env.mmfoundation("install", "-e", checkout)[0] == 0
    assert env.installed() == {"mmfork-0.7", "mmtoy-1.0", "mmbase-1.0", "mmengine-0.1", "toy_augment-3.0"}
    (checkout / "mmfork/__init__.py").write_text("from collections import Sized; print('edited')")
    assert env.python("-c", "import mmfork") == (0, "edited")


def test_pins_give_way_only_where_they_must(env):
    pins = ["toy-sound==1.0", "toy-unbuilt<=1.0", "toy-decayed==1.0", "numpy<1.20", "torch==1.9.0", "toy-kit"]
    env.publish("mmold-1.0", pins, {"mmold/__init__.py": "import toy_decayed"})
    for stem in "toy_sound-1.0", "toy_sound-2.0", "toy_unbuilt-2.0", "numpy-1.19.5":
        env.publish(stem)
    env.publish_source("toy_unbuilt-1.0", "raise SystemExit('gcc failed')")
    env.publish("toy_decayed-1.0", files={"toy_decayed.py": "from collections import Sized"})
    env.publish("toy_decayed-2.0", files={"toy_decayed.py": ""})
    env.publish("toy_kit-1.0", ["toy-inner"])
    env.publish("toy_inner-1.0", ["numpy<1.20", "toy-sound"])

    status, said = env.mmfoundation("install", "mmold")
    assert status == 0, said
    kept = {"mmold-1.0", "toy_sound-1.0", "toy_kit-1.0", "toy_inner-1.0"}
    assert env.installed() == {*kept, "toy_unbuilt-2.0", "toy_decayed-2.0"}
    for pin in "toy-unbuilt<=1.0", "toy-decayed==1.0", "torch==1.9.0":
        assert f"Relaxing {pin}, which mmold 1.0 asks for" in said
    assert f"Relaxing numpy<1.20, which toy-inner asks for: numpy stays at {numpy.__version__}" in said

    env.publish("mmlater-1.0", ["toy-kit"])  # pip would now go by what the installed toy-inner asks for.
    assert "To install: mmlater==1.0\n" in env.mmfoundation("install", "--dry-run", "mmlater")[1]


def test_an_undeclared_package_is_added_only_from_our_table(env):
    files = {"mmlax/__init__.py": "import mmcv", "mmlax/models/__init__.py": "import yacs, toy_squatted"}
    env.publish("mmlax-1.0", files=files)
    env.publish("yacs-1.0", files={"yacs.py": ""})
    env.publish("toy_squatted-1.0", files={"toy_squatted.py": ""})

    status, said = env.mmfoundation("install", "mmlax")
    assert (status, env.installed()) == (1, {"mmlax-1.0", "yacs-1.0"})
    assert "mmlax.models: ModuleNotFoundError: No module named 'toy_squatted'" in said


def test_a_folder_with_no_setup_file(env, tmp_path):
    for version in "2.20.0", "2.28.0", "3.3.0":
        env.publish(f"mmdet-{version}", files={"mmdet/__init__.py": ""})
    files = {
        "README.md": "pip install mmdet==2.20.0\nln -s ../../shared/ops ./",
        "requirements.txt": "toy-augment\ntoy-from-nowhere==1.0",
        "nets/__init__.py": "import mmdet\nfrom collections import Sized\nfrom .version import __version__",
        "tools/train.py": "from collections import Sized\nimport nets, ops.core\nprint('trains')",
    }
    fork = write_files(tmp_path / "work/fork", files)
    write_files(tmp_path, {"shared/ops/core.py": "from collections import Sized"})
    write_files(tmp_path, {"other/library.py": "from collections import Sized"})

    status, said = env.mmfoundation("install", fork)
    assert (status, env.installed()) == (0, {"mmdet-2.20.0", "toy_augment-3.0"}), said
    assert "trains" not in said
    assert "Leaving out toy-from-nowhere" in said
    assert env.python(fork / "tools/train.py") == (0, "trains")
    assert env.python("-c", "import nets") == (0, "")
    assert env.python("-c", "import library", cwd=tmp_path / "other")[0] == 1
    assert {str(path.relative_to(fork)) for path in fork.rglob("*.*") if path.suffix != ".pyc"} == set(files)


def test_each_project_of_a_checkout_imports_its_own_packages(env, tmp_path):
    for project in "pose", "seg":
        files = {"nets/__init__.py": f"print('{project}')", "tools/train.py": "import nets"}
        write_files(tmp_path / "fork" / project, files)
    assert env.mmfoundation("install", tmp_path / "fork")[0] == 0
    for project in "pose", "seg":
        assert env.python(tmp_path / "fork" / project / "tools/train.py") == (0, project)


def test_a_checkout_that_does_not_build_is_used_where_it_lies(env, checkout):
    write_files(checkout, {"setup.py": "raise SystemExit('no CUDA')", "requirements.txt": "toy-augment"})
    status, said = env.mmfoundation("install", checkout)
    assert (status, env.installed()) == (0, {"toy_augment-3.0"})
    assert "no CUDA" in said
    assert env.python("-c", "import mmfork; print(mmfork.__file__)")[1].startswith(str(checkout))


def test_the_list_of_checkouts_in_format_1(env, checkout):
    sample = Path(__file__).with_name("samples") / "checkouts_1.json"
    listed = env.packages / "mmfoundation-checkouts.json"
    listed.write_text(sample.read_text().replace("/home/user/fork", str(checkout)))
    (checkout / "mmfork/__init__.py").write_text("from collections import Sized")
    assert env.python("-c", "import mmfork") == (0, "")

    for text, cause in (json.dumps({"version": 2, "checkouts": {}}), "is in format 2"), ("{", "is damaged"):
        listed.write_text(text)
        status, said = env.python("-c", "pass")
        assert status == 0
        assert cause in said


def test_toolboxes_are_of_one_generation_and_advice_gives_way(env, capsys):
    env.publish("mmtrack-0.14.0", ["mmdet>=2.19; extra == 'mim'"])
    for version in "2.10.0", "2.28.2", "3.3.0":
        env.publish(f"mmdet-{version}")
    assert main(["install", "--dry-run", "mmtrack"]) == 0
    assert "To install: mmdet==2.28.2 mmtrack==0.14.0\n" in capsys.readouterr().out
    assert main(["install", "--dry-run", "mmtrack", "mmdet==2.10.0"]) == 0
    assert "Keeping mmdet 2.10.0, although mmtrack 0.14.0 advises mmdet>=2.19" in capsys.readouterr().out


@pytest.mark.parametrize("own_pip", [None, "22.0.2"])
def test_without_a_pip_that_can_report(env, monkeypatch, own_pip):
    monkeypatch.setattr(pip, "installed_version", lambda name: own_pip)
    monkeypatch.setattr(pip, "_pip_command", pip._pip_command.__wrapped__)
    assert pip._pip_command()[1:] != ["-m", "pip"]
    (entry,) = pip.would_install("mmbase")
    assert entry["metadata"]["version"] == "2.0"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirement_files_as_people_write_them(tmp_path, encoding):
    text = """
        Einops>=0.3  # for the neck
        --extra-index-url https://example.org/simple
        -r more.txt
        six @ file:///build/conda/six_1620827404
        -e git+https://example.org/poseval.git@v1#egg=pose_eval
        git+https://example.org/panopticapi.git
        old; python_version < "3"
        tqdm==4.1 \\
            --hash=sha256:00
        two words
    """
    write_files(tmp_path, {"more.txt": "-r requirements.txt\nyacs"})
    (tmp_path / "requirements.txt").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert [str(need.requirement).replace(" @", "@") for need in needs.listed_needs(tmp_path, "")] == [
        "Einops>=0.3",
        "yacs",
        "six",
        "pose_eval@ git+https://example.org/poseval.git@v1#egg=pose_eval",
        "panopticapi@ git+https://example.org/panopticapi.git",
        "tqdm==4.1",
    ]


def test_a_toolbox_is_taken_from_the_range_that_a_fork_asserts(tmp_path):
    init = """
        import mmdet, mmengine
        mmdet_minimum_version = '3.0.0rc5'
        mmdet_maximum_version = '3.1.0'
        assert low <= mmdet_version < digit_version(mmdet_maximum_version)
    """
    mmdet, _ = needs.toolbox_needs(Checkout(write_files(tmp_path, {"fork/__init__.py": init})), "")
    assert [*mmdet.requirement.specifier.filter(["2.28.2", "3.0.0", "3.1.0"])] == ["3.0.0"]


@pytest.mark.parametrize(
    ("readme", "day", "taken"),
    [
        ("", "2021-04-12", "2.11.0"),
        ("", "2026-01-01", "2.28.2"),
        ("Based on MMDetection V2.13.0.", "2021-04-12", "2.13.0"),
        ("Based on MMDetection V2.13.0: pip install mmdet==2.11.0", "2026-01-01", "2.11.0"),
    ],
)
def test_a_toolbox_is_the_one_that_the_readme_names_or_that_of_its_day(tmp_path, readme, day, taken):
    write_files(tmp_path, {"README.md": readme, "tools/train.py": "import mmdet"})
    author = "-c", "user.name=test", "-c", "user.email=test@example.org"
    for command in ["init", "-q"], ["add", "."], [*author, "commit", "-qm.", f"--date={day}T12:00"]:
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    (mmdet,) = needs.toolbox_needs(Checkout(tmp_path), "")
    assert [*mmdet.requirement.specifier.filter(["2.10.0", "2.11.0", "2.13.0", "2.28.2", "3.3.0"])][
        -1
    ] == taken


def test_a_setup_file_that_python_3_13_cannot_run(checkout, tmp_path, monkeypatch):
    before = (checkout / "setup.py").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 13))
        links = unbuildable.buildable_checkout(checkout, tmp_path)
    assert "locals()" not in (links / "setup.py").read_text()
    assert subprocess.check_output([sys.executable, "setup.py", "--version"], cwd=links).strip() == b"0.7"
    assert (checkout / "setup.py").read_text() == before


@pytest.mark.usefixtures("env")
@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([], "name a repo"),
        (["./nowhere"], "neither a requirement nor a folder"),
        (["MMCV_full==1.5"], "mmfoundation takes its place"),
        (["mmtoy==9"], "pip install failed"),
        (["mmtoy", "mmbase==2.0"], "mmtoy 1.0 needs mmbase<2, not mmbase 2.0"),
    ],
)
def test_refusals(capsys, args, cause):
    assert main(["install", "--dry-run", *args]) == 1
    assert cause in capsys.readouterr().err
