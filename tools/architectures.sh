# Sourced by the tools that compile, so that they agree and reuse each other's objects.
# Without a GPU a checkout only has to show that the CUDA code compiles, and one architecture does that.
# Without a toolkit, naming one would have the build fetch nvcc.
if ! command -v nvidia-smi >/dev/null && PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v nvcc >/dev/null; then
  export TORCH_CUDA_ARCH_LIST=${TORCH_CUDA_ARCH_LIST:-9.0}
fi
