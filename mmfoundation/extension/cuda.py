"""Find an nvcc that works here, and choose the architectures that it builds for."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mmfoundation.extension.toolchain import BuildError, host_compiler, output_of, switch, target

__all__ = [
    "PIP_NVCC",
    "architectures",
    "driver_suits_pip_nvcc",
    "fetch_nvcc",
    "find_nvcc",
    "gencode_flags",
    "is_demanded",
    "link_flags",
    "listed_architectures",
    "may_fetch_nvcc",
    "nvcc_command",
    "nvcc_for_build",
    "nvcc_in",
    "nvcc_or_reason",
    "release_of",
    "wants_pip_nvcc",
    "working_nvcc",
]

# The extras pin the parts to one release. nvcc alone would take a newer nvvm, whose PTX its ptxas refuses.
PIP_NVCC = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.0.*"
_OLDEST_DRIVERS = {11: 450, 12: 525, 13: 580}  # By CUDA's major version.

# Toolkits refuse host compilers and C libraries that are newer than they are. That shows in the headers.
_TRIAL = """
#include <cuda_runtime.h>
#include <cmath>
#include <sstream>
__global__ void add(double* sum) { if constexpr (true) atomicAdd(sum, std::sqrt(sum[1])); }
"""

# Code for x.0 runs on every x.y, so these cover sm_75 to sm_121. 11.0 exists on Arm only.
_RELEASE = ("7.5", "8.0", "9.0", "10.0", "11.0", "12.0")
_FAMILIES = {
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 10.3 12.0 12.1+PTX",
}


def nvcc_in(site_packages: str | Path) -> str:
    """Where pip puts nvcc."""
    return str(Path(site_packages, "nvidia", "cu13", "bin", "nvcc"))


def find_nvcc() -> str | None:
    """The nvcc of a CUDA toolkit, or else one that pip has installed."""
    return next(iter(_installed_nvccs()), None)


def _installed_nvccs() -> list[str]:
    homes = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")))
    toolkits = [*(f"{home}/bin/nvcc" for home in homes), "nvcc", "/usr/local/cuda/bin/nvcc"]
    found = filter(None, map(shutil.which, [*toolkits, *map(nvcc_in, sys.path)]))
    return [*{os.path.realpath(nvcc): nvcc for nvcc in found}.values()]


def fetch_nvcc(folder: Path) -> str:
    """Have pip put nvcc into a folder of its own, so that torch's CUDA packages stay as they are."""
    nvcc = nvcc_in(folder.resolve())
    if not shutil.which(nvcc):
        print(f"pip fetches nvcc into {folder}.", file=sys.stderr)
        if subprocess.run([sys.executable, "-m", "pip", "install", "--target", folder, PIP_NVCC]).returncode:
            raise BuildError(f"pip could not fetch nvcc. Set CUDA_HOME, or: pip install '{PIP_NVCC}'")
    return nvcc


def is_demanded() -> bool | None:
    """True if the build must have CUDA kernels, False if it must not, and None if that depends on nvcc."""
    if sys.platform != "linux":
        if switch("MMFOUNDATION_CUDA"):
            raise BuildError("MMFOUNDATION_CUDA is 1, but the CUDA kernels build on Linux only.")
        return False
    demanded = switch("MMFOUNDATION_CUDA")
    return True if demanded is None and switch("MMFOUNDATION_RELEASE") else demanded


def nvcc_for_build() -> str | None:
    """The nvcc that the build is to use, or None if it leaves CUDA out."""
    return nvcc_or_reason()[0]


def nvcc_or_reason() -> tuple[str | None, str]:
    """The same, and why it is None."""
    if is_demanded() is False:
        return None, "MMFOUNDATION_CUDA was 0." if sys.platform == "linux" else "They build on Linux only."
    listed_architectures()  # A mistake in that variable is not for another toolkit to mend.
    try:
        return working_nvcc(Path("build", "nvcc"), may_fetch_nvcc()), ""
    except BuildError as error:
        if is_demanded():
            raise
        print(f"Building without CUDA kernels. {error}", file=sys.stderr)
        return None, str(error)


def working_nvcc(folder: Path, may_fetch: bool) -> str:
    """The first nvcc that compiles a trial, or else pip's, in `folder`. The error has the fault of each."""
    faults = []
    for nvcc in _installed_nvccs():
        if not (fault := _fault_of(nvcc)):
            return nvcc
        faults.append(fault)
    faults = faults or ["nvcc was not found."]
    if not (driver_suits_pip_nvcc() or is_demanded()):
        faults.append(
            "pip's nvcc is CUDA 13, for which this machine's driver is too old. "
            "Install a CUDA 12 toolkit and name it in CUDA_HOME."
        )
    elif may_fetch:
        try:
            if not (fault := _fault_of(nvcc := fetch_nvcc(folder))):
                return nvcc
        except BuildError as error:
            fault = str(error)
        faults.append(fault)
    raise BuildError(" ".join(faults))


