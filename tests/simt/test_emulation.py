"""The emulation notices the faults that it is there to find."""

import os
import subprocess

import pytest
from simt_build import HERE

from mmfoundation.extension.libraries import host_command

PROGRAM = """
#include <cuda_runtime.h>
#include <cstdio>

__global__ void kernel(char fault, int* sum) {
  __shared__ int values[64];
  values[threadIdx.x] = threadIdx.x + 1;
  if (fault != 'b') __syncthreads();
  const int left = threadIdx.x ? values[threadIdx.x - 1] : 0;
  if (fault == 'd' && threadIdx.x == 0) __syncthreads();
  atomicAdd(sum, __shfl_xor_sync(~0u, left * int(threadIdx.x % 2), 1) * int(threadIdx.x % 2 == 0));
}

int main(int, char** argv) {
  int sum = 0;
  int* target = &sum;
  void* arguments[] = {argv[1], &target};
  const cudaError_t status = cudaLaunchKernel(kernel, dim3(1), dim3(64), arguments, 0, nullptr);
  status ? puts(cudaGetErrorString(status)) : printf("%d", sum);
}
"""
RIGHT = str(sum(range(1, 64, 2)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simt")
    (folder / "main.cpp").write_text(PROGRAM)
    command = host_command("-O1", f"-I{HERE / 'include'}", "-fcf-protection=none")
    subprocess.run([*command, "main.cpp", HERE / "scheduler.cpp", "-o", "main"], cwd=folder, check=True)

    def run(fault, reverse=False):
        environment = os.environ | ({"MMFOUNDATION_SIMT_REVERSE": "1"} if reverse else {})
        return subprocess.check_output([folder / "main", fault], env=environment, text=True)

    return run


def test_a_sound_kernel_gives_the_same_in_both_orders(run):
    assert run("none") == run("none", reverse=True) == RIGHT


def test_a_missing_barrier_can_show_in_reverse_alone(run):
    assert run("barrier") == RIGHT
    assert run("barrier", reverse=True) != RIGHT


def test_a_deadlock_is_an_error(run):
    assert "wait for each other" in run("deadlock")
