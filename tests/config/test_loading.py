import os
import subprocess
import sys
import traceback

import pytest

from mmfoundation.config import Config


@pytest.fixture
def load(tmp_path):
    """Write files, given as `a_py="..."`, and load the last of them."""

    def load(**files):
        for name, content in files.items():
            path = tmp_path / name.replace("_", ".")
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Config.fromfile(path)

    return load


def test_formats_inherit_from_one_another(load):
    cfg = load(
        a_json='{"model": {"depth": 18, "stages": [1, 2], "head": {"n": 1}}}',
        b_YAML="_base_: a.json\nlr: 1e-4\nsize: !!python/tuple [1, 2]\nmodel: {depth: 50}",
        c_py="_base_ = ['b.YAML']\nmodel = dict(stages=[3], head=dict(m=2))",
    )
    assert cfg == dict(model=dict(depth=50, stages=[3], head=dict(n=1, m=2)), lr=1e-4, size=(1, 2))
    assert cfg.text.index('"depth": 18') < cfg.text.index("lr: 1e-4") < cfg.text.index("stages=[3]")


def test_imports_and_definitions_are_not_settings(load):
    source = (
        "import os\nfrom math import sqrt\nfrom pathlib import Path\ndef f(): return n\nn = 4\nx = sqrt(f())"
    )
    assert load(a_py=source + "\nkind = Path").keys() == {"n", "x", "kind"}


@pytest.mark.parametrize("base", ["x = 1", "m = dict(old=1, n=dict(old=1))", "m = 3", "m = None"])
def test_delete_replaces_and_never_stays(load, base):
    cfg = load(b_py=base, a_py="_base_ = 'b.py'\nm = dict(_delete_=True, k=1, n=dict(_delete_=True, j=2))")
    assert cfg.m == dict(k=1, n=dict(j=2))


def test_a_dict_replaces_none_but_not_a_number(load):
    child = "_base_ = 'b.py'\no = dict(clip=dict(max_norm=1))"
    assert load(b_py="o = dict(clip=None)", a_py=child).o.clip == dict(max_norm=1)
    with pytest.raises(TypeError, match=r"a\.py: o\.clip .*_delete_"):
        load(b_py="o = dict(clip=3)", a_py=child)


@pytest.mark.parametrize("bases", [["a.py", "b.py"], ["b.py", "a.py"]])
def test_bases_may_share_an_ancestor(load, bases):
    files = dict(
        r_py="n = 3", a_py="_base_ = 'r.py'\nx = 1", b_py="_base_ = 'r.py'\ny = 2", c_py=f"_base_ = {bases}"
    )
    assert load(**files) == dict(n=3, x=1, y=2)
    files["a_py"] += "\nn = 4"
    assert load(**files).n == 4
    files["b_py"] += "\nn = 5"
    with pytest.raises(KeyError, match=rf"n is set by two bases.*{bases[0]}.*{bases[1]}"):
        load(**files)


def test_a_circle_of_bases_is_shown(load):
    with pytest.raises(ValueError, match=r"a\.py -> b\.py -> a\.py"):
        load(b_py="_base_ = 'a.py'", a_py="_base_ = 'b.py'")


def test_base_variables_are_real_values(load):
    cfg = load(
        b_py="root = 'data'\nm = dict(sizes=[1, 2])",
        a_py="""
ann = {{_base_.root}} + '/x.json'
_base_ = 'b.py'
texts = ['{{ _base_.root }}/y', f'{{_base_.root}}/{1 + 1}']  # {{_base_.unused}}
last = {{_base_.m.sizes.1}} * 2
twin = {{_base_.m}}
twin.sizes.append(3)
""",
    )
    assert (cfg.ann, cfg.texts, cfg.last) == ("data/x.json", ["data/y", "data/2"], 4)
    assert (cfg.m.sizes, cfg.twin.sizes) == ([1, 2], [1, 2, 3])


@pytest.mark.parametrize(
    "child",
    [
        dict(a_yaml="_base_: '{{fileDirname}}/b.py'\nx: {{ _base_.m }}\ny: {{fileBasenameNoExtension}}/z"),
        dict(a_json='{"x": {{_base_.m}}, "y": "{{ fileBasenameNoExtension }}/z", "_base_": "b.py"}'),
    ],
)
def test_variables_in_data_formats(load, child):
    assert load(b_py="m = dict(k=1)", **child) == dict(m=dict(k=1), x=dict(k=1), y="a/z")


@pytest.mark.parametrize(("suffix", "form"), [("py", "a = '%s'"), ("yaml", "a: %s"), ("json", '{"a": "%s"}')])
def test_an_odd_path_stays_text(tmp_path, suffix, form):
    path = tmp_path / '目录 1 it\'s "a": #\\n' / f"r50_lr0.02.v2.{suffix}"
    path.parent.mkdir()
    path.write_text(form % "{{ fileDirname }}/{{fileBasenameNoExtension}}{{fileExtname}}")
    assert Config.fromfile(path).a == str(path)


def test_predefined_variables_can_be_turned_off(tmp_path):
    (tmp_path / "a.py").write_text("a = '{{ fileBasename }}'")
    assert Config.fromfile(tmp_path / "a.py", use_predefined_variables=False).a == "{{ fileBasename }}"


@pytest.mark.parametrize(
    "file",
    [
        dict(a_py="\ufeffname = '猫'\r\n"),
        dict(a_json='\ufeff{"name": "猫"}\r\n'),
        dict(a_yml="\ufeffname: 猫\r\n"),
        dict(a_PY="# coding: gbk\nname = '猫'".encode("gbk")),
    ],
)
def test_encodings(load, file):
    assert load(**file) == dict(name="猫")


