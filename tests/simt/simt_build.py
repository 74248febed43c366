"""Libraries that only the tests use: the CUDA kernels under emulation, and sanitized builds."""

import contextlib
import dataclasses
import fcntl
from pathlib import Path

from torch.backends.cpu import get_cpu_capability

from mmfoundation.extension import compiling
from mmfoundation.extension.libraries import OWN_SOURCES, avx2_flags, avx512_flags, host_command

HERE = Path(__file__).parent
FOLDER = HERE.parents[1] / "build"
SANITIZE = ("-Og", "-g1", "-fsanitize=address,alignment", "-fno-sanitize-recover=all")


def emulated(*flags):
    include = f"-I{HERE / 'include'}"
    library = OWN_SOURCES.host_library(
        "simt", "*.cu", "-O1", *flags, include, "-Wno-unknown-pragmas", "-xc++"
    )
    # The scheduler jumps between stacks, which the sanitizer and glibc's checked longjmp would object to.
    library.commands[HERE / "scheduler.cpp"] = host_command(include, "-fcf-protection=none")
    return library


def build(sanitized=False):
    """Return the folder that holds libsimt.so, and if `sanitized`, libcpu_sanitized.so."""
    libraries = [emulated()]
    if sanitized:
        widest = {"AVX512": avx512_flags(), "AVX2": avx2_flags()}.get(get_cpu_capability(), ())
        cpu = OWN_SOURCES.host_library("cpu_sanitized", "cpu*.cpp", *SANITIZE, *widest)
        libraries = [dataclasses.replace(each, link_flags=SANITIZE) for each in (emulated(*SANITIZE), cpu)]
    with locked_folder("sanitized" if sanitized else "simt") as folder:
        compiling.build(libraries, folder)
    return folder


@contextlib.contextmanager
def locked_folder(name):
    """One to build in. Test workers all arrive there at once."""
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    with open(FOLDER / name / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield FOLDER / name
