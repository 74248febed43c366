"""Declaring an op, and supplying a kernel for one. tools/check_plugin.sh builds a real downstream op."""

import functools

import pytest
import torch

from mmfoundation.ops import CornerPool, _op
from mmfoundation.ops.kit import Op, declared_ops
from mmfoundation.testing import assert_same, check_reference, example_arguments, results

OP = declared_ops()["corner_pool"]


@pytest.fixture(autouse=True)
def _nothing_supplied(monkeypatch):
    monkeypatch.setattr(OP, "_supplied", {})


@pytest.mark.parametrize("route", [OP, OP.operator], ids=["eager", "dispatched"])
def test_supplied_kernels_serve_their_device_alone(route):
    OP.register_kernel("xpu", lambda x, *_: 5 * x)
    check_reference(OP)
    OP.register_kernel("cpu", lambda x, *_: 2 * x, lambda grad, needed, x, *_: [torch.full_like(x, 3)])
    args = example_arguments(OP, "cpu")
    assert_same(results(OP, args, route), [2 * args[0], torch.full_like(args[0], 3)])


def test_a_supplied_forward_gets_the_checks_and_the_references_gradient():
    OP.register_kernel("cpu", lambda x, dim, reverse: x.flip(dim).cummax(dim).values.flip(dim))
    check_reference(OP)
    with pytest.raises(ValueError, match="must have the shape"):
        CornerPool("top")(torch.zeros(3))


def test_an_installed_supplier_is_imported_when_its_device_is_first_used(tmp_path, monkeypatch):
    (tmp_path / "vendor_kernels.py").write_text(
        "from mmfoundation.ops.kit import declared_ops\n"
        "declared_ops()['corner_pool'].register_kernel('cpu', lambda x, *_: x + 7)"
    )
    info = tmp_path / "vendor-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: vendor\nVersion: 1")
    (info / "entry_points.txt").write_text("[mmfoundation.kernels]\ncpu = vendor_kernels\nxpu = not_imported")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_op, "_load_suppliers", functools.cache(_op._load_suppliers.__wrapped__))
    assert CornerPool("top")(torch.zeros(1, 1, 1, 1)).item() == 7


@pytest.mark.parametrize(
    "args", [("cuda:0", abs), (torch.device("cpu"), abs), ("cpu", None), ("cpu", abs, 1)]
)
def test_a_wrong_supply_is_refused(args):
    with pytest.raises((ValueError, TypeError), match="must be"):
        OP.register_kernel(*args)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"package": "not_imported"}, "declared in a package"),
        ({"differentiable": ("x",)}, "must define backward"),
        ({"autocast": ("y",)}, r"names \['y'\]"),
    ],
)
def test_a_wrong_declaration_names_its_fault(change, cause):
    methods = {
        name: staticmethod(getattr(OP, name)) for name in ["reference", "check", "fake", "forward", "example"]
    }
    with pytest.raises(TypeError, match=cause):
        type("Toy", (Op,), {"name": "toy", "package": "mmfoundation.ops", **methods, **change})()
    assert "toy" not in declared_ops()
