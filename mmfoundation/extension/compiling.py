"""Compile libraries with ninja, and put them in their place."""

import filecmp
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmfoundation.extension import cuda
from mmfoundation.extension.libraries import Library, Sources
from mmfoundation.extension.toolchain import BuildError, host_compiler, target, torch_folder

__all__ = ["REFERENCES_ONLY", "WHY_NO_CUDA", "add", "build", "install", "install_what_builds"]

#: The file that stands in for the libraries where the user chose to do without them.
REFERENCES_ONLY = "references-only"
#: The file that keeps the reason, since pip shows nothing of a build that succeeds.
WHY_NO_CUDA = "why-no-cuda.txt"


def _step(output: str, inputs: Sequence[object], command: Sequence[object]) -> str:
    escaped = " ".join(re.sub(r"([$ :])", r"$\1", str(each)) for each in inputs)
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    line = join([str(word) for word in command]).replace("$", "$$")
    return f"build {output}: run {escaped}\n  line = {line}\n"


def _steps(libraries: Sequence[Library]) -> Iterator[str]:
    yield "rule run\n  command = $line\n  description = $out\n"
    compiled: dict[tuple[object, ...], str] = {}  # The bindings are the same in every library.
    for library in libraries:
        objects = []
        for source, command in library.commands.items():
            own = re.sub(r"[$ :]", "_", f"{library.name}/{source.parent.name}/{source.name}.o")
            objects.append(compiled.setdefault((source, *command), own))
            if objects[-1] == own:
                yield _step(own, [source], [*command, "-MMD", "-MF", f"{own}.d", "-c", source, "-o", own])
                yield f"  depfile = {own}.d\n"
        link = [*host_compiler(), "-shared", *objects, f"-L{torch_folder() / 'lib'}", "-ltorch_cpu"]
        if "linux" in target():
            # The libraries share symbol names but not instruction sets: each must call only its own code.
            link += ["-Wl,-Bsymbolic", "-Wl,--exclude-libs,ALL", "-Wl,--no-undefined"]
        output = f"lib{library.name}.so"
        yield _step(output, objects, [*link, *library.link_flags, "-o", output])


def _ninja() -> list[str]:
    if importlib.util.find_spec("ninja"):
        return [sys.executable, "-m", "ninja"]
    if not shutil.which("ninja"):
        raise BuildError("Compiling the ops needs ninja: pip install ninja")
    return ["ninja"]


def build(libraries: Sequence[Library], folder: Path) -> list[Path]:
    """Compile in `folder` what is out of date, and return the libraries' files."""
    files = [folder / f"lib{library.name}.so" for library in libraries]
    if not files:
        return files
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "build.ninja").write_text("".join(_steps(libraries)), encoding="utf-8")
    if (
        "no work to do"
        in subprocess.run([*_ninja(), "-n"], cwd=folder, capture_output=True, text=True).stdout
    ):
        return files
    jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
    if subprocess.run([*_ninja(), "-j", jobs], cwd=folder, stdout=sys.__stderr__).returncode:
        hint = (
            " MMFOUNDATION_CUDA=0 leaves CUDA out." if len(files) > 1 and libraries[-1].architectures else ""
        )
        raise BuildError(f"Compiling the ops failed; see above.{hint}")
    return files


def add(libraries: Sequence[Library], folder: Path, destination: Path) -> list[Path]:
    """Build the libraries in `folder`, copy them to `destination`, and return the copies."""
    built = build(libraries, folder)
    destination.mkdir(parents=True, exist_ok=True)
    copies = [destination / file.name for file in built]
    for library, file, copy in zip(libraries, built, copies, strict=True):
        if not (copy.exists() and filecmp.cmp(file, copy)):
            # A running process may have the old file mapped, so replace it whole.
            os.replace(shutil.copy(file, f"{copy}.partial"), copy)
            print("Built the ops for", library.name, *library.architectures, file=sys.stderr)
    return copies


def install(libraries: Sequence[Library], folder: Path, destination: Path) -> list[Path]:
    """Like `add`, but remove what an earlier build left. With no libraries, the ops use their references."""
    marker = destination / REFERENCES_ONLY
    files = add(libraries, folder, destination)
    if not files:
        marker.touch()
        files = [marker]
    for stale in {marker, destination / WHY_NO_CUDA, *destination.glob("lib*.so")} - {*files}:
        stale.unlink(missing_ok=True)
    return files


def install_what_builds(sources: Sources, folder: Path, destination: Path) -> list[Path]:
    """`install` a package's libraries. Unless CUDA's is demanded, a failure there only leaves it out."""
    libraries, why_no_cuda = sources.plan()
    for_cpu = [library for library in libraries if not library.architectures]
    try:
        files = install(libraries, folder, destination)
    except BuildError:
        if for_cpu == libraries or cuda.is_demanded():
            raise
        files = install(for_cpu, folder, destination)
        why_no_cuda = "They did not compile; with MMFOUNDATION_CUDA=1 the build stops at the error."
        print(f"Building without CUDA kernels. {why_no_cuda}", file=sys.stderr)
    if why_no_cuda:
        files.append(destination / WHY_NO_CUDA)
        files[-1].write_text(why_no_cuda, encoding="utf-8")
    return files
