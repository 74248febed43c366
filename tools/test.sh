#!/usr/bin/env bash
# Sets everything up and runs the tests, then the downstream repos' in their own environments, then those of the
# ops again under AddressSanitizer. With arguments, it only passes them to pytest, in .venv.
# If SANITIZE_WITHIN is set, the last stage runs only if the others took fewer seconds than that.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh test
[ $# -eq 0 ] || exec .venv/bin/python -m pytest "$@"

PYTHONPATH=.:tests/simt .venv/bin/python -c 'import simt_build; simt_build.build()'
if [ "$(uname)" = Linux ]; then # In the time that the tests leave idle. sanitize.sh waits, and reports any error.
  PYTHONPATH=.:tests/simt nice -n 19 .venv/bin/python -c 'import simt_build; simt_build.build(True)' &>/dev/null &
fi
export OMP_WAIT_POLICY=passive # The workers share the cores, so idle threads must not spin.
.venv/bin/python -m pytest -q -n auto --maxprocesses 8
tools/downstream_env.sh mmcv1 & # pip uses one core, so both are installed at once.
installing=$!
tools/downstream_env.sh mmcv2
wait "$installing"
for tests in tests/downstream/mmcv*; do
  "build/${tests##*/}/bin/python" -m pytest -q -n auto --maxprocesses 8 --dist loadfile "$tests"
done
if [ -n "${SANITIZE_WITHIN:-}" ] && [ "$SECONDS" -gt "$SANITIZE_WITHIN" ]; then
  echo "No time is left for AddressSanitizer on this machine. Run tools/sanitize.sh by itself." >&2
elif [ "$(uname)" = Linux ]; then
  tools/sanitize.sh -n auto --maxprocesses 8 tests/ops
fi
