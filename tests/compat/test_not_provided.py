import importlib
import re
from pathlib import Path

import pytest

from mmfoundation import ops
from mmfoundation.ops._not_provided import NOT_PROVIDED

PATHS = [(m, name) for kind in NOT_PROVIDED.values() for m, names in kind.items() for name in names.split()]
both_names = pytest.mark.parametrize("package", ["mmfoundation.ops", "mmcv.ops"])


@both_names
def test_every_way_of_asking_gives_the_reason(package):
    loaded = importlib.import_module(package)
    for module, name in PATHS:
        with pytest.raises(ImportError, match=f"^{name} is not provided"):
            exec(f"from {package} import {name}")
        with pytest.raises(ImportError, match=f"^{module} is not provided"):
            exec(f"from {package}.{module} import {name}")
        with pytest.raises(AttributeError, match=f"^{name} is not provided"):
            getattr(loaded, name)
        assert name not in dir(loaded)


@both_names
def test_other_names_fail_as_usual(package):
    with pytest.raises(ImportError, match="cannot import name 'nope'"):
        exec(f"from {package} import nope")
    with pytest.raises(AttributeError, match=f"'{package}' has no attribute 'nope'"):
        importlib.import_module(package).nope  # noqa: B018


@both_names
def test_user_can_supply_one(package, monkeypatch):
    monkeypatch.setattr(f"{package}.knn", len, raising=False)
    namespace = {}
    exec(f"from {package} import knn", namespace)
    assert namespace["knn"] is len


def test_ops_page_lists_them_and_none_exists():
    page = (Path(__file__).parents[2] / "docs/ops.md").read_text()
    table = page.partition("| kind | mmcv's names |")[2].partition("\n\n")[0]
    listed = set(re.findall(r"`(\w+)`", table))
    assert listed == {name for _, name in PATHS}
    assert listed.isdisjoint(ops.__all__)
