import importlib
import sys
import textwrap
from functools import partial

import pytest

from mmfoundation.registry import Registry, build_from_cfg


class Net:
    def __init__(self, depth=18, width=1):
        self.depth, self.width = depth, width


class Other:
    pass


@pytest.fixture
def root(monkeypatch):
    """A registry that the modules written by `write` can import."""
    registry = Registry("models", scope="mmfoundation")
    monkeypatch.setitem(sys.modules, "shared", type(sys)("shared"))
    sys.modules["shared"].ROOT = registry
    return registry


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(name, source):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        header = "from mmfoundation import Registry; from shared import ROOT" if path.suffix == ".py" else ""
        path.write_text(header + textwrap.dedent(source))
        importlib.invalidate_caches()

    before = set(sys.modules)
    yield write
    for name in [name for name in sys.modules.keys() - before if name.startswith("toy")]:
        del sys.modules[name]


@pytest.fixture
def tree(root):
    """mmfoundation -> a -> b -> c, and mmfoundation -> x. Each holds a function named for its scope."""
    nodes = {"mmfoundation": root}
    for scope, parent in [("a", "mmfoundation"), ("b", "a"), ("c", "b"), ("x", "mmfoundation")]:
        nodes[scope] = Registry("models", parent=nodes[parent], scope=scope)
    for scope, node in nodes.items():
        node.register_module(["Who", f"Only_{scope}"], module=partial(str, scope))
    return nodes


def test_each_way_to_register(root):
    assert root.register_module(Net) is Net
    assert root.register_module()(Other) is Other
    assert root.register_module(["A", "B"], module=Net) is Net
    assert root.register_module("with.dots")(len) is len
    assert root.deprecated_register_module(force=True)(dict) is dict
    assert root.module_dict == {
        "Net": Net,
        "Other": Other,
        "A": Net,
        "B": Net,
        "with.dots": len,
        "dict": dict,
    }
    assert root.get("with.dots") is root.get("mmcv.with.dots") is len
    root.module_dict.pop("A")
    assert (len(root), "A" in root, root.get("A")) == (5, False, None)


@pytest.mark.parametrize(
    "arguments", [dict(module="Net"), dict(name=1), dict(force="yes"), dict(module=partial(Net))]
)
def test_bad_registrations(root, arguments):
    with pytest.raises(TypeError):
        root.register_module(**arguments)


@pytest.mark.parametrize(
    ("key", "owner"),
    [("a", "a"), ("a.b", "b"), ("a.b.c", "c"), ("b.c", "c"), ("c", "c"), ("x", "x"), ("mmcv.a.b", "b")],
)
def test_scoped_names_resolve_from_anywhere(tree, key, owner):
    assert {node.get(f"{key}.Who")() for node in tree.values()} == {owner}
    assert {node.get("mmcv.Who")() for node in tree.values()} == {"mmfoundation"}


def test_a_bare_name_looks_up_but_never_down_or_sideways(tree):
    assert [tree["b"].get(name)() for name in ("Who", "Only_a", "Only_mmfoundation")] == [
        "b",
        "a",
        "mmfoundation",
    ]
    for key in ("Only_c", "Only_x", "a.c.Who", "absent.Who", "b.Only_a", "", "."):
        assert tree["b"].get(key) is None
    assert tree["a"].children == {"b": tree["b"]}


def test_namesakes_are_settled_by_nearness_or_refused(tree):
    Registry("models", parent=tree["x"], scope="b").register_module("Who", module=Other)
    assert tree["x"].get("b.Who") is Other
    assert tree["c"].get("b.Who")() == "b"
    with pytest.raises(KeyError, match=r"a\.b\.Who or x\.b\.Who"):
        tree["mmfoundation"].get("b.Who")


def test_the_scope_is_the_defining_package(root, write):
    write("toy/models.py", "\nMODELS = Registry('models', parent=ROOT)")
    assert importlib.import_module("toy.models").MODELS is root.children["toy"]


def test_a_registry_needs_no_calling_module():
    namespace = {"Registry": Registry}
    exec(compile("made = Registry('m')", "<cell>", "exec"), namespace)
    assert namespace["made"].scope == "__main__"


def test_the_build_function_is_inherited():
    parent = Registry("parent", build_func=lambda cfg, registry: (cfg, registry))
    child = Registry("child", parent=Registry("middle", parent=parent))
    assert child.build("cfg") == ("cfg", child)


def test_build_fills_in_defaults_and_leaves_the_config_alone(root):
    root.register_module(Net)
    cfg = dict(type="Net", depth=50)
    net = root.build(cfg, default_args=dict(depth=1, width=2))
    assert (net.depth, net.width, cfg) == (50, 2, dict(type="Net", depth=50))
    assert type(build_from_cfg({}, root, dict(type=Other))) is Other


@pytest.mark.parametrize(
    ("cfg", "error"), [("Net", TypeError), (dict(type=3), TypeError), (dict(depth=1), KeyError)]
)
def test_bad_configs(root, cfg, error):
    with pytest.raises(error, match=r"type|str"):
        root.build(cfg)


