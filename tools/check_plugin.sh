#!/usr/bin/env bash
# tools/check_plugin.sh VENV: follows docs/plugins.md in an environment that has mmfoundation's wheel. It
# generates a plugin, installs it from its sdist, runs its tests, trains with it, and uninstalls it.
set -euo pipefail
. "$(dirname "$0")/architectures.sh"
PATH=$(cd "${1:?usage: tools/check_plugin.sh VENV}" && pwd)/bin:$PATH
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
scratch=$(mktemp -d)
trap 'cd /; pip uninstall -qqy zoo; rm -rf "$scratch"' EXIT
cd "$scratch"

pip install -q --no-compile "setuptools>=77" pytest
mmfoundation new zoo >/dev/null
cd zoo
python -c 'from setuptools import build_meta; build_meta.build_sdist("dist")' >/dev/null
pip install -q --no-build-isolation --no-deps dist/zoo-*.tar.gz
python -m pytest -q  # One of these builds zoo.Thing in a process that never imports zoo.
python -m zoo.train configs/thing.py 2>&1 | grep "lowest loss"
