import pytest
import torch

from mmfoundation import ops
from mmfoundation.ops import _native, _op


def test_missing_cuda_kernels_say_why_and_how_to_get_them(monkeypatch, tmp_path):
    monkeypatch.setattr(_native.OWN, "folder", tmp_path)
    with pytest.raises(RuntimeError, match=r"without CUDA kernels.*nvcc.*mmfoundation build cuda"):
        _native.OWN.load("cuda")
    assert ops.get_compiling_cuda_version() == "not available"


def test_missing_cpu_kernels_are_an_error_and_no_fallback(monkeypatch, tmp_path):
    monkeypatch.setattr(_native.OWN, "folder", tmp_path)
    monkeypatch.setattr(_native.OWN, "chosen", {})
    with pytest.raises(RuntimeError, match="do not load"):
        ops.nms(torch.zeros(1, 4), torch.zeros(1), 0.5)


@pytest.mark.parametrize(
    ("capability", "built", "chosen"),
    [
        ("DEFAULT", "libcpu_avx512.so", "cpu"),
        ("AVX2", "libcpu_avx512.so", "cpu_avx2"),
        ("AVX512", "libcpu_avx512.so", "cpu_avx512"),
        ("AVX512", "libcpu_avx2.so", "cpu_avx2"),
    ],
)
def test_a_cpu_gets_the_widest_library_that_it_runs(monkeypatch, tmp_path, capability, built, chosen):
    (tmp_path / built).touch()
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    for name, value in dict(chosen={}, folder=tmp_path, load=str).items():
        monkeypatch.setattr(_native.OWN, name, value)
    assert _native.OWN.for_device("cpu") == chosen


def test_rocm_and_other_devices_have_no_kernels(monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(_native.OWN, "chosen", {})
    assert _native.OWN.for_device("cuda") is None
    assert _native.OWN.for_device("mps") is None


def test_cuda_on_windows_has_no_kernels_to_miss(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    monkeypatch.setattr(_native.OWN, "chosen", {})
    assert _native.OWN.for_device("cuda") is None
    assert not _native.OWN.is_left_out("cuda")  # or the warning would advise a build


def test_an_install_on_the_references_says_so_until_its_kernels_are_added(monkeypatch, tmp_path):
    built = list(_native.OWN.folder.glob("libcpu*.so"))
    (tmp_path / "references-only").touch()
    monkeypatch.setattr(_native.OWN, "folder", tmp_path)
    monkeypatch.setattr(_native.OWN, "chosen", {})
    monkeypatch.setattr(_op, "_warned", set())
    with pytest.warns(UserWarning, match="slow.*mmfoundation build cpu"):
        assert ops.nms(torch.tensor([[0.0, 0, 1, 1]] * 2), torch.ones(2), 0.5)[1].tolist() == [0]
    assert _native.OWN.for_device("cuda") is None
    assert ops.get_compiler_version() == "not available"
    for file in built:
        (tmp_path / file.name).symlink_to(file)
    _native.OWN.chosen.clear()
    assert _native.OWN.for_device("cpu") is not None