def test_an_unknown_name_gets_suggestions(tree):
    tree["a"].register_module("ResNet", module=Net)
    with pytest.raises(KeyError, match=r"Resnet is not in the models registry. Did you mean ResNet \("):
        tree["a"].build(dict(type="Resnet"))
    with pytest.raises(KeyError, match=r"a\.ResNet \(scope a\)"):
        tree["x"].build(dict(type="ResNet"))
    with pytest.raises(KeyError, match=r"scopes are a, b, c.*custom_imports"):
        tree["x"].build(dict(type="typo.ResNet"))


@pytest.mark.parametrize(
    "error", [ValueError("bad"), KeyError("k"), UnicodeDecodeError("a", b"b", 0, 1, "c")]
)
def test_a_constructor_error_is_the_same_object_with_the_configs_noted(root, error):
    @root.register_module
    def inner(size):
        raise error

    root.register_module("outer", module=lambda part: root.build(part))
    with pytest.raises(type(error)) as caught:
        root.build(dict(type="outer", part=dict(type="inner", size=list(range(1000)))))
    assert caught.value is error
    assert error.__notes__[0] == "while building dict(type='inner', size=[0, 1, 2, 3, 4, 5, ...])"
    assert error.__notes__[1].startswith("while building dict(type='outer'")


def test_on_python_3_10_a_plain_message_carries_the_note(root, monkeypatch):
    monkeypatch.setattr(sys, "version_info", (3, 10, 0))
    with pytest.raises(TypeError) as caught:
        root.build(dict(type=Net, dept=1))
    assert "dept=1" in str(caught.value)


def test_a_clash_names_both_definitions_and_registers_nothing(root, write):
    write("toy_one.py", "\n@ROOT.register_module()\nclass Net: pass")
    write("toy_two.py", "\n\n@ROOT.register_module(['Fresh', 'Net'])\nclass Net: pass")
    importlib.import_module("toy_one")
    with pytest.raises(KeyError, match=r"toy_one.Net \(.*toy_one.py:\d\).*toy_two.Net \(.*toy_two.py:\d\)"):
        importlib.import_module("toy_two")
    assert "Fresh" not in root
    root.register_module(module=Net, force=True)
    assert root.get("Net") is Net


def test_a_name_defined_twice_in_one_module_is_a_clash(write, root):
    write("toy.py", "\n@ROOT.register_module()\nclass Net: pass" * 2)
    with pytest.raises(KeyError, match="already registered"):
        importlib.import_module("toy")


CELL = """
CHILD = Registry('models', parent=ROOT)
@ROOT.register_module()
@CHILD.register_module()
class Net: pass
"""


def test_running_a_cell_again_is_no_clash(root):
    notebook = {"__name__": "__main__", "Registry": Registry, "ROOT": root}
    for _ in range(2):
        exec(CELL, notebook)
        assert root.get("Net") is root.get("__main__.Net") is notebook["Net"]


def test_reloading_a_module_is_no_clash(root, write):
    write("toy.py", CELL)
    toy = importlib.reload(importlib.import_module("toy"))
    assert root.get("Net") is root.get("toy.Net") is toy.Net


def test_two_children_cannot_share_a_scope(tree):
    with pytest.raises(KeyError, match=r"test_registry.py:\d+.*test_registry.py:\d+"):
        Registry("models", parent=tree["a"], scope="b")


@pytest.mark.parametrize("decorator", ["", "@ROOT.register_module('Lazy')"])
def test_a_lazy_entry_is_imported_on_first_use(root, write, decorator):
    write("toy/__init__.py", "\nfrom .layers import Layer")
    write("toy/layers.py", f"\n{decorator}\nclass Layer: pass")
    root.register_lazy("Lazy", "toy:Layer")
    assert ("Lazy" in root, len(root), "toy" in sys.modules) == (True, 1, False)
    assert type(root.build(dict(type="Lazy"))) is sys.modules["toy"].Layer


def test_a_lazy_name_is_taken_and_a_forced_override_survives_its_import(root, write):
    write("toy.py", "\n@ROOT.register_module()\nclass Net: pass")
    root.register_lazy("Net", "toy:Net")
    with pytest.raises(KeyError, match="toy:Net"):
        root.register_module(Net)
    root.register_module(Net, force=True)
    importlib.import_module("toy")
    assert root.get("Net") is Net


def test_a_plugin_is_imported_only_when_its_scope_is_named(root, write):
    write("toy-1.dist-info/METADATA", "Name: toy\nVersion: 1\n")
    write("toy-1.dist-info/entry_points.txt", "[mmfoundation.plugins]\ntoy = toy\n")
    write("toy.py", "\n@Registry('models', parent=ROOT).register_module()\nclass Thing: pass")
    with pytest.raises(KeyError, match=r"scopes are .*toy"):
        root.build(dict(type="other.Thing"))
    assert "toy" not in sys.modules
    assert type(root.build(dict(type="toy.Thing"))) is sys.modules["toy"].Thing
