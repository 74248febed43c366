"""Compile `csrc/` with ninja into one shared library for each backend.

`setup.py` uses this module. Run as a script, it brings the libraries of a checkout up to date.
"""

import filecmp
import importlib.util
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

__all__ = ["Library", "build", "host_library", "install", "shipped_libraries"]

ROOT = Path(__file__).resolve().parents[1]
CSRC = ROOT / "csrc"
STABLE_ABI = "0x020A000000000000"  # torch 2.10
AVX2_FLAGS = ("-mavx2", "-mfma", "-mf16c") if platform.machine().lower() in ("x86_64", "amd64") else ()
DEFAULT_ARCHITECTURES = ("7.5", "8.0", "9.0", "10.0", "12.0")


@dataclass(frozen=True)
class Library:
    """A shared library whose kernels appear as `torch.ops.mmfoundation_<name>`."""

    name: str
    commands: dict[Path, list[str]]  # How to compile each source.
    link_flags: Sequence[str] = ()
    architectures: Sequence[str] = ()


def torch_folder() -> Path:
    spec = importlib.util.find_spec("torch")  # Importing it would take seconds.
    if spec is None or spec.origin is None:
        raise SystemExit("Building mmfoundation needs torch 2.10 or newer: pip install torch")
    return Path(spec.origin).parent


def host_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "c++"))
    if not shutil.which(command[0]):
        raise SystemExit(f"The C++ compiler {command[0]!r} was not found. Install g++, or name one in CXX.")
    return command


def version_text(command: Sequence[str]) -> str:
    return subprocess.run([*command, "--version"], capture_output=True, text=True, check=True).stdout


def host_command(*flags: str) -> list[str]:
    return [
        *host_compiler(),
        *("-std=c++20", "-O3", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wno-psabi"),
        *("-ffp-contract=off", "-fno-math-errno", f"-DTORCH_TARGET_VERSION={STABLE_ABI}"),
        *(f"-I{CSRC / 'include'}", "-isystem", str(torch_folder() / "include"), *flags),
    ]


def binding_commands(name: str, *flags: str, **info: str) -> dict[Path, list[str]]:
    info["compiler"] = version_text(host_compiler()).splitlines()[0]
    defines = f'-DMMF_LIBRARY="mmfoundation_{name}"', f"-DMMF_BUILD_INFO={json.dumps(json.dumps(info))}"
    commands = {source: host_command("-O1") for source in sorted(CSRC.glob("ops/*/bind.cpp"))}
    return commands | {CSRC / "library.cpp": host_command("-O2", *defines, *flags)}


def host_library(name: str, pattern: str, *flags: str) -> Library:
    """The kernels in the files that `pattern` names in each op's folder, built by the host compiler."""
    kernels = {source: host_command(*flags) for source in sorted(CSRC.glob(f"ops/*/{pattern}"))}
    return Library(name, kernels | binding_commands(name))


def find_nvcc() -> str | None:
    if os.environ.get("MMFOUNDATION_CUDA") == "0":
        return None
    homes = filter(None, (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")))
    candidates = [*(f"{home}/bin/nvcc" for home in homes), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, map(shutil.which, candidates)), None)


def cuda_architectures(nvcc: str) -> list[str]:
    """TORCH_CUDA_ARCH_LIST, or else those of this machine's GPUs, or else a broad list."""
    if wanted := os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split():
        return wanted
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True).stdout if shutil.which(query[0]) else ""
    present = sorted(set(re.findall(r"^\d+\.\d$", found, re.MULTILINE)), key=float)
    codes = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True).stdout.split()
    for listed in (present, DEFAULT_ARCHITECTURES):
        if known := [each for each in listed if f"sm_{each.replace('.', '')}" in codes]:
            return [*known[:-1], f"{known[-1]}+PTX"]
    raise SystemExit(f"{nvcc} supports none of {DEFAULT_ARCHITECTURES}. Set TORCH_CUDA_ARCH_LIST.")


def gencode_flags(architecture: str) -> list[str]:
    parsed = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", architecture)
    if not parsed:
        raise SystemExit(f"TORCH_CUDA_ARCH_LIST holds {architecture!r}; expected the form 8.6 or 9.0+PTX.")
    number = parsed[1] + parsed[2]
    kinds = ["sm", "compute"] if parsed[3] else ["sm"]
    return [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in kinds]


