"""What pyproject.toml cannot say: the native build, the choice of OpenCV, and the .pth file."""

import importlib.metadata
import sys
import sysconfig
from pathlib import Path
from typing import Any

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))

from mmfoundation.extension import native_ops  # noqa: E402
from mmfoundation.extension.toolchain import switch  # noqa: E402

TOP_LEVEL = "mmfoundation/compat/top_level"
OPENCV = (
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
    "opencv-python-headless",
)


def opencv_requirement() -> str:
    """The OpenCV that is installed, since its distributions overwrite each other; else the headless one."""
    if switch("MMFOUNDATION_RELEASE"):  # That wheel is for other machines.
        return OPENCV[-1]
    # An isolated build hides the environment from sys.path, but not from sysconfig.
    folders = [sysconfig.get_path("platlib"), *sys.path]
    installed = (name for name in OPENCV if any(importlib.metadata.distributions(name=name, path=folders)))
    return next(installed, OPENCV[-1])


def runtime_requirements() -> list[str]:
    lines = (ROOT / "requirements" / "runtime.txt").read_text(encoding="utf-8").splitlines()
    return [*(line for line in lines if line and not line.startswith("#")), opencv_requirement()]


class BuildWithStartupHook(build_py):
    """Puts a .pth file at the top of the wheel. Python runs them in order of name, and others add paths."""

    def run(self) -> None:
        super().run()
        install: Any = self.get_finalized_command("install")
        top = Path(install.install_lib if self.editable_mode else self.build_lib)
        self.copy_file(str(ROOT / TOP_LEVEL / "zz_mmfoundation.pth"), str(top))


native = native_ops("mmfoundation.ops", "csrc/ops", avx512=True)
native["cmdclass"]["build_py"] = BuildWithStartupHook

setup(
    packages=[
        *find_packages(include=["mmfoundation", "mmfoundation.*"]),
        "mmfoundation.csrc",
        "_mmfoundation_startup",
    ],
    py_modules=["mmcv"],
    package_dir={
        "": TOP_LEVEL,
        "mmfoundation": "mmfoundation",
        "mmfoundation.csrc": "csrc",  # Downstream ops need the headers, and `mmfoundation build` the rest.
    },
    package_data={
        "mmfoundation": ["py.typed", "checkpoint/zoo.yaml"],
        "mmfoundation.cli": ["plugin_template/**/*.in"],
        "mmfoundation.csrc": ["**/*"],
    },
    install_requires=runtime_requirements(),
    options={"egg_info": {"egg_base": "."}},
    **native,
)
