"""Which files go into each shared library, and the command that compiles each."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmfoundation.extension import cuda
from mmfoundation.extension.toolchain import (
    BuildError,
    host_compiler,
    output_of,
    switch,
    target,
    torch_headers,
)

__all__ = ["CSRC", "OWN_SOURCES", "Library", "Sources", "avx2_flags", "avx512_flags", "host_command"]

_PACKAGE = Path(__file__).resolve().parents[1]
#: A wheel holds it inside the package, and a checkout beside.
CSRC = (_PACKAGE if (_PACKAGE / "csrc").is_dir() else _PACKAGE.parent) / "csrc"
_STABLE_ABI = "0x020A000000000000"  # torch 2.10


@dataclass(frozen=True)
class Library:
    """A shared library, `lib<name>.so`."""

    name: str
    commands: dict[Path, list[str]]  # How to compile each source.
    link_flags: Sequence[str] = ()
    architectures: Sequence[str] = ()


def avx2_flags() -> tuple[str, ...]:
    """Empty unless the compiler builds for x86-64."""
    return ("-mavx2", "-mfma", "-mf16c") if target().startswith("x86_64") else ()


def avx512_flags() -> tuple[str, ...]:
    """Likewise. These are the extensions that torch means by the name."""
    return (*avx2_flags(), "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl") if avx2_flags() else ()


def host_command(*flags: str) -> list[str]:
    position = () if "windows" in target() else ("-fPIC",)
    return [
        *host_compiler(),
        *("-std=c++20", "-O3", *position, "-fvisibility=hidden", "-Wall", "-Wno-psabi"),
        *("-ffp-contract=off", "-fno-math-errno", f"-DTORCH_TARGET_VERSION={_STABLE_ABI}"),
        *(f"-I{CSRC / 'include'}", "-isystem", str(torch_headers()), *flags),
    ]


@dataclass(frozen=True)
class Sources:
    """The native code of a package's ops. Its kernels appear as `torch.ops.<top-level package>_<library>`."""

    package: str
    folder: Path
    include: tuple[Path, ...] = ()
    avx512: bool = False

    @classmethod
    def of(
        cls,
        package: str,
        folder: str | os.PathLike[str],
        include: Sequence[str | os.PathLike[str]],
        avx512: bool = False,
    ) -> "Sources":
        if not all(part.isidentifier() for part in package.split(".")):
            raise BuildError(f"{package!r} is not the name of a Python package.")
        sources = cls(
            package, Path(folder).resolve(), tuple(Path(each).resolve() for each in include), avx512
        )
        if not sources._files("cpu*.cpp"):
            raise BuildError(f"{sources.folder} holds no kernels; expected <family>/cpu.cpp in it.")
        return sources

    def shipped_libraries(self) -> list[Library]:
        """What this machine and the environment's switches call for. None, only on request."""
        return self.plan()[0]

    def plan(self) -> tuple[list[Library], str]:
        """The same, and why CUDA's is not among them, if the package has kernels for it."""
        if switch("MMFOUNDATION_REFERENCES_ONLY"):
            return [], ""
        libraries = self.cpu_libraries()
        nvcc, why_not = cuda.nvcc_or_reason() if self._files("*.cu") else (None, "")
        return [*libraries, *([self.cuda_library(nvcc)] if nvcc else [])], why_not

    def may_fetch_nvcc(self) -> bool:
        return bool(
            not switch("MMFOUNDATION_REFERENCES_ONLY") and self._files("*.cu") and cuda.may_fetch_nvcc()
        )

    def wants_pip_nvcc(self) -> bool:
        return self.may_fetch_nvcc() and cuda.wants_pip_nvcc()

    def cpu_libraries(self) -> list[Library]:
        faster = {"cpu_avx2": avx2_flags(), "cpu_avx512": avx512_flags() if self.avx512 else ()}
        sets = {"cpu": (), **{name: flags for name, flags in faster.items() if flags}}
        return [self.host_library(name, "cpu*.cpp", *flags) for name, flags in sets.items()]

    def host_library(self, name: str, pattern: str, *flags: str) -> Library:
        """The kernels in each family's files that match `pattern`, built by the host compiler."""
        kernels = dict.fromkeys(self._files(pattern), host_command(*flags, *self._include_flags()))
        return Library(name, kernels | self._bindings(name, kernels))

    def cuda_library(self, nvcc: str) -> Library:
        architectures = cuda.architectures(nvcc)
        command = [*cuda.nvcc_command(nvcc, architectures), f"-I{CSRC / 'include'}", *self._include_flags()]
        kernels = dict.fromkeys(self._files("*.cu"), command)

        release = cuda.release_of(nvcc)
        bindings = self._bindings(
            "cuda", kernels, "-DMMF_CUDA", cuda=release, architectures=" ".join(architectures)
        )
        return Library("cuda", kernels | bindings, cuda.link_flags(nvcc), architectures)

    def _bindings(
        self, name: str, kernels: Iterable[Path], *flags: str, **info: str
    ) -> dict[Path, list[str]]:
        info["compiler"] = output_of([*host_compiler(), "--version"]).splitlines()[0]
        namespace = f"{self.package.partition('.')[0]}_{name}"
        defines = f'-DMMF_LIBRARY="{namespace}"', f"-DMMF_BUILD_INFO={json.dumps(json.dumps(info))}"
        families = {source.parent for source in kernels}  # A family may be for the CPU alone.
        bindings = [source for source in self._files("bind.cpp") if source.parent in families]
        commands = dict.fromkeys(bindings, host_command("-O1", *self._include_flags()))
        return commands | {CSRC / "library.cpp": host_command("-O2", *defines, *flags)}

    def _files(self, pattern: str) -> list[Path]:
        return sorted(self.folder.glob(f"*/{pattern}"))

    def _include_flags(self) -> list[str]:
        return [f"-I{folder}" for folder in self.include]


OWN_SOURCES = Sources("mmfoundation.ops", CSRC / "ops", avx512=True)