def cuda_library(nvcc: str) -> Library:
    architectures = cuda_architectures(nvcc)
    command = [nvcc, "-std=c++17", "-O3", "--expt-relaxed-constexpr", f"-I{CSRC / 'include'}"]
    command += ["-ccbin", host_compiler()[-1], "-Xcompiler=-fPIC,-fvisibility=hidden"]
    command += [flag for architecture in architectures for flag in gencode_flags(architecture)]
    release = re.findall(r"release (\S+),", version_text([nvcc]))[0]
    bindings = binding_commands("cuda", "-DMMF_CUDA", cuda=release, architectures=" ".join(architectures))

    # nvcc may be a wrapper script, so ask it where its toolkit lies.
    plan = subprocess.run([nvcc, "--dryrun", "x.cu"], capture_output=True, text=True).stderr
    toolkit = Path(re.findall(r"#\$ TOP=(.*)", plan)[0])
    folders = [*re.findall(r'"?-L([^"\s]+)', plan), toolkit / "lib", toolkit / "lib64"]
    link_flags = [*(f"-L{folder}" for folder in folders), "-lcudart_static", "-ldl", "-lrt", "-lpthread"]
    return Library(
        "cuda", dict.fromkeys(sorted(CSRC.glob("ops/*/*.cu")), command) | bindings, link_flags, architectures
    )


def shipped_libraries() -> list[Library]:
    libraries = [host_library("cpu", "cpu*.cpp")]
    if AVX2_FLAGS:
        libraries.append(host_library("cpu_avx2", "cpu*.cpp", *AVX2_FLAGS))
    if nvcc := find_nvcc():
        libraries.append(cuda_library(nvcc))
    return libraries


def ninja_steps(library: Library) -> list[str]:
    def step(output: str, inputs: Sequence[object], command: Sequence[object]) -> str:
        escaped = " ".join(re.sub(r"([$ :])", r"$\1", str(each)) for each in inputs)
        line = shlex.join(map(str, command)).replace("$", "$$")
        return f"build {output}: run {escaped}\n  line = {line}\n"

    steps, objects = [], []
    for source, command in library.commands.items():
        target = f"{library.name}/{source.parent.name}/{source.name}.o"
        steps.append(
            step(target, [source], [*command, "-MMD", "-MF", f"{target}.d", "-c", source, "-o", target])
        )
        steps.append(f"  depfile = {target}.d\n")
        objects.append(target)
    link = [*host_compiler(), "-shared", *objects, f"-L{torch_folder() / 'lib'}", "-ltorch_cpu"]
    if sys.platform == "linux":
        # Our libraries share symbol names but not instruction sets: each must call only its own code.
        link += ["-Wl,-Bsymbolic", "-Wl,--exclude-libs,ALL", "-Wl,--no-undefined"]
    output = f"lib{library.name}.so"
    return [*steps, step(output, objects, [*link, *library.link_flags, "-o", output])]


def build(libraries: Sequence[Library], folder: Path) -> list[Path]:
    """Compile what is out of date, and return the libraries' files."""
    files = [folder / f"lib{library.name}.so" for library in libraries]
    folder.mkdir(parents=True, exist_ok=True)
    steps = [step for library in libraries for step in ninja_steps(library)]
    rule = "rule run\n  command = $line\n  description = $out\n"
    (folder / "build.ninja").write_text(rule + "".join(steps), encoding="utf-8")
    ninja = [sys.executable, "-m", "ninja"] if importlib.util.find_spec("ninja") else ["ninja"]
    if "no work to do" in subprocess.run([*ninja, "-n"], cwd=folder, capture_output=True, text=True).stdout:
        return files
    jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
    if subprocess.run([*ninja, "-j", jobs], cwd=folder, stdout=sys.__stderr__).returncode:
        raise SystemExit(
            "Compiling mmfoundation's ops failed; see above. MMFOUNDATION_CUDA=0 leaves CUDA out."
        )
    return files


def install(libraries: Sequence[Library], target: Path) -> None:
    """Build the libraries, and make them the only ones in `target`."""
    built = build(libraries, ROOT / "build" / "native")
    target.mkdir(parents=True, exist_ok=True)
    for stale in {*target.glob("lib*.so")} - {target / file.name for file in built}:
        stale.unlink()
    for library, file in zip(libraries, built, strict=True):
        if (target / file.name).exists() and filecmp.cmp(file, target / file.name):
            continue
        # A running process may have the old file mapped, so replace it whole.
        os.replace(shutil.copy(file, target / f"{file.name}.partial"), target / file.name)
        print("Built mmfoundation's ops for", library.name, *library.architectures, file=sys.stderr)


if __name__ == "__main__":
    install(shipped_libraries(), ROOT / "mmfoundation" / "ops" / "lib")
