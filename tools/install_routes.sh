#!/usr/bin/env bash
# tools/install_routes.sh VENV [ROUTE...]: installs the last commit into VENV in each way that a user might, and
# from an empty folder runs `doctor` and the DETR example. Each route but `wheel` compiles everything.
#
# The routes are wheel, sdist, git, sdist-isolated and git-isolated. A wheel is not built when it is installed,
# so isolation has no bearing on it.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/tools/architectures.sh"
PATH=$(cd "${1:?usage: tools/install_routes.sh VENV [ROUTE...]}" && pwd)/bin:$PATH
shift
[ $# -gt 0 ] || set -- wheel sdist git sdist-isolated git-isolated
for route; do
  [[ $route =~ ^(wheel|(sdist|git)(-isolated)?)$ ]] || { echo "There is no route '$route'." >&2; exit 2; }
done
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/empty"
cd "$scratch/empty"

git clone -q "$root" ../clone
pip install -q -r ../clone/requirements/build.txt -r ../clone/requirements/demo.txt
(cd ../clone && python -c 'from setuptools import build_meta; build_meta.build_sdist("..")' >/dev/null)

for route; do
  echo "== $route"
  case $route in
    wheel) pip wheel -q --no-build-isolation --no-deps -w .. ../clone && source=$(echo "$scratch"/*.whl) ;;
    sdist*) source=$(echo "$scratch"/*.tar.gz) ;;
    git*) source=git+file://$scratch/clone ;;
  esac
  [[ $route == *-isolated ]] && isolation=() || isolation=(--no-build-isolation)
  pip uninstall -qqy mmfoundation minidet
  pip install -q "${isolation[@]}" "$source"
  pip install -q "${isolation[@]}" ../clone/docs/examples/detr
  mmfoundation doctor | tail -n 3
  python -m minidet --cfg-options inference.tiles_per_side=1 | grep -w cup
done
