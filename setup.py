"""What pyproject.toml cannot say: the native build, and the choice of OpenCV."""

import importlib.metadata
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "tools"))

import native_build  # noqa: E402

OPENCV = (
    "opencv-python",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
    "opencv-python-headless",
)


def opencv_requirement() -> str:
    """The OpenCV that is installed, since its distributions overwrite each other; else the headless one."""
    # An isolated build hides the environment from sys.path, but not from sysconfig.
    folders = [sysconfig.get_path("platlib"), *sys.path]
    installed = (name for name in OPENCV if any(importlib.metadata.distributions(name=name, path=folders)))
    return next(installed, OPENCV[-1])


def runtime_requirements() -> list[str]:
    lines = (ROOT / "requirements" / "runtime.txt").read_text(encoding="utf-8").splitlines()
    return [*(line for line in lines if line and not line.startswith("#")), opencv_requirement()]


class BuildOps(build_ext):
    """The libraries are loaded by torch, not imported, so none of setuptools' own compiling applies."""

    def run(self) -> None:
        root = ROOT if self.inplace or self.editable_mode else Path(self.build_lib)
        native_build.install(native_build.shipped_libraries(), root / "mmfoundation" / "ops" / "lib")

    def get_outputs(self) -> list[str]:
        return [str(file) for file in Path(self.build_lib).glob("mmfoundation/ops/lib/*.so")]

    def get_output_mapping(self) -> dict[str, str]:
        return {}


class WheelForAnyPython(bdist_wheel):
    """The libraries use no Python API."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    packages=find_packages(include=["mmfoundation", "mmfoundation.*"]),
    py_modules=["mmcv"],
    package_dir={"": "mmfoundation/compat/top_level", "mmfoundation": "mmfoundation"},
    package_data={"mmfoundation": ["py.typed"]},
    install_requires=runtime_requirements(),
    ext_modules=[Extension("mmfoundation.ops.lib", sources=[])],
    cmdclass={"build_ext": BuildOps, "bdist_wheel": WheelForAnyPython},
    options={"egg_info": {"egg_base": "."}},
)
