"""`mmfoundation install` with the real pip, on an index of made-up wheels."""

import subprocess
import sys
import sysconfig
import zipfile

import pytest

from mmfoundation.cli import _unbuildable, main

INDEX = {
    "mmtoy-1.0": ["chumpy", "mmcv-full<1.5", "mmbase<2", "toy-augment", "toy-absent; extra == 'all'"],
    "mmbase-1.0": ["opencv-python", "mmengine; extra == 'mim'", "toy-absent; extra == 'mim'"],
    "mmbase-2.0": [],
    "mmengine-0.1": [],
    "toy_augment-3.0": ["opencv-contrib-python"],
    "opencv_contrib_python-4.0": [],
}


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    for stem, needs in INDEX.items():
        name, version = stem.split("-")
        lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        lines += [f"Requires-Dist: {need}" for need in needs]
        with zipfile.ZipFile(tmp_path / f"{stem}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines))
            wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{stem}.dist-info/RECORD", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "my fork/mmfork").mkdir(parents=True)
    (tmp_path / "my fork/mmfork/__init__.py").write_text("__version__ = '0.7'")
    (tmp_path / "my fork/setup.py").write_text("""
import setuptools
def version(version_file='mmfork/__init__.py'):
    exec(open(version_file).read())
    return locals()['__version__']
setuptools.setup(name='mmfork', version=version(), packages=['mmfork'], install_requires=['mmtoy'])
""")
    return tmp_path / "my fork"


def test_a_checkout_gets_what_it_needs_at_any_depth_and_no_more(tmp_path, checkout):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "base.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    python = tmp_path / "env/bin/python"
    subprocess.run([python, "-m", "mmfoundation", "install", "-e", checkout], check=True)

    installed = {folder.stem for folder in packages.glob("*.dist-info")}
    assert installed == {"mmfork-0.7", "mmtoy-1.0", "mmbase-1.0", "mmengine-0.1", "toy_augment-3.0"}
    (checkout / "mmfork/__init__.py").write_text("print('edited')")
    assert subprocess.check_output([python, "-c", "import mmfork"]) == b"edited\n"


def test_a_setup_file_that_python_3_13_cannot_run(checkout, tmp_path, monkeypatch):
    before = (checkout / "setup.py").read_text()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 13))
        links = _unbuildable.buildable_checkout(checkout, tmp_path)
    assert "locals()" not in (links / "setup.py").read_text()
    assert subprocess.check_output([sys.executable, "setup.py", "--version"], cwd=links).strip() == b"0.7"
    assert (checkout / "setup.py").read_text() == before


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
