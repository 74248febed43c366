#!/usr/bin/env bash
# tools/matrix.sh [CELL...]: builds one wheel, and shows that its native ops run under other Pythons and torches.
#
# A cell is PYTHON:TORCH, as in python3.10:2.10.0. A +cpu build needs PyTorch's index in PIP_EXTRA_INDEX_URL.
# $WHEEL is used if it is set. Otherwise .venv builds one, from the objects that tools/setup.sh left.
# The environments stay in build/matrix for the next run. One with a CUDA build of torch takes 5 to 7 GB.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
folder=$root/build/matrix
[ $# -gt 0 ] || set -- python3.{10,13}:{2.10.0,2.13.0+cpu,2.14.1}
for cell; do
  [[ $cell == ?*:?* ]] || { echo "matrix: expected PYTHON:TORCH, but got '$cell'" >&2; exit 2; }
  command -v "${cell%:*}" >/dev/null || { echo "matrix: there is no Python '${cell%:*}'" >&2; exit 2; }
done
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

if [ -z "${WHEEL:-}" ]; then
  . "$root/tools/architectures.sh"
  rm -rf "$folder/wheel" "$root"/build/lib.* # setuptools would ship whatever an earlier build left there.
  "${PYTHON:-$root/.venv/bin/python}" -m pip wheel -q --no-build-isolation --no-deps -w "$folder/wheel" "$root"
  WHEEL=$(echo "$folder"/wheel/*.whl)
fi

run_cell() {
  local python=${1%:*} torch=${1##*:}
  local venv=$folder/${python##*/}_$torch
  [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv" || return
  "$venv/bin/pip" uninstall -qqy mmfoundation &&
    "$venv/bin/pip" install -q --no-compile "$WHEEL" "torch==$torch" &&
    "$venv/bin/python" -I "$root/tools/check_installed.py"
}

status=0
for cell; do
  run_cell "$cell" || { echo "matrix: $cell failed" >&2; status=1; }
done
exit $status
