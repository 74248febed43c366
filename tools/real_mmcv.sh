#!/usr/bin/env bash
# Install real, compiled mmcv of both generations and the toolboxes, and print the folder that holds mmcv.
# That is $PARITY_DIR, by default build/parity. It needs micromamba, and .venv from tools/setup.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$(realpath -m "${PARITY_DIR:-build/parity}")
packages=(faster-coco-eval matplotlib opencv-python-headless pandas safetensors 'setuptools<80' shapely tifffile tqdm
  'yapf<0.40.2')

if [ ! -e "$folder/installed" ]; then
  conda=(micromamba create --yes --quiet --channel conda-forge)
  "${conda[@]}" --prefix "$folder/mmcv2" 'mmcv=2.2.0=cpu_py311*' torchvision pip >&2
  # mmcv 1 was never built for this torch, so its Python lies over the compiled ops of mmcv 2.
  "${conda[@]}" --prefix "$folder/mmcv1" --no-deps 'mmcv-full=1.7.1=cpu_py310*' >&2
  cp "$folder"/mmcv2/lib/python3.11/site-packages/mmcv/_ext.* "$folder/mmcv1/lib/python3.10/site-packages/mmcv"
fi
if [ "$(cat "$folder/installed" 2>/dev/null)" != "${packages[*]}" ]; then
  "$folder/mmcv2/bin/python" -m pip install --quiet --no-warn-conflicts --root-user-action ignore "${packages[@]}" >&2
  echo "${packages[*]}" >"$folder/installed"
fi
tools/downstream_env.sh mmcv1
tools/downstream_env.sh mmcv2
echo "$folder"
