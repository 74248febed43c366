import json
import logging
import sys
from types import SimpleNamespace

import pytest

from mmfoundation import utils


def test_sequence_checks():
    assert utils.is_seq_of((1, 2.0), (int, float))
    assert utils.is_list_of([], str)
    assert utils.is_tuple_of(("a",), str)
    assert not utils.is_list_of(("a",), str)
    assert not utils.is_seq_of([1, "a"], int)
    assert not utils.is_seq_of({1}, int)
    assert (utils.to_2tuple(3), utils.to_2tuple([1, 2])) == ((3, 3), [1, 2])


def test_paths(tmp_path):
    utils.mkdir_or_exist("")
    for _ in range(2):
        utils.mkdir_or_exist(tmp_path / "a" / "b")
    assert (tmp_path / "a" / "b").is_dir()
    assert [utils.is_filepath(x) for x in (tmp_path, "a", 1)] == [True, True, False]
    with pytest.raises(FileNotFoundError, match=r"no .*/a$"):
        utils.check_file_exist(tmp_path / "a", "no {}")


def test_an_old_keyword_is_renamed():
    @utils.deprecated_api_warning({"old": "new"}, "Net")
    def forward(new):
        return new

    with pytest.warns(DeprecationWarning, match="Net.forward") as caught:
        assert forward(old=3) == 3
    assert caught[0].filename == __file__
    with pytest.raises(TypeError, match="both"):
        forward(old=1, new=2)


def test_a_missing_package_names_its_extra_but_a_broken_one_does_not(tmp_path, monkeypatch):
    assert utils.import_optional("json", "plot") is json
    with pytest.raises(ImportError, match=r"mmfoundation\[plot\]"):
        utils.import_optional("absent_package.sub", "plot")
    (tmp_path / "broken_package.py").write_text("import absent_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match="No module named 'absent_dependency'"):
        utils.import_optional("broken_package", "plot")


def test_import_modules_from_strings():
    assert utils.import_modules_from_strings("json") is json
    with pytest.warns(UserWarning, match="absent"):
        assert utils.import_modules_from_strings(["absent", "json"], True) == [None, json]
    with pytest.raises(ImportError, match="absent"):
        utils.import_modules_from_strings(["absent"])
    with pytest.raises(TypeError, match="list of names"):
        utils.import_modules_from_strings([1])


def test_a_record_is_printed_once_and_other_loggers_are_left_alone(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    log = tmp_path / "logs" / "a.log"
    assert utils.get_logger("once", log) is utils.get_logger("once")
    utils.print_log("first 猫", "once.child")
    utils.print_log("dropped", "silent")
    logging.getLogger("stranger").warning("second")
    printed = capsys.readouterr().err
    assert [printed.count(word) for word in ("first", "dropped", "second")] == [1, 0, 1]
    assert log.read_text("utf-8").endswith(" - once.child - INFO - first 猫\n")
    assert utils.get_logger("once_more").handlers  # A shared prefix does not make it a child.


def test_other_ranks_report_only_errors(tmp_path, monkeypatch):
    rank_one = SimpleNamespace(is_available=lambda: True, is_initialized=lambda: True, get_rank=lambda: 1)
    monkeypatch.setitem(sys.modules, "torch.distributed", rank_one)
    assert utils.get_logger("worker", tmp_path / "a.log").level == logging.ERROR
    assert not (tmp_path / "a.log").exists()
