// Lanes lie along the rows, so every access is coalesced. A thread keeps several sums in registers, which
// share one of their factors. Both gradients gather, and need no atomics.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kColumns = 9;  // PWC-Net's whole row of displacements.
constexpr int kChannels = 8;

// A thread's pixel, and which of that pixel's `parts` it computes.
struct Place {
  int64_t n, part, y, x;

  __device__ __forceinline__ Place(int64_t parts, int64_t height, int64_t width) {
    const int64_t row = thread_index() / width, plane = row / height;
    n = plane / parts, part = plane % parts, y = row % height, x = thread_index() % width;
  }
};

template <class A>
__global__ void correlate(Maps<const A> first, Maps<const A> second, Patch patch, Maps<A> volume) {
  const int64_t side = patch.side(), runs = ceil_div(side, kColumns);
  const Place at(side * runs, first.height, first.width);
  if (at.n >= first.batch) return;
  const int64_t i = at.part / runs, j = at.part % runs * kColumns, y = at.y + patch.dy(i);
  A sums[kColumns] = {};
  if (is_within(y, second.height)) {
    const A *own = first.at(at.n, 0, at.y, at.x), *row = second.at(at.n, 0, y);
    for (int64_t c = 0; c < first.channels; ++c, own += first.channel_stride, row += second.channel_stride) {
      const A value = *own;
#pragma unroll
      for (int k = 0; k < kColumns; ++k) {
        const int64_t x = at.x + patch.dx(j + k);
        if (j + k < side && is_within(x, second.width)) sums[k] += value * row[x];
      }
    }
  }
#pragma unroll
  for (int k = 0; k < kColumns; ++k) {
    if (j + k < side) *volume.at(at.n, patch.plane(i, j + k), at.y, at.x) = sums[k];
  }
}

template <class A>
__global__ void differentiate(Maps<const A> grad, Maps<const A> other, Patch patch, bool of_second,
                              Maps<A> grad_map) {
  const Place at(ceil_div(other.channels, kChannels), other.height, other.width);
  if (at.n >= other.batch) return;
  const int64_t c = at.part * kChannels;
  A sums[kChannels] = {};
  for (int64_t i = 0; i < patch.side(); ++i) {
    const int64_t y = at.y + patch.dy(i);
    if (!is_within(y, other.height)) continue;
    for (int64_t j = 0; j < patch.side(); ++j) {
      const int64_t x = at.x + patch.dx(j);
      if (!is_within(x, other.width)) continue;
      const A weight =
          *grad.at(at.n, patch.plane(i, j, of_second), of_second ? y : at.y, of_second ? x : at.x);
      const A* partners = other.at(at.n, c, y, x);
#pragma unroll
      for (int k = 0; k < kChannels; ++k) {
        if (c + k < other.channels) sums[k] += weight * partners[k * other.channel_stride];
      }
    }
  }
#pragma unroll
  for (int k = 0; k < kChannels; ++k) {
    if (c + k < other.channels) *grad_map.at(at.n, c + k, at.y, at.x) = sums[k];
  }
}

int64_t pixels_of(const In& map) { return map.size[0] * map.size[2] * map.size[3]; }

}  // namespace

void correlation(Context& context, const In& first, const In& second, int64_t reach, int64_t step_y,
                 int64_t step_x, const Out& volume) {
  dispatch_wide(first.dtype, [&](auto zero) {
    using A = decltype(zero);
    const Patch patch = {reach, step_y, step_x};
    launch_threads(context, correlate<A>, pixels_of(first) * patch.side() * ceil_div(patch.side(), kColumns),
                   first.maps<A>(), second.maps<A>(), patch, volume.maps<A>());
  });
}

void correlation_backward(Context& context, const In& grad, const In& other, int64_t reach, int64_t step_y,
                          int64_t step_x, bool of_second, const Out& grad_map) {
  dispatch_wide(grad.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, differentiate<A>, pixels_of(other) * ceil_div(other.size[1], kChannels),
                   grad.maps<A>(), other.maps<A>(), Patch{reach, step_y, step_x}, of_second,
                   grad_map.maps<A>());
  });
}

}  // namespace mmf
