import io
import os
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool

import pytest

from mmfoundation.utils import ProgressBar, track_iter_progress, track_parallel_progress, track_progress

# Other tests leave threads behind, and these workers touch none of their locks.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def last_drawing(file):
    return file.getvalue().rpartition("\r")[2]


def test_a_full_bar_ends_its_line_once(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    bar = ProgressBar(3, bar_width=7, file=io.StringIO())
    bar.update(2)
    assert "\n" not in bar.file.getvalue()
    bar.update(2)  # Distributed tests pad the last batch.
    bar.update()
    assert bar.completed == 5
    assert bar.file.getvalue().count("\n") == 1
    with pytest.raises(ValueError, match="-1"):
        bar.update(-1)


@pytest.mark.parametrize(("columns", "width"), [(200, 30), (70, 14), (10, 2)])
def test_the_bar_fits_the_terminal(monkeypatch, columns, width):
    monkeypatch.setenv("COLUMNS", str(columns))
    bar = ProgressBar(1, bar_width=30, file=io.StringIO())
    bar.update()
    assert last_drawing(bar.file).startswith(f"100%|{'#' * width}| 1/1")


def test_a_late_start_draws_on_the_current_stdout(capsys):
    bar = ProgressBar(3, start=False)
    bar.update()
    assert capsys.readouterr().out == ""
    bar.start()
    assert "1/3" in capsys.readouterr().out
    bar.close()


@pytest.mark.parametrize(
    ("tasks", "shown"),
    [([1, 2], "2/2"), ((1, 2), "2/2"), ((iter([1, 2]), 2), "2/2"), (iter([1, 2]), "2task")],
)
def test_kinds_of_tasks(tasks, shown):
    file = io.StringIO()
    assert track_progress(pow, tasks, file=file, exp=3) == [1, 8]
    assert shown in last_drawing(file)


def test_leaving_a_loop_early_ends_the_line():
    file = io.StringIO()
    for task in track_iter_progress(range(9), file=file):
        if task == 4:
            break
    assert "4/9" in last_drawing(file)
    assert file.getvalue().endswith("\n")


@pytest.mark.parametrize("options", [{}, dict(chunksize=3, skip_first=True), dict(keep_order=False)])
def test_parallel_results(options):
    file = io.StringIO()
    results = track_parallel_progress(abs, range(0, -10, -1), 2, file=file, **options)
    assert (results if options.get("keep_order", True) else sorted(results)) == list(range(10))
    assert "10/10" in last_drawing(file)


def test_workers_are_initialized(tmp_path):
    assert track_parallel_progress(os.path.abspath, ["a"], 1, os.chdir, (tmp_path,)) == [str(tmp_path / "a")]


def test_parallel_failures_raise_and_do_not_hang():
    with pytest.raises(ValueError, match="'x'"):
        track_parallel_progress(int, ["1", "x"], 2)
    with pytest.raises(BrokenProcessPool):
        track_parallel_progress(os._exit, [1], 1)
    with pytest.raises(ValueError, match="chunksize"):
        track_parallel_progress(int, ["1"], 1, chunksize=0)


def test_utils_imports_nothing_slow_and_a_bar_starts_no_thread():
    script = """
import io, sys, threading, mmfoundation.utils
print(*{"torch", "numpy", "tqdm", "multiprocessing", "subprocess", "packaging"} & set(sys.modules))
bar = mmfoundation.utils.ProgressBar(2, file=io.StringIO())
print(threading.active_count())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1"]
