#!/usr/bin/env bash
# tools/downstream_env.sh GENERATION [FOLDER]: makes build/GENERATION, an environment with the repos that
# requirements/downstream-GENERATION.txt lists. It lies over .venv, whose torch and mmfoundation it uses.
set -euo pipefail
cd "$(dirname "$0")/.."
generation=${1:?usage: tools/downstream_env.sh mmcv1|mmcv2 [FOLDER]}
folder=${2:-build/$generation}
repos=$(grep -v '^#' "requirements/downstream-$generation.txt")

wanted=$( (pwd; echo "$repos") | cksum)
[ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ] || exit 0

packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
.venv/bin/python -m venv --without-pip "$folder"
.venv/bin/python -c 'import sys; print(f"import site; site.addsitedir({sys.argv[1]!r})")' "$(packages .venv)" \
  >"$(packages "$folder")/base.pth"
PIP_QUIET=1 xargs "$folder/bin/python" -m mmfoundation install <<<"$repos" >&2
echo "$wanted" >"$folder/installed"
