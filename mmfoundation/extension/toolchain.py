"""The host compiler, torch's files, and the switches that the environment sets."""

import functools
import importlib.util
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

__all__ = ["BuildError", "host_compiler", "output_of", "switch", "target", "torch_folder", "torch_headers"]


class BuildError(RuntimeError):
    """The ops cannot be compiled. The message says why."""


def switch(name: str) -> bool | None:
    """An environment variable that is 0, 1 or unset."""
    value = os.environ.get(name, "")
    if value not in ("", "0", "1"):
        raise BuildError(f"{name} must be 0 or 1, but is {value!r}.")
    return value == "1" if value else None


def output_of(command: Sequence[str]) -> str:
    """What a tool prints when it is asked about itself."""
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if run.returncode:
        raise BuildError(f"`{shlex.join(command)}` failed with status {run.returncode}. {run.stdout.strip()}")
    return run.stdout


def torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")  # Importing it would take seconds.
    if spec is None or spec.origin is None:
        raise BuildError("Compiling the ops needs torch 2.10 or newer: pip install torch")
    return Path(spec.origin).resolve().parent


def torch_headers() -> Path:
    """In torch's own folder. conda leaves only links there, and has the headers beside the libraries."""
    folder = torch_folder()
    for prefix in (folder, *(file.resolve().parents[1] for file in folder.glob("lib/libtorch_cpu.*"))):
        if (prefix / "include" / "torch" / "csrc" / "stable" / "version.h").exists():
            return prefix / "include"
    raise BuildError(f"Compiling the ops needs torch 2.10 or newer, and the one in {folder} is older.")


def host_compiler() -> list[str]:
    """CXX, or else the system's compiler. The kernels use vector extensions that MSVC lacks."""
    on_windows = os.name == "nt"
    words = shlex.split(os.environ.get("CXX") or ("clang++" if on_windows else "c++"), posix=not on_windows)
    command = [word.strip('"') for word in words]
    if not shutil.which(command[0]):
        raise BuildError(
            f"The C++ compiler {command[0]!r} was not found. Install g++ or clang++, or name one in CXX. "
            "MMFOUNDATION_REFERENCES_ONLY=1 installs without a compiler, and every op is then slow."
        )
    return command


def target() -> str:
    """What the compiler builds for, such as "x86_64-linux-gnu". It need not be this machine."""
    return _target_of(*host_compiler())


@functools.cache
def _target_of(*compiler: str) -> str:
    return output_of([*compiler, "-dumpmachine"]).strip()
