import datetime
import random
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

from mmfoundation.config import Config

TEXTS = [
    r"D:\new\train",
    r"C:\Users\x",
    'it\'s "x"\n',
    "猫",
    "{{$HOME:x}}",
    "{{'$HOME:x'}}",
    "1e-4",
    "no",
    "",
    "'); x = ('",
    "\\{{fileDirname}}",
]
TEXTS += ["{{{ _base_.a }}}", "class", "a.b", "dict", "ﬁ", "name", "long words " * 12]


def reloaded(values, path):
    Config(values).dump(path)
    return Config.fromfile(path).to_dict()


def random_value(rng, depth, is_json):
    kind = rng.choice([None, dict, list, list if is_json else tuple]) if depth else None
    if kind is None:
        return rng.choice([*TEXTS, None, True, 0, -7, 1e-5, 1e22, float("-inf")])
    items = [random_value(rng, depth - 1, is_json) for _ in range(rng.randrange(4))]
    keys = TEXTS if is_json else [*TEXTS, 3, None, (1, 2)]
    return {rng.choice(keys): item for item in items} if kind is dict else kind(items)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("suffix", ["py", "yaml", "json"])
@pytest.mark.parametrize("seed", range(8))
def test_a_dump_loads_back_equal(tmp_path, suffix, seed):
    rng = random.Random(seed)
    values = {key: random_value(rng, 3, suffix == "json") for key in rng.sample(TEXTS, 8)}
    assert reloaded(values, tmp_path / f"a.{suffix}") == values


def test_python_keeps_other_types(tmp_path):
    values = dict(ids=range(2), s={1, 2}, cut=slice(1, None), day=datetime.date(2024, 1, 2), kind=OrderedDict)
    assert reloaded(values, tmp_path / "a.py") == values


@pytest.mark.parametrize("suffix", ["py", "yaml"])
def test_paths_and_numpy_become_plain(tmp_path, suffix):
    values = dict(p=Path("a/b"), x=float("nan"), n=np.float64(0.5), a=np.arange(2))
    assert repr(reloaded(values, tmp_path / f"a.{suffix}")) == "{'p': 'a/b', 'x': nan, 'n': 0.5, 'a': [0, 1]}"


def test_json_warns_of_what_it_changes(tmp_path):
    with pytest.warns(UserWarning, match="tuples"):
        assert reloaded(dict(size=(1, 2)), tmp_path / "a.json") == dict(size=[1, 2])


def test_an_object_can_be_shown_but_not_dumped(tmp_path):
    cfg = Config(dict(model=dict(hooks=[object()])))
    assert "<object object" in cfg.pretty_text
    (tmp_path / "a.py").write_text("old = 1")
    with pytest.raises(TypeError, match=r"model\.hooks\.0"):
        cfg.dump(tmp_path / "a.py")
    assert (tmp_path / "a.py").read_text() == "old = 1"


def test_text_is_in_the_format_of_the_source():
    values = dict(b=dict(type="Net"), a=1)
    assert Config(values).dump() == "b = dict(type='Net')\na = 1\n"
    assert Config(values, "", "a.yml").dump() == "b:\n  type: Net\na: 1\n"


@pytest.mark.parametrize("suffix", ["py", "yaml", "json"])
def test_stored_dumps_still_load(suffix):
    """The samples were written by version 0.1.0. Never regenerate them."""
    expected = dict(model=dict(type="Net", lr=1e-5, clip=float("inf")), paths=[r"D:\猫", "{{fileDirname}}"])
    if suffix != "json":
        expected |= dict(size=(1, 2), names={0: "a"})
    assert Config.fromfile(Path(__file__).parent / "samples" / f"dumped.{suffix}") == expected


def test_long_values_are_wrapped_and_short_items_share_lines():
    values = dict(
        data=dict(palette=[(i, i, i) for i in range(1203)], steps=[dict(type="A" * 40)] * 2, one=("B" * 60,))
    )
    text = Config(values).pretty_text
    assert Config.fromstring(text, ".py") == values
    assert max(map(len, text.splitlines())) < 80
    assert text.startswith("data = dict(\n    palette=[\n        (0, 0, 0), (1, 1, 1), ")
    assert f"\n        dict(type='{'A' * 40}'),\n" in text
