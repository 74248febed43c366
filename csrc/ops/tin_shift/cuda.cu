// A thread moves 16 bytes where the runs allow it, and else one element.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class T, int N>
__global__ void move_packets(const T* input, ShiftedRuns runs, int64_t count, T* output) {
  const int64_t index = thread_index() * N;
  if (index >= count) return;
  const int64_t source = runs.source(index / runs.length);
  Packet<Acc<T>, N> packet = {};
  if (source >= 0) packet = load<N>(input + source * runs.length + index % runs.length);
  store<N>(output + index, packet);
}

}  // namespace

void tin_shift(Context& context, const In& input, const In& shift, const Out& output) {
  const ShiftedRuns runs(input, shift);
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    constexpr int kWide = 16 / sizeof(T);
    const T* from = input.data<T>();
    T* to = output.data<T>();
    if (runs.length % kWide == 0 && is_aligned<kWide>(from) && is_aligned<kWide>(to)) {
      launch_threads(context, move_packets<T, kWide>, input.numel / kWide, from, runs, input.numel, to);
    } else {
      launch_threads(context, move_packets<T, 1>, input.numel, from, runs, input.numel, to);
    }
  });
}

}  // namespace mmf
