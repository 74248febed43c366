#!/usr/bin/env bash
# Sets everything up and runs the tests, then those of the ops again under AddressSanitizer.
# With arguments, it passes them to pytest and leaves the sanitizer out.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh test
[ $# -eq 0 ] || exec .venv/bin/python -m pytest "$@"

PYTHONPATH=.:tests/simt .venv/bin/python -c 'import simt_build; simt_build.build()'
export OMP_WAIT_POLICY=passive # The workers share the cores, so idle threads must not spin.
.venv/bin/python -m pytest -q -n auto --maxprocesses 8
[ "$(uname)" != Linux ] || tools/sanitize.sh -n auto --maxprocesses 8 tests/ops