def _fault_of(nvcc: str) -> str | None:
    try:
        release = release_of(nvcc)
        # The switch also serves a build for other machines, and NVIDIA's packages for older drivers.
        if not (is_demanded() or _driver_suits(int(release.split(".")[0]))):
            return f"{nvcc} is CUDA {release}, for which this machine's driver is too old."
        command = nvcc_command(nvcc, architectures(nvcc))
    except (BuildError, OSError) as error:
        return str(error)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trial.cu").write_text(_TRIAL, encoding="utf-8")
        run = subprocess.run([*command, "-c", "trial.cu"], cwd=folder, capture_output=True, text=True)
    said = (run.stderr + run.stdout).splitlines()
    cause = next((line for line in said if re.search("error|fatal", line)), f"status {run.returncode}")
    return f"{nvcc} fails on a small program ({cause.strip()})." if run.returncode else None


def release_of(nvcc: str) -> str:
    """Such as "13.0"."""
    if not (found := re.search(r"release (\d+\.\d+)", output_of([nvcc, "--version"]))):
        raise BuildError(f"{nvcc} does not say which release it is.")
    return found[1]


def nvcc_command(nvcc: str, architectures: Sequence[str]) -> list[str]:
    compiler = [word for word in host_compiler() if not word.startswith("-")][-1]  # CXX may name ccache.
    return [
        *(nvcc, "-std=c++17", "-O3", "--expt-relaxed-constexpr"),
        *("-ccbin", compiler, "-Xcompiler=-fPIC,-fvisibility=hidden"),
        *(flag for architecture in architectures for flag in gencode_flags(architecture)),
    ]


def may_fetch_nvcc() -> bool:
    """Whether CUDA seems to be wanted, so that the build fetches pip's nvcc if no other works."""
    if (demanded := is_demanded()) is not None:
        return demanded
    is_wanted = find_nvcc() or os.environ.get("TORCH_CUDA_ARCH_LIST") or _ask_gpus("compute_cap")
    return bool(is_wanted) and driver_suits_pip_nvcc()


def wants_pip_nvcc() -> bool:
    """Whether the build is sure to fetch nvcc: there is none, and CUDA seems to be wanted."""
    return may_fetch_nvcc() and not find_nvcc()


def driver_suits_pip_nvcc() -> bool:
    """False if this machine has a driver too old for what pip's nvcc builds."""
    return _driver_suits(13)


def _driver_suits(major: int) -> bool:
    oldest = _OLDEST_DRIVERS.get(major, 0)
    return all(int(version.split(".")[0]) >= oldest for version in _ask_gpus("driver_version"))


def _ask_gpus(field: str) -> set[str]:
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout if shutil.which(query[0]) else ""
    return set(re.findall(r"^\d+(?:\.\d+)+$", answer, re.MULTILINE))


def listed_architectures() -> list[str]:
    """Those in TORCH_CUDA_ARCH_LIST. Raises BuildError if it is malformed."""
    names = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    listed = [*dict.fromkeys(each for name in names for each in _FAMILIES.get(name, name).split())]
    return [each for each in listed if gencode_flags(each)]


def architectures(nvcc: str) -> list[str]:
    """TORCH_CUDA_ARCH_LIST, or else those of this machine's GPUs, or else those of a release."""
    if wanted := listed_architectures():
        return wanted
    is_release = switch("MMFOUNDATION_RELEASE")
    present = [] if is_release else sorted(_ask_gpus("compute_cap"), key=float)
    release = [each for each in _RELEASE if each != "11.0" or target().startswith("aarch64")]
    codes = output_of([nvcc, "--list-gpu-code"]).split()
    for listed in (present, release):
        known = [each for each in listed if f"sm_{each.replace('.', '')}" in codes]
        if known and (known == listed or not is_release):
            return [*known[:-1], f"{known[-1]}+PTX"]
    raise BuildError(f"{nvcc} cannot build for {', '.join(release)}. Set TORCH_CUDA_ARCH_LIST.")


def gencode_flags(architecture: str) -> list[str]:
    parsed = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", architecture)
    if not parsed:
        raise BuildError(f"TORCH_CUDA_ARCH_LIST holds {architecture!r}; expected the form 8.6 or 9.0+PTX.")
    number = parsed[1] + parsed[2]
    kinds = ["sm", "compute"] if parsed[3] else ["sm"]
    return [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in kinds]


def link_flags(nvcc: str) -> list[str]:
    """For the host compiler. The runtime is static, so the library needs only a driver."""
    plan = output_of([nvcc, "--dryrun", "x.cu"])  # nvcc may be a wrapper script: ask where its toolkit lies.
    toolkit = Path(re.findall(r"#\$ TOP=(.*)", plan)[0])
    folders = [*re.findall(r'"?-L([^"\s]+)', plan), toolkit / "lib", toolkit / "lib64"]
    return [*(f"-L{folder}" for folder in folders), "-lcudart_static", "-ldl", "-lrt", "-lpthread"]
