// Stands in for CUDA's header, so that the host compiler builds the .cu files as they are.
//
// Blocks run one after another, and a block's threads take turns as fibers. That finds wrong indexing, reads
// out of bounds and missing barriers. It cannot find a race between barriers, such as a missing atomicAdd.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <tuple>
#include <type_traits>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t { cudaSuccess, cudaErrorInvalidConfiguration, cudaErrorLaunchFailure };
enum cudaMemcpyKind { cudaMemcpyDeviceToHost };
using cudaStream_t = void*;

namespace simt {

cudaError_t run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);
void wait_for_block();
void yield();

// Waits for the lanes in `mask`, and returns the value that each of the 32 gave; zero for one that has left.
const uint64_t* exchange(unsigned mask, uint64_t value);

template <class T>
T from_lane(unsigned mask, T value, unsigned lane) {
  static_assert(std::is_arithmetic_v<T>, "CUDA shuffles numbers only");
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof(T));
  memcpy(&value, exchange(mask, bits) + lane, sizeof(T));
  return value;
}

inline unsigned lane() { return threadIdx.x % 32; }

}  // namespace simt

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments, size_t,
                             cudaStream_t) {
  const std::tuple<Parameters...> copied{*static_cast<Parameters*>(*arguments++)...};
  return simt::run_grid(grid, block, [&] { std::apply(kernel, copied); });
}

inline const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorLaunchFailure ? "emulated threads wait for each other forever"
                                          : "invalid launch shape";
}
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }

inline cudaError_t cudaMemsetAsync(void* target, int byte, size_t count, cudaStream_t) {
  memset(target, byte, count);
  return cudaSuccess;
}

inline cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t count, cudaMemcpyKind,
                                   cudaStream_t) {
  memcpy(target, source, count);
  return cudaSuccess;
}

inline void __syncthreads() { simt::wait_for_block(); }
inline int __syncthreads_or(int vote) {
  static int any;
  any = 0;
  simt::wait_for_block();
  any |= vote;
  simt::wait_for_block();
  const int result = any;
  simt::wait_for_block();
  return result;
}
inline void __syncwarp(unsigned mask = ~0u) { simt::exchange(mask, 0); }
inline void __nanosleep(unsigned) { simt::yield(); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return simt::from_lane(mask, value, simt::lane() / width * width + source % width);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped) {
  return simt::from_lane(mask, value, simt::lane() ^ flipped);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  const uint64_t* votes = simt::exchange(mask, vote);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; ++lane) ballot |= unsigned(votes[lane]) << lane;
  return ballot;
}

inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }

template <class T>
T atomicAdd(T* target, std::type_identity_t<T> value) {
  const T old = *target;
  *target += value;
  return old;
}

template <class T>
T atomicMax(T* target, std::type_identity_t<T> value) {
  const T old = *target;
  if (value > old) *target = value;
  return old;
}
