"""The `device` fixture runs a test on each set of kernels.

With MMFOUNDATION_TEST_SANITIZED set, as tools/sanitize.sh does, they come from the sanitized build.
"""

import functools
import os

import pytest
import simt_build
import torch

from mmfoundation.ops import _native

SANITIZED = bool(os.environ.get("MMFOUNDATION_TEST_SANITIZED"))
# Each of the two runs takes one order of the emulated threads.
BACKENDS = ["cpu", "simt"] if SANITIZED else ["cpu", "baseline", "reversed"]
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
BACKENDS += ["avx2"] if HAS_AVX512 and not SANITIZED else []


@functools.cache
def built_for_tests(name):
    return _native.Kernels(simt_build.build(SANITIZED) / f"lib{name}.so")


@pytest.fixture(params=[*BACKENDS, pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request, monkeypatch):
    """cpu: the best instruction set; avx2, baseline: others; simt, reversed: emulated CUDA, both orders."""
    name = request.param
    if name in ("simt", "reversed"):
        monkeypatch.setitem(_native.OWN.chosen, "cpu", built_for_tests("simt"))
    elif name in ("avx2", "baseline"):
        monkeypatch.setitem(
            _native.OWN.chosen, "cpu", _native.OWN.load("cpu_avx2" if name == "avx2" else "cpu")
        )
    elif SANITIZED:
        monkeypatch.setitem(_native.OWN.chosen, "cpu", built_for_tests("cpu_sanitized"))
    if name == "cuda":  # TF32 is coarser than the tests' tolerance for float32.
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    if name == "reversed":
        monkeypatch.setenv("MMFOUNDATION_SIMT_REVERSE", "1")
    return name


@pytest.fixture
def device(backend):
    return torch.device("cuda" if backend == "cuda" else "cpu")


@pytest.fixture
def cuda_kernels(backend):
    """Whether the .cu files run, really or emulated. They guard against what the CPU's refuse."""
    return backend not in ("cpu", "avx2", "baseline")
