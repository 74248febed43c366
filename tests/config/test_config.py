import copy
import pickle
import sys
from argparse import ArgumentParser
from collections import namedtuple

import pytest

from mmfoundation.config import Config, ConfigDict, DictAction


@pytest.fixture
def cfg():
    values = dict(lr=0.1, model=dict(depth=18), steps=[dict(type="A"), 2], size=(1, 2), names={0: "a"})
    return Config(values, "source", "a.py")


def test_it_reads_and_writes_like_a_dict(cfg):
    cfg.new = dict(inner=dict(x=1))
    cfg["other"] = dict(y=2)
    del cfg.lr, cfg["size"]
    assert (cfg.new.inner.x, cfg.other.y, cfg.steps[0].type, cfg.get("lr", 5)) == (1, 2, "A", 5)
    assert (
        list(cfg) == list(dict(**cfg)) == list(cfg._cfg_dict) == ["model", "steps", "names", "new", "other"]
    )
    with pytest.raises(AttributeError, match="dept"):
        _ = cfg.model.dept
    with pytest.raises(KeyError, match="dept"):
        cfg.model["dept"]
    with pytest.raises(KeyError, match="filename"):
        cfg.filename = "b.py"


def test_dicts_convert_at_every_depth():
    pair = namedtuple("pair", "left right")
    values = ConfigDict(a=[[dict(b=pair(dict(c=1), 2))]])
    assert values.a[0][0].b.left.c == 1
    assert type(values.to_dict()["a"][0][0]["b"].left) is dict


@pytest.mark.parametrize(
    "clone", [Config.copy, copy.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_copies_are_configs(cfg, clone):
    twin = clone(cfg)
    assert (type(twin), twin.filename, twin.text, twin.steps[0].type) == (Config, "a.py", "source", "A")
    assert twin == cfg


def test_copies_are_independent(cfg):
    cfg.copy().lr = 1
    copy.deepcopy(cfg).model.depth = 1
    assert (cfg.lr, cfg.model.depth) == (0.1, 18)


def test_merge_from_dict(cfg):
    options = {"steps.0.p": 1, "steps.1": [dict(q=2)], "size.0": 5, "names.0": "b", "new.7": 1}
    cfg.merge_from_dict(options | {"model.type": "B", "model._delete_": True})
    assert cfg == dict(
        lr=0.1,
        model=dict(type="B"),
        steps=[dict(type="A", p=1), [dict(q=2)]],
        size=(5, 2),
        names={0: "b"},
        new={"7": 1},
    )
    assert cfg.steps[1][0].q == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"steps.2.type": 1}, KeyError, "steps is a list of 2"),
        ({"steps.type": 1}, KeyError, "steps.type"),
        ({"lr.x": 1}, TypeError, "lr is a float"),
        ({"a": 1, "a.b": 2}, TypeError, "a.b"),
        ({"a..b": 1}, ValueError, "a..b"),
    ],
)
def test_a_failed_merge_changes_nothing(cfg, options, error, message):
    before = copy.deepcopy(cfg)
    with pytest.raises(error, match=message):
        cfg.merge_from_dict({"model.depth": 50, **options})
    assert cfg == before


def test_list_keys_can_be_turned_off(cfg):
    with pytest.raises(TypeError, match="steps is a list"):
        cfg.merge_from_dict({"steps.0": 1}, allow_list_keys=False)


def parse(*arguments):
    parser = ArgumentParser()
    parser.add_argument("--set", nargs="+", action=DictAction, default={"unused": 0})
    return parser.parse_args(["--set", *arguments]).set


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3", -3),
        ("1e-4", 1e-4),
        ("inf", float("inf")),
        ("TRUE", True),
        ("None", None),
        ("", ""),
        ("my data/x", "my data/x"),
        ('"007"', "007"),
        ("007", "007"),
        ("2024_01", "2024_01"),
        ("a=b", "a=b"),
        ("[a]/b[c]", "[a]/b[c]"),
        ("a, 1.", ["a", 1.0]),
        ("[]", []),
        ("(1,)", (1,)),
        ("(1,2),(3,4)", [(1, 2), (3, 4)]),
        ("[(a, b), [1, false]]", [("a", "b"), [1, False]]),
        ("['a,]', \"1\", it's, o'clock]", ["a,]", "1", "it's", "o'clock"]),
    ],
)
def test_command_line_values(text, value):
    assert repr(parse(f"key={text}")) == repr({"key": value})


def test_a_repeated_option_adds_up():
    assert parse("a=1", "b=1", "--set", "b=2") == dict(a=1, b=2)


@pytest.mark.parametrize(
    ("text", "message"), [("a", "KEY=VALUE"), ("a=[1", "missing ']'"), ("a=(1]", "unmatched")]
)
def test_bad_command_lines(text, message, capsys):
    with pytest.raises(SystemExit):
        parse(text)
    assert message in capsys.readouterr().err


def test_auto_argparser(tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text("model = dict(frozen=True, name='a', sizes=[1])")
    options = ["--model.frozen", "false", "--model.name", "7", "--model.sizes", "2", "3"]
    monkeypatch.setattr(sys, "argv", ["train", str(tmp_path / "a.py"), *options])
    parser, cfg = Config.auto_argparser()
    cfg.merge_from_dict(vars(parser.parse_args()))
    assert cfg.model == dict(frozen=False, name="7", sizes=[2, 3])


def test_merging_two_dicts_changes_neither():
    changes, base = dict(a=dict(x=1), c=dict(_delete_=True, z=3)), dict(a=dict(y=2), b=1, c=dict(w=0))
    before = copy.deepcopy((changes, base))
    assert Config._merge_a_into_b(changes, base) == dict(a=dict(x=1, y=2), b=1, c=dict(z=3))
    assert (changes, base) == before
    assert Config._merge_a_into_b({"a": {"1": 5}}, {"a": [0, 0]}, allow_list_keys=True) == {"a": [0, 5]}


def test_brackets_index_as_dots_do():
    cfg = Config(dict(heads=[dict(x=1), dict(x=1, grid=[[0, 0]])]))
    cfg.merge_from_dict({"heads[1].x": 3, "heads[1].grid[0][1]": 4, "heads[0]['x']": 5})
    assert cfg == dict(heads=[dict(x=5), dict(x=3, grid=[[0, 4]])])
    with pytest.raises(KeyError, match="list of 2"):
        cfg.merge_from_dict({"heads[2].x": 3})
