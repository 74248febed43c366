# Sourced by the tools that compile, so that they agree and reuse each other's objects.
# Without a GPU a checkout only has to show that the CUDA code compiles, and one architecture does that.
command -v nvidia-smi >/dev/null || export TORCH_CUDA_ARCH_LIST=${TORCH_CUDA_ARCH_LIST:-9.0}
