#!/usr/bin/env bash
# Runs the ops' tests on CPU and emulated CUDA kernels built with AddressSanitizer. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-.venv/bin/python}
compiler=${CXX:-c++}

PYTHONPATH=.:tests/simt "$python" -c 'import simt_build; simt_build.build(sanitized=True)'
# The sanitizer must load first, and libstdc++ right after it, or it cannot intercept exceptions.
LD_PRELOAD="$($compiler -print-file-name=libasan.so) $($compiler -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:protect_shadow_gap=0 MMFOUNDATION_TEST_SANITIZED=1 \
  "$python" -m pytest -q --capture=sys -m "not cuda and not unsanitized" "${@:-tests/ops}"
