#!/usr/bin/env bash
# tools/setup.sh demo|test: makes .venv with those requirements and this checkout. Quick when little has changed.
set -euo pipefail
cd "$(dirname "$0")/.."
purpose=${1:?usage: tools/setup.sh demo|test}

if [ ! -x .venv/bin/pip ]; then
  python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.version_info >= (3, 10) or sys.exit("mmfoundation needs Python 3.10 or newer; name one in PYTHON")'
  "$python" -m venv .venv
fi

. tools/architectures.sh

stamp=.venv/installed-$purpose
wanted=$( (pwd; cat requirements/*.txt pyproject.toml setup.py) | cksum)
if [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
  .venv/bin/python tools/native_build.py
else
  echo "Installing into .venv. The first time, this fetches torch and compiles the ops." >&2
  .venv/bin/pip install -r requirements/build.txt -r requirements/runtime.txt -r "requirements/$purpose.txt" >&2
  .venv/bin/python tools/native_build.py # pip would do this too, but hide its progress.
  .venv/bin/pip install --quiet --no-build-isolation --editable . >&2
  echo "$wanted" >"$stamp"
fi
