"""Find nvcc, and choose the architectures that it builds for."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from mmfoundation.extension.toolchain import BuildError, output_of, switch, target

__all__ = [
    "PIP_NVCC",
    "architectures",
    "driver_suits_pip_nvcc",
    "fetch_nvcc",
    "find_nvcc",
    "gencode_flags",
    "link_flags",
    "nvcc_for_build",
    "nvcc_in",
    "wants_pip_nvcc",
]

# The extras pin the parts to one release. nvcc alone would take a newer nvvm, whose PTX its ptxas refuses.
PIP_NVCC = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.0.*"
_OLDEST_DRIVER = 580  # For CUDA 13.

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
    homes = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")))
    toolkits = [*(f"{home}/bin/nvcc" for home in homes), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, [*toolkits, *map(nvcc_in, sys.path)])), None)


def fetch_nvcc(folder: Path) -> str:
    """Have pip put nvcc into a folder of its own, so that torch's CUDA packages stay as they are."""
    nvcc = nvcc_in(folder.resolve())
    if not shutil.which(nvcc):
        print(f"nvcc was not found, so pip fetches it into {folder}.", file=sys.stderr)
        if subprocess.run([sys.executable, "-m", "pip", "install", "--target", folder, PIP_NVCC]).returncode:
            raise BuildError(
                f"nvcc was not found, and pip could not fetch it. Set CUDA_HOME, or: pip install '{PIP_NVCC}'"
            )
    return nvcc


def _is_demanded() -> bool | None:
    """True if the build must have CUDA kernels, False if it must not, and None if that depends on nvcc."""
    if sys.platform != "linux":
        if switch("MMFOUNDATION_CUDA"):
            raise BuildError("MMFOUNDATION_CUDA is 1, but the CUDA kernels build on Linux only.")
        return False
    demanded = switch("MMFOUNDATION_CUDA")
    return True if demanded is None and switch("MMFOUNDATION_RELEASE") else demanded


def nvcc_for_build() -> str | None:
    """The nvcc that the build is to use, or None if it leaves CUDA out."""
    if _is_demanded() is False:
        return None
    try:
        return fetch_nvcc(Path("build", "nvcc")) if wants_pip_nvcc() else find_nvcc()
    except BuildError as error:
        if _is_demanded():
            raise
        print(f"Building without CUDA kernels, because {error}", file=sys.stderr)
        return None


def wants_pip_nvcc() -> bool:
    """Whether the build should fetch nvcc: there is none, and CUDA seems to be wanted."""
    if _is_demanded() is False or find_nvcc():
        return False
    has_gpu = bool(_ask_gpus("compute_cap")) and driver_suits_pip_nvcc()
    return bool(_is_demanded() or os.environ.get("TORCH_CUDA_ARCH_LIST") or has_gpu)


def driver_suits_pip_nvcc() -> bool:
    """False if this machine has a driver too old for what pip's nvcc builds."""
    return all(int(version.split(".")[0]) >= _OLDEST_DRIVER for version in _ask_gpus("driver_version"))


def _ask_gpus(field: str) -> set[str]:
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True).stdout if shutil.which(query[0]) else ""
    return set(re.findall(r"^\d+(?:\.\d+)+$", answer, re.MULTILINE))


def architectures(nvcc: str) -> list[str]:
    """TORCH_CUDA_ARCH_LIST, or else those of this machine's GPUs, or else those of a release."""
    if wanted := os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split():
        return [*dict.fromkeys(each for name in wanted for each in _FAMILIES.get(name, name).split())]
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
