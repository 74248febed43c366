// Launches, warp reductions, 16-byte accesses and atomics for CUDA kernels.
#pragma once

#include <cuda_runtime.h>
#include <mmf/tensor.h>

#include <string>

namespace mmf::cuda {

constexpr int kWarp = 32;
constexpr int kBlock = 256;
constexpr unsigned kAllLanes = 0xffffffffu;

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next call would report it again.
  throw std::runtime_error(std::string("CUDA error in an mmfoundation kernel: ") +
                           cudaGetErrorString(status) + ". `mmfoundation doctor` may say why.");
}

inline cudaStream_t stream(Context& context) { return static_cast<cudaStream_t>(context.stream()); }

// Runs a one-dimensional grid on the current stream. An empty grid does nothing.
template <class... Parameters, class... Arguments>
void launch(Context& context, void (*kernel)(Parameters...), int64_t blocks, int threads,
            const Arguments&... arguments) {
  if (blocks == 0) return;
  require(blocks <= INT32_MAX, "the input needs ", blocks, " CUDA blocks; the limit is ", INT32_MAX);
  const auto run = [&](Parameters... converted) {
    void* addresses[] = {&converted..., nullptr};
    check(cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)), dim3(threads), addresses, 0,
                           stream(context)));
  };
  run(arguments...);
}

// Runs at least `count` threads; each finds its item with thread_index().
template <class Kernel, class... Arguments>
void launch_threads(Context& context, Kernel kernel, int64_t count, const Arguments&... arguments) {
  launch(context, kernel, ceil_div(count, kBlock), kBlock, arguments...);
}

__device__ __forceinline__ int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// For a loop that waits for another warp. Before sm_70, it can only spin.
__device__ __forceinline__ void pause_briefly() {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 700
  __nanosleep(20);
#endif
}

template <class T>
void fill_zero(Context& context, T* data, int64_t count) {
  if (count > 0) check(cudaMemsetAsync(data, 0, count * sizeof(T), stream(context)));
}

// Waits for the stream. Only for values that decide an output's shape.
template <class T>
std::vector<T> read_back(Context& context, const T* values, int64_t count) {
  std::vector<T> result(count);
  check(cudaMemcpyAsync(result.data(), values, count * sizeof(T), cudaMemcpyDeviceToHost, stream(context)));
  check(cudaStreamSynchronize(stream(context)));
  return result;
}

template <class T>
T read_back(Context& context, const T* value) {
  return read_back(context, value, 1)[0];
}

// Combines over each aligned group of `width` lanes, and gives the result to all. The whole warp must call.
template <class T, class Combine>
__device__ __forceinline__ T warp_reduce(T value, const Combine& combine, int width = kWarp) {
  for (int step = width / 2; step > 0; step /= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, step));
  return value;
}

template <class T>
__device__ __forceinline__ T warp_sum(T value, int width = kWarp) {
  return warp_reduce(value, [](T a, T b) { return a + b; }, width);
}

template <class T>
__device__ __forceinline__ T warp_min(T value, int width = kWarp) {
  return warp_reduce(value, [](T a, T b) { return lesser(a, b); }, width);
}

// N neighbouring elements that move as one access.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Packet {
  T values[N];

  __device__ __forceinline__ T& operator[](int i) { return values[i]; }
  __device__ __forceinline__ const T& operator[](int i) const { return values[i]; }
};

template <int N, class T>
bool is_aligned(const T* data) {
  return reinterpret_cast<uintptr_t>(data) % alignof(Packet<T, N>) == 0;
}

// Half types are widened to float here, and rounded by `store`.
template <int N, class T>
__device__ __forceinline__ Packet<Acc<T>, N> load(const T* source) {
  const Packet<T, N> stored = *reinterpret_cast<const Packet<T, N>*>(source);
  Packet<Acc<T>, N> packet;
  for (int i = 0; i < N; ++i) packet[i] = Acc<T>(stored[i]);
  return packet;
}

template <int N, class T>
__device__ __forceinline__ void store(T* target, const Packet<Acc<T>, N>& packet) {
  Packet<T, N> stored;
  for (int i = 0; i < N; ++i) stored[i] = T(packet[i]);
  *reinterpret_cast<Packet<T, N>*>(target) = stored;
}

// sum += weight * packet
template <int N, class A>
__device__ __forceinline__ void add(Packet<A, N>& sum, A weight, const Packet<A, N>& packet) {
  for (int i = 0; i < N; ++i) sum[i] += weight * packet[i];
}

// target[i] += weight * packet[i]. From sm_90 and CUDA 12.1 on, four floats take one instruction.
template <int N, class A>
__device__ __forceinline__ void atomic_add(A* target, A weight, const Packet<A, N>& packet) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
  if constexpr (std::is_same_v<A, float> && N % 4 == 0) {
    for (int i = 0; i < N; i += 4) {
      atomicAdd(reinterpret_cast<float4*>(target + i),
                make_float4(weight * packet[i], weight * packet[i + 1], weight * packet[i + 2],
                            weight * packet[i + 3]));
    }
  } else
#endif
  {
    for (int i = 0; i < N; ++i) atomicAdd(target + i, weight * packet[i]);
  }
}

}  // namespace mmf::cuda
