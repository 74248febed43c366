#!/usr/bin/env bash
# tools/demo.sh [IMAGE...]: sets everything up, then finds objects with DETR and draws them into demo_output/.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/tools/setup.sh" demo
PYTHONPATH="$root/docs/examples/detr${PYTHONPATH:+:$PYTHONPATH}" exec "$root/.venv/bin/python" -m minidet "$@"
