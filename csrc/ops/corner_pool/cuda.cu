// A thread sweeps one line, a chunk at a time. Lines across memory coalesce between threads; lines along it
// move whole sectors. Backward, the result holds the leaders' flags between the two sweeps.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kChunk = 8;
constexpr int kSweepBlock = 64;

template <class T>
struct Sweep {
  using Chunk = Packet<Acc<T>, kChunk>;

  Lines lines;
  bool reverse, in_packets;
  int64_t start;

  __device__ Sweep(const Lines& lines, bool reverse, bool in_packets)
      : lines(lines),
        reverse(reverse),
        in_packets(in_packets),
        start(thread_index() / lines.inner * lines.length * lines.inner + thread_index() % lines.inner) {}

  __device__ int64_t offset(int64_t step) const {
    return start + (reverse ? lines.length - 1 - step : step) * lines.inner;
  }

  __device__ __forceinline__ Chunk in_order(const Chunk& chunk) const {
    Chunk ordered;
    for (int i = 0; i < kChunk; ++i) ordered[i] = reverse ? chunk[kChunk - 1 - i] : chunk[i];
    return ordered;
  }

  __device__ __forceinline__ Chunk read(const T* data, int64_t step) const {
    if (in_packets) return in_order(load<kChunk>(data + offset(reverse ? step + kChunk - 1 : step)));
    Chunk chunk;
    for (int i = 0; i < kChunk; ++i) chunk[i] = Acc<T>(data[offset(lesser(step + i, lines.length - 1))]);
    return chunk;
  }

  __device__ __forceinline__ void write(T* data, int64_t step, const Chunk& chunk) const {
    if (in_packets) return store<kChunk>(data + offset(reverse ? step + kChunk - 1 : step), in_order(chunk));
    for (int i = 0; i < kChunk; ++i) {
      if (step + i < lines.length) data[offset(step + i)] = T(chunk[i]);
    }
  }
};

template <class T>
__global__ void sweep_maxima(Lines lines, bool reverse, bool in_packets, bool as_flags, const T* input,
                             T* output) {
  if (thread_index() >= lines.outer * lines.inner) return;
  const Sweep<T> sweep(lines, reverse, in_packets);
  RunningMax<Acc<T>> maximum;
#pragma unroll 1
  for (int64_t step = 0; step < lines.length; step += kChunk) {
    auto chunk = sweep.read(input, step);
    for (int i = 0; i < kChunk; ++i) chunk[i] = as_flags ? maximum.mark(chunk[i]) : maximum.take(chunk[i]);
    sweep.write(output, step, chunk);
  }
}

template <class T>
__global__ void sweep_sums(Lines lines, bool reverse, bool in_packets, const T* grad, T* result) {
  if (thread_index() >= lines.outer * lines.inner) return;
  const Sweep<T> sweep(lines, reverse, in_packets);
  RunSum<Acc<T>> run;
#pragma unroll 1
  for (int64_t step = 0; step < lines.length; step += kChunk) {
    auto chunk = sweep.read(grad, step);
    const auto flags = sweep.read(result, step);
    for (int i = 0; i < kChunk; ++i) chunk[i] = run.take(chunk[i], flags[i]);
    sweep.write(result, step, chunk);
  }
}

template <class T, class... Parameters, class... Options>
void launch_sweeps(Context& context, void (*kernel)(Parameters...), const Lines& lines, bool reverse,
                   const T* source, T* target, Options... options) {
  const bool in_packets = lines.inner == 1 && lines.length % kChunk == 0 && is_aligned<kChunk>(source) &&
                          is_aligned<kChunk>(target);
  launch(context, kernel, ceil_div(lines.outer * lines.inner, kSweepBlock), kSweepBlock, lines, reverse,
         in_packets, options..., source, target);
}

}  // namespace

void corner_pool(Context& context, const In& input, int64_t dim, bool reverse, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    launch_sweeps(context, sweep_maxima<T>, {input, dim}, reverse, input.maps<T>().data,
                  output.maps<T>().data,
                  /*as_flags=*/false);
  });
}

void corner_pool_backward(Context& context, const In& grad, const In& input, int64_t dim, bool reverse,
                          const Out& grad_input) {
  const Lines lines(input, dim);
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    T* result = grad_input.maps<T>().data;
    launch_sweeps(context, sweep_maxima<T>, lines, reverse, input.maps<T>().data, result, /*as_flags=*/true);
    launch_sweeps(context, sweep_sums<T>, lines, !reverse, grad.maps<T>().data, result);
  });
}

}  // namespace mmf
