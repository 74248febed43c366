"""The setuptools commands behind `native_ops`."""

import os
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from mmfoundation.extension.compiling import install_what_builds
from mmfoundation.extension.libraries import Sources
from mmfoundation.extension.toolchain import BuildError

__all__ = ["setup_arguments"]


class _NativeOps(Extension):
    def __init__(self, native: Sources) -> None:
        files = (file for folder in (native.folder, *native.include) for file in folder.rglob("*"))
        ours = [file for file in files if file.is_file() and file.is_relative_to(Path.cwd())]
        super().__init__(f"{native.package}.lib", sorted(Path(os.path.relpath(f)).as_posix() for f in ours))
        self.native = native


class _BuildOps(build_ext):
    """The libraries are loaded by torch, not imported, so none of setuptools' own compiling applies."""

    def initialize_options(self) -> None:
        super().initialize_options()
        self._installed: list[Path] = []

    def run(self) -> None:
        (extension,) = self.extensions
        native = extension.native
        if self.inplace or self.editable_mode:
            build_py: Any = self.get_finalized_command("build_py")
            package = Path(build_py.get_package_dir(native.package))
        else:
            package = Path(self.build_lib, *native.package.split("."))
        try:
            # Not in `build_temp`, which is new for every editable install.
            self._installed = install_what_builds(native, Path("build", "native"), package / "lib")
        except BuildError as error:
            raise CompileError(str(error)) from error  # Printed without a traceback.

    def get_outputs(self) -> list[str]:
        return [str(Path(self.build_lib, *self._place_of(file))) for file in self._installed]

    def get_output_mapping(self) -> dict[str, str]:
        pairs = zip(self.get_outputs(), map(str, self._installed), strict=True)
        return dict(pairs) if self.inplace or self.editable_mode else {}

    def _place_of(self, file: Path) -> list[str]:
        return [*self.extensions[0].name.split("."), file.name]


class _WheelForAnyPython(bdist_wheel):
    """The libraries use no Python API."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


def setup_arguments(sources: Sources) -> dict[str, Any]:
    return {
        "ext_modules": [_NativeOps(sources)],
        "cmdclass": {"build_ext": _BuildOps, "bdist_wheel": _WheelForAnyPython},
        # Not nvcc itself: pip would take the cuda-toolkit that came with torch for it, and ignore its extras.
        "setup_requires": ["pip"] if sources.may_fetch_nvcc() else [],
    }