def test_the_locale_does_not_matter(tmp_path):
    (tmp_path / "a.py").write_text("name = '猫'", "utf-8")
    script = r"""
from mmfoundation import Config
Config.fromfile("a.py").dump("b.py")
print(ascii(Config(dict(a=1), filename="b.py").text))
"""
    env = os.environ | dict(
        LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", PYTHONPATH=os.pathsep.join(sys.path)
    )
    assert rb"\u732b" in subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)


def test_a_traceback_points_at_the_line(load, tmp_path):
    search_path = list(sys.path)
    with pytest.raises(NameError) as caught:
        load(a_py="a = '{{fileDirname}}'\nb = nope")
    frame = traceback.extract_tb(caught.tb)[-1]
    assert (frame.filename, frame.lineno, frame.line) == (str(tmp_path / "a.py"), 2, "b = nope")
    assert sys.path == search_path


MULTIPLYING = "k0: &k0 [1]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 50}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("file", "error", "message"),
    [
        (dict(a_txt=""), OSError, r"\.py, \.yaml"),
        (dict(a_py="a = ("), SyntaxError, r"a\.py"),
        (dict(a_py=b"a = 1\n\nb = '\xe9'"), ValueError, r"a\.py.*UTF-8"),
        (dict(a_py="_base_ = 'gone.py'"), FileNotFoundError, r"gone\.py.*a\.py"),
        (dict(a_py="_base_ = 3"), TypeError, "_base_ must be"),
        (dict(a_py="a = {{_base_.typo}}"), KeyError, r"a\.py.*typo"),
        (dict(a_py="text = 1"), KeyError, "text"),
        (dict(a_json='{"a": 1,\n"b"}'), ValueError, r"a\.json.*line 2"),
        (dict(a_yaml="a:\n\tb: 1"), ValueError, r"a\.yaml.*line 2: '\\tb: 1'"),
        (dict(a_yaml="[1]"), TypeError, "mapping"),
        (dict(a_yaml="a: !!python/name:builtins.len"), ValueError, r"a\.yaml.*python/name"),
        (dict(a_yaml="a: &a [*a]"), ValueError, "holds itself"),
        (dict(a_yaml=MULTIPLYING), ValueError, "1,000,000 values"),
        ({f"n{n}_py": f"_base_ = 'n{n - 1}.py'" for n in range(70)}, ValueError, "64 levels of bases"),
    ],
)
def test_bad_files_name_the_cause(load, file, error, message):
    with pytest.raises(error, match=message):
        load(**file)


def test_custom_imports(load, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"(?s)toylayers.*a\.py"):
        load(a_py="custom_imports = dict(imports=['toylayers'], allow_failed_imports=False)")
    (tmp_path / "toylayers.py").touch()
    sys.path_importer_cache.pop(str(tmp_path), None)
    Config.fromfile(tmp_path / "a.py", import_custom_modules=False)
    assert "toylayers" not in sys.modules
    Config.fromfile(tmp_path / "a.py")
    assert sys.modules.pop("toylayers").__file__ == str(tmp_path / "toylayers.py")


def test_a_deprecated_config_warns(load):
    with pytest.warns(DeprecationWarning, match="use new.py"):
        assert load(a_py="_deprecation_ = dict(expected='new.py')\nx = 1") == dict(x=1)


def test_fromstring(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "b.py").write_text("x = 1")
    assert Config.fromstring("_base_: b.py\ny: 2", ".yaml") == dict(x=1, y=2)
    assert Config.fromstring("# nothing yet", ".yaml") == {}


@pytest.mark.parametrize(
    "file",
    [
        dict(a_py="root = '{{$ROOT:/data}}/x'\nn = {{'$N:80'}}\nname = '{{$N:80}}'\n# {{$UNSET:}}"),
        dict(a_yaml="root: {{ $ROOT : /data }}/x\nn: {{$N:80}}\nname: '{{$N:80}}'"),
        dict(a_json='{"root": "{{$ROOT:/data}}/x", "n": {{"$N:80"}}, "name": "{{$N:80}}"}'),
    ],
)
def test_environment_variables(load, monkeypatch, file):
    for name in "ROOT", "N":
        monkeypatch.delenv(name, raising=False)
    assert load(**file) == dict(root="/data/x", n=80, name="80")
    monkeypatch.setenv("ROOT", r"D:\new's")
    monkeypatch.setenv("N", "3")
    assert load(**file) == dict(root=r"D:\new's/x", n=3, name="3")


def test_a_variable_without_a_default_must_be_set(load):
    with pytest.raises(KeyError, match="NEVER_SET"):
        load(a_py="root = '{{$NEVER_SET:}}'")


def test_python_reads_and_changes_its_bases_by_attribute(load):
    base = "n = 2\ncount = 5\nmodel = dict(depth=18, neck=1)"
    child = (
        "_base_ = ['a.py']\nm = _base_.n * _base_.count + _base_['n']\n_base_.model.pop('neck')\n_base_.n = 3"
    )
    assert load(a_py=base, b_py=child) == dict(n=3, count=5, model=dict(depth=18), m=12)
    assert load(c_py="_base_ = ['a.py', 'b.py']").n == 3
    assert load(d_py="_base_ = []\n_base_.append('a.py')").model.neck == 1
    with pytest.raises(AttributeError, match="nope"):
        load(e_py="_base_ = 'a.py'\nx = _base_.nope")
