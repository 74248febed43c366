import os
import subprocess
import sys

import pytest

from mmfoundation.fast import SWITCH

STATE = "from mmfoundation import fast; import sys; print(fast.is_enabled(), 'torch' in sys.modules)"


def python(source, value):
    env = {name: text for name, text in os.environ.items() if not name.startswith(SWITCH)} | {SWITCH: value}
    return subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, text=True)


@pytest.mark.parametrize("value", ["", "0"])
def test_it_is_off_and_costs_nothing_unless_asked_for(value):
    done = python(STATE, value)
    assert (done.stdout, done.stderr) == ("False False\n", "")


def test_a_call_reaches_the_child_processes_and_is_announced_once():
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {STATE!r}])"
    done = python(f"from mmfoundation import fast; fast.enable(); fast.enable(); {child}", "0")
    assert done.stdout == "True True\n"
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"{SWITCH}: channels-last")


def test_another_value_is_refused():
    assert f"{SWITCH} must be 0 or 1, got 'yes'" in python("import mmfoundation", "yes").stderr
