"""What the build decides, beside stand-ins for nvcc and nvidia-smi. tools/check_plugin.sh builds for real."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from mmfoundation.extension import BuildError, compiling, cuda, native_ops, toolchain
from mmfoundation.extension.libraries import Sources
from mmfoundation.ops._native import OWN, MissingKernelsError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CUDA builds on Linux only")

PYTHON = sys.executable
SWITCHES = [f"MMFOUNDATION_{name}" for name in ("CUDA", "RELEASE", "REFERENCES_ONLY")]
CUDA_13 = (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121)


def script(file, body):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{body}\n")
    file.chmod(0o755)
    return str(file)


class Machine:
    """One with a compiler, and no CUDA until a test adds it."""

    def __init__(self, folder):
        self.folder = folder
        for name in ("bind.cpp", "cpu.cpp", "cuda.cu"):
            script(folder / "csrc/toy" / name, "")
        self.sources = Sources.of("toy.ops", folder / "csrc", ())

    def add_nvcc(self, place="bin/nvcc", codes=CUDA_13, release="13.0", error=None):
        answers = {
            "--list-gpu-code": " ".join(f"sm_{code}" for code in codes),
            "--version": f"release {release}, V{release}",
            "--dryrun": "#$ TOP=/toolkit",
        }
        cases = "".join(f"{flag}) echo '{answer}';;" for flag, answer in answers.items())
        cases += f"*) echo 'note'; echo 'error: {error}' >&2; exit 1;;" if error else ""
        return script(self.folder / place, f"case $1 in {cases} esac")

    def let_pip_fetch_nvcc(self):
        self.add_nvcc("index/nvidia/cu13/bin/nvcc")
        script(self.folder / "python", f'mkdir -p "$5" && cp -r "{self.folder}/index/nvidia" "$5"')

    def add_gpu(self, capability="8.6", driver="580.65.06"):
        body = f"case $1 in *compute_cap) echo {capability};; *) echo {driver};; esac"
        script(self.folder / "bin/nvidia-smi", body)

    def install(self, monkeypatch, failing=None):
        def pretend(libraries, folder):
            if failing in [library.name for library in libraries]:
                raise BuildError(f"{failing} failed")
            return [Path(script(folder / f"lib{library.name}.so", "")) for library in libraries]

        monkeypatch.setattr(compiling, "build", pretend)
        monkeypatch.setattr(OWN, "folder", self.folder / "lib")
        compiling.install_what_builds(self.sources, self.folder / "build", OWN.folder)

    def built(self):
        return {library.name: list(library.architectures) for library in self.sources.shipped_libraries()}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    for name in (*SWITCHES, "TORCH_CUDA_ARCH_LIST", "CUDA_HOME", "CUDA_PATH", "CXX"):
        monkeypatch.delenv(name, raising=False)
    which = shutil.which

    def only_ours(name):
        found = which(name)
        return (
            None if Path(name).name.startswith("nv") and not str(found).startswith(str(tmp_path)) else found
        )

    monkeypatch.setattr(shutil, "which", only_ours)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setattr(sys, "executable", script(tmp_path / "python", "exit 1"))  # pip is offline
    monkeypatch.chdir(tmp_path)
    return Machine(tmp_path)


def test_cuda_is_built_where_nvcc_is_unless_it_is_switched_off(machine, monkeypatch):
    assert "cuda" not in machine.built()
    machine.add_nvcc()
    assert "cuda" in machine.built()
    monkeypatch.setenv("MMFOUNDATION_CUDA", "0")
    assert "cuda" not in machine.built()


@pytest.mark.parametrize("switch", ["MMFOUNDATION_CUDA", "MMFOUNDATION_RELEASE"])
def test_cuda_that_is_asked_for_is_not_left_out(machine, monkeypatch, switch):
    monkeypatch.setenv(switch, "1")
    with pytest.raises(BuildError, match=r"nvcc was not found.*pip install"):
        machine.built()


@pytest.mark.parametrize("switch", SWITCHES)
def test_a_switch_is_0_or_1(machine, monkeypatch, switch):
    monkeypatch.setenv(switch, "false")
    with pytest.raises(BuildError, match=f"{switch} must be 0 or 1"):
        machine.built()


def test_pips_nvcc_serves_where_there_is_no_toolkit(machine, monkeypatch):
    monkeypatch.syspath_prepend(machine.folder / "site")
    assert machine.add_nvcc("site/nvidia/cu13/bin/nvcc") == cuda.find_nvcc()
    assert machine.add_nvcc() == cuda.find_nvcc()


def test_nvcc_is_fetched_only_where_it_would_help(machine, monkeypatch):
    def fetched():
        shutil.rmtree("build", ignore_errors=True)
        machine.built()
        did = Path("build/nvcc").exists()
        may = did or bool(cuda.find_nvcc())
        assert native_ops("toy.ops")["setup_requires"] == ["pip"] * may  # An isolated build has none.
        return did

    machine.let_pip_fetch_nvcc()
    assert not fetched()
    machine.add_gpu(driver="550.54.15")
    assert not fetched()
    machine.add_gpu()
    assert fetched()
    assert machine.built()["cuda"] == ["8.6+PTX"]
    for switch, value in [("MMFOUNDATION_CUDA", "0"), ("MMFOUNDATION_REFERENCES_ONLY", "1")]:
        with monkeypatch.context() as patch:
            patch.setenv(switch, value)
            assert not fetched()
    machine.add_nvcc()
    assert not fetched()


def test_an_offline_build_says_that_it_leaves_cuda_out(machine, capsys):
    machine.add_gpu()
    assert "cuda" not in machine.built()
    assert "without CUDA kernels" in capsys.readouterr().err


def test_a_toolkit_that_fails_gives_way_to_the_next_and_then_to_pips(machine, monkeypatch):
    machine.add_nvcc(error="unsupported GNU version")
    machine.let_pip_fetch_nvcc()
    assert cuda.nvcc_for_build() == cuda.nvcc_in(machine.folder / "build/nvcc")
    monkeypatch.syspath_prepend(machine.folder / "site")
    assert machine.add_nvcc("site/nvidia/cu13/bin/nvcc") == cuda.nvcc_for_build()


@pytest.mark.parametrize(
    ("nvcc", "driver", "cause"),
    [
        (dict(error="unsupported GNU version"), "580.1", r"bin/nvcc fails.*GNU version.*could not fetch"),
        (dict(release="13.0"), "550.1", r"CUDA 13\.0, for which this machine's driver is too old.*CUDA 12"),
        (dict(release="12.4"), "470.1", r"CUDA 12\.4, for which"),
        (dict(codes=[35]), "580.1", "cannot build for"),
    ],
)
def test_without_a_working_toolkit_the_cpu_is_built_and_the_reason_kept(
    machine, monkeypatch, nvcc, driver, cause
):
    machine.add_nvcc(**nvcc)
    machine.add_gpu(driver=driver)
    machine.install(monkeypatch)
    with pytest.raises(MissingKernelsError, match=cause):
        OWN.load("cuda")
    assert (machine.folder / "lib/libcpu.so").exists()


def test_an_older_toolkit_serves_an_older_driver(machine):
    nvcc = machine.add_nvcc(release="12.4")
    machine.add_gpu(driver="550.54.15")
    assert cuda.nvcc_for_build() == nvcc


def test_kernels_that_fail_after_the_trial_end_the_install_only_on_demand(machine, monkeypatch):
    machine.add_nvcc()
    machine.install(monkeypatch, failing="cuda")
    with pytest.raises(MissingKernelsError, match="did not compile"):
        OWN.load("cuda")
    with pytest.raises(BuildError, match="cpu failed"):
        machine.install(monkeypatch, failing="cpu")
    monkeypatch.setenv("MMFOUNDATION_CUDA", "1")
    with pytest.raises(BuildError, match="cuda failed"):
        machine.install(monkeypatch, failing="cuda")
    machine.install(monkeypatch)
    assert all(name.endswith(".so") for name in os.listdir("lib"))


def test_a_release_covers_every_architecture_whatever_gpu_is_here(machine, monkeypatch):
    machine.add_nvcc()
    machine.add_gpu()
    assert machine.built()["cuda"] == ["8.6+PTX"]
    monkeypatch.setenv("MMFOUNDATION_RELEASE", "1")
    monkeypatch.setenv("CXX", script(machine.folder / "arm-g++", "echo aarch64-linux-gnu"))
    built = machine.built()
    assert list(built) == ["cpu", "cuda"]
    assert built["cuda"][-1] == "12.0+PTX"
    codes = [int(each.removesuffix("+PTX").replace(".", "")) for each in built["cuda"]]
    for gpu in CUDA_13:  # Machine code runs on later GPUs of the same major version.
        assert any(code // 10 == gpu // 10 and code <= gpu for code in codes)


def test_an_old_nvcc_builds_what_it_knows_but_no_release(machine, monkeypatch):
    machine.add_nvcc(codes=(70, 75, 80, 90))
    assert machine.built()["cuda"] == ["7.5", "8.0", "9.0+PTX"]
    monkeypatch.setenv("MMFOUNDATION_RELEASE", "1")
    with pytest.raises(BuildError, match="cannot build for"):
        machine.built()


def test_the_architecture_list_decides_even_a_release(machine, monkeypatch):
    machine.add_nvcc()
    monkeypatch.setenv("MMFOUNDATION_RELEASE", "1")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0;Ampere 9.0a")
    command = machine.sources.shipped_libraries()[-1].commands[machine.folder / "csrc/toy/cuda.cu"]
    codes = [flag.partition("code=arch")[2].partition("code=")[2] for flag in command if "gencode" in flag]
    assert codes == ["sm_80", "sm_86", "compute_86", "sm_90a"]
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "86")
    with pytest.raises(BuildError, match="holds '86'"):
        machine.built()


def test_torchs_headers_are_found_where_conda_puts_them(tmp_path, monkeypatch):
    package = tmp_path / "lib/python3/site-packages/torch"
    (package / "lib").mkdir(parents=True)
    (package / "lib/libtorch_cpu.so").symlink_to(script(tmp_path / "lib/libtorch_cpu.so", ""))
    monkeypatch.setattr(toolchain, "torch_folder", lambda: package)
    with pytest.raises(BuildError, match="is older"):
        toolchain.torch_headers()
    script(tmp_path / "include/torch/csrc/stable/version.h", "")
    assert toolchain.torch_headers() == tmp_path / "include"


def test_a_family_without_cuda_kernels_is_not_bound_there(machine):
    machine.add_nvcc()
    for name in ("bind.cpp", "cpu.cpp"):
        script(machine.folder / "csrc/host_only" / name, "")
    *_, on_cpu, on_cuda = machine.sources.shipped_libraries()
    binding = machine.folder / "csrc/host_only/bind.cpp"
    assert binding in on_cpu.commands
    assert binding not in on_cuda.commands


def test_only_the_switch_installs_without_a_compiler(machine, monkeypatch):
    lib = machine.folder / "lib"
    script(lib / "libcpu.so", "from an earlier build")
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(BuildError, match=r"not found.*MMFOUNDATION_REFERENCES_ONLY=1"):
        machine.built()
    monkeypatch.setenv("MMFOUNDATION_REFERENCES_ONLY", "1")
    compiling.install(machine.sources.shipped_libraries(), machine.folder / "build", lib)
    assert os.listdir(lib) == ["references-only"]


def test_a_failed_build_is_an_error_and_leaves_what_was_there(machine, monkeypatch):
    lib = machine.folder / "lib"
    script(lib / "libcpu.so", "from an earlier build")
    compiler = script(
        machine.folder / "broken", "case $1 in -dumpmachine|--version) echo x;; *) exit 1;; esac"
    )
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setattr(sys, "executable", PYTHON)  # for ninja
    with pytest.raises(BuildError, match="failed"):
        compiling.install(machine.sources.shipped_libraries(), machine.folder / "build", lib)
    assert os.listdir(lib) == ["libcpu.so"]


@pytest.mark.parametrize(("args", "cause"), [(["my-ops"], "not the name"), (["toy", "src"], "no kernels")])
def test_the_helper_names_a_wrong_argument(machine, args, cause):
    with pytest.raises(BuildError, match=cause):
        native_ops(*args)


def test_the_sdist_is_told_of_every_source_and_header(machine):
    script(machine.folder / "headers/shared.h", "")
    (extension,) = native_ops("toy.ops", include=["headers"])["ext_modules"]
    assert extension.sources == [
        "csrc/toy/bind.cpp",
        "csrc/toy/cpu.cpp",
        "csrc/toy/cuda.cu",
        "headers/shared.h",
    ]
