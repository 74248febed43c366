// Doubling with 5 x 5 taps, as published models do, takes the strip kernels. A lane has one pixel and keeps
// its weights in registers while it walks the channels. It loads only its own column, and trades with its
// neighbours by shuffles. Other shapes take a thread for each element of the result. Nothing uses atomics.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kSide = 5, kRadius = kSide / 2;
constexpr int kStripBlock = 128;
constexpr int kRun = 64;   // Channels for which a lane keeps its weights.
constexpr int kAhead = 8;  // Channels by which prefetches lead.

// With so many registers, few warps are resident: too few to hide the latency of device memory.
__device__ __forceinline__ void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.L2 [%0];" ::"l"(address));
#endif
}

// How rows are cut into strips of `lanes` columns. A strip owns `owned` of them, after a margin on its left.
// A row that fits one strip needs no margin on the right: shuffles wrap around to the zeros on the left.
struct Strips {
  CarafeShape shape;
  int lanes, owned, rows;
  unsigned across, down, runs;
  int64_t run;

  Strips(const CarafeShape& shape, int threads, int64_t run) : shape(shape), run(run) {
    lanes = shape.width <= kWarp / 2 - kRadius ? kWarp / 2 : kWarp;
    owned = lanes - (shape.width <= lanes - kRadius ? kRadius : 2 * kRadius);
    rows = threads / lanes;
    across = unsigned(ceil_div(shape.width, owned)), down = unsigned(ceil_div(shape.height, rows));
    runs = unsigned(ceil_div(shape.group_channels, run));
  }

  int64_t blocks() const { return shape.batch * shape.groups * runs * down * across; }
};

struct Lane {
  int64_t image, group, channel, y, x;
  int64_t channels;
  int lanes, position;
  bool owns;

  __device__ Lane(const Strips& strips, int thread) : lanes(strips.lanes), position(thread % lanes) {
    unsigned rest = blockIdx.x;
    const auto take = [&](unsigned count) {
      const unsigned taken = rest % count;
      rest /= count;
      return int64_t(taken);
    };
    x = take(strips.across) * strips.owned + position - kRadius;
    y = take(strips.down) * strips.rows + thread / lanes;
    const int64_t first = take(strips.runs) * strips.run;
    group = take(unsigned(strips.shape.groups)), image = rest;
    channel = group * strips.shape.group_channels + first;
    channels = lesser(strips.run, strips.shape.group_channels - first);
    owns = position >= kRadius && position < kRadius + strips.owned && strips.shape.holds(y, x);
  }

  // The value of the lane `step` columns to the right.
  __device__ __forceinline__ float beside(float value, int step) const {
    return step == 0 ? value : __shfl_sync(kAllLanes, value, position + lanes + step, lanes);
  }
};

using Quad = Packet<float, 4>;

// The four subpixels of a pixel, or zeros.
template <class T>
__device__ __forceinline__ Quad load_quad(const T* corner, int64_t row_stride, bool present) {
  if (!present) return {};
  const auto upper = load<2>(corner), lower = load<2>(corner + row_stride);
  return {{upper[0], upper[1], lower[0], lower[1]}};
}

template <class T>
__device__ __forceinline__ void store_quad(T* corner, int64_t row_stride, const Quad& quad) {
  store<2>(corner, {{quad[0], quad[1]}});
  store<2>(corner + row_stride, {{quad[2], quad[3]}});
}

template <class T>
__global__ void __launch_bounds__(kStripBlock, 3)
    gather_strips(Strips strips, Maps<const T> features, Maps<const float> masks, Maps<T> output) {
  const Lane lane(strips, threadIdx.x);
  Quad weights[kSide * kSide];
  const float* mask = masks.at(lane.image, lane.group * kSide * kSide, 2 * lane.y, 2 * lane.x);
#pragma unroll
  for (int tap = 0; tap < kSide * kSide; ++tap) {
    weights[tap] = load_quad(mask + tap * masks.channel_stride, masks.row_stride, lane.owns);
  }
  bool present[kSide];
  for (int i = 0; i < kSide; ++i) present[i] = strips.shape.holds(lane.y + i - kRadius, lane.x);
  const T* source = features.at(lane.image, lane.channel, lane.y, lane.x);
  T* target = output.at(lane.image, lane.channel, 2 * lane.y, 2 * lane.x);
  float next[kSide];
  const auto load_column = [&] {
    for (int i = 0; i < kSide; ++i)
      next[i] = present[i] ? float(source[(i - kRadius) * features.row_stride]) : 0;
    source += features.channel_stride;
  };
  load_column();
  for (int left = int(lane.channels); left > 0; --left, target += output.channel_stride) {
    float column[kSide];
    for (int i = 0; i < kSide; ++i) column[i] = next[i];
    if (left > kAhead + 1 && present[kRadius]) prefetch(source + kAhead * features.channel_stride);
    if (left > 1) load_column();
    Quad sums = {};
#pragma unroll
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      add(sums, lane.beside(column[tap / kSide], tap % kSide - kRadius), weights[tap]);
    }
    if (lane.owns) store_quad(target, output.row_stride, sums);
  }
}

// A lane sums what the pixels of its column send to its row, and passes each sum to the column it is for.
template <class T>
__global__ void __launch_bounds__(kStripBlock, 3)
    features_gradient_strips(Strips strips, Maps<const T> grad, Maps<const float> masks, Maps<T> result) {
  const Lane lane(strips, threadIdx.x);
  bool present[kSide];
  for (int i = 0; i < kSide; ++i) present[i] = strips.shape.holds(lane.y + kRadius - i, lane.x);
  Quad weights[kSide * kSide];
#pragma unroll
  for (int tap = 0; tap < kSide * kSide; ++tap) {
    const int64_t y = lane.y + kRadius - tap / kSide;
    weights[tap] = load_quad(masks.at(lane.image, lane.group * kSide * kSide + tap, 2 * y, 2 * lane.x),
                             masks.row_stride, present[tap / kSide]);
  }
  const T* source = grad.at(lane.image, lane.channel, 2 * lane.y, 2 * lane.x);
  T* target = result.at(lane.image, lane.channel, lane.y, lane.x);
  for (int left = int(lane.channels); left > 0; --left) {
    if (left > kAhead && present[kRadius]) {
      for (int i = 0; i < 2; ++i) prefetch(source + kAhead * grad.channel_stride + i * grad.row_stride);
    }
    Quad column[kSide];
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      column[i] = load_quad(source + 2 * (kRadius - i) * grad.row_stride, grad.row_stride, present[i]);
    }
    float total = 0;
#pragma unroll
    for (int j = 0; j < kSide; ++j) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < 4 * kSide; ++i) sum += weights[i / 4 * kSide + j][i % 4] * column[i / 4][i % 4];
      total += lane.beside(sum, kRadius - j);
    }
    if (lane.owns) *target = T(total);
    source += grad.channel_stride, target += result.channel_stride;
  }
}

// The sums run over all of a group's channels, so the work is split by rows of taps instead: a warp for each.
template <class T>
__global__ void __launch_bounds__(kSide* kWarp)
    masks_gradient_strips(Strips strips, Maps<const T> grad, Maps<const T> features, Maps<float> result) {
  constexpr int kBatch = 4;
  const Lane lane(strips, threadIdx.x % kWarp);
  const int tap_row = threadIdx.x / kWarp;
  const bool present = strips.shape.holds(lane.y + tap_row - kRadius, lane.x);
  const T* source = features.at(lane.image, lane.channel, lane.y + tap_row - kRadius, lane.x);
  const T* shares = grad.at(lane.image, lane.channel, 2 * lane.y, 2 * lane.x);
  Quad sums[kSide] = {};
  for (int64_t left = lane.channels; left > 0; left -= kBatch) {
    if (tap_row < kBatch && left > kAhead + tap_row && lane.owns) {
      const T* later = shares + (kAhead + tap_row) * grad.channel_stride;
      prefetch(later), prefetch(later + grad.row_stride);
    }
    float values[kBatch];
    Quad quads[kBatch];
#pragma unroll
    for (int c = 0; c < kBatch; ++c, source += features.channel_stride, shares += grad.channel_stride) {
      values[c] = present && c < left ? float(*source) : 0;
      quads[c] = load_quad(shares, grad.row_stride, lane.owns && c < left);
    }
#pragma unroll
    for (int c = 0; c < kBatch; ++c) {
      for (int j = 0; j < kSide; ++j) add(sums[j], lane.beside(values[c], j - kRadius), quads[c]);
    }
  }
  if (!lane.owns) return;
  for (int j = 0; j < kSide; ++j) {
    const int64_t channel = (lane.group * kSide + tap_row) * kSide + j;
    store_quad(result.at(lane.image, channel, 2 * lane.y, 2 * lane.x), result.row_stride, sums[j]);
  }
}

template <class T>
bool has_quads(const Maps<T>& maps) {
  return maps.column_stride == 1 && is_aligned<2>(maps.data) &&
         (maps.batch_stride | maps.channel_stride | maps.row_stride) % 2 == 0;
}

template <class Upsampled, class Masks>
bool fits_strips(const CarafeShape& shape, const Upsampled& upsampled, const Masks& masks) {
  return shape.side == kSide && shape.scale == 2 && has_quads(upsampled) && has_quads(masks);
}

// This thread's element of `maps`.
struct Element {
  int64_t image, channel, y, x;

  template <class T>
  __device__ explicit Element(const Maps<T>& maps) {
    const int64_t row = thread_index() / maps.width, plane = row / maps.height;
    image = plane / maps.channels, channel = plane % maps.channels;
    y = row % maps.height, x = thread_index() % maps.width;
  }
};

template <class T, class A = Acc<T>>
__global__ void gather_elements(CarafeShape shape, Maps<const T> features, Maps<const A> masks,
                                Maps<T> output) {
  if (thread_index() >= output.numel()) return;
  const auto [image, channel, y, x] = Element(output);
  const A* mask = masks.at(image, channel / shape.group_channels * shape.taps(), y, x);
  const int64_t top = y / shape.scale - shape.radius(), left = x / shape.scale - shape.radius();
  A sum = 0;
  for (int64_t i = top; i < top + shape.side; ++i) {
    for (int64_t j = left; j < left + shape.side; ++j, mask += masks.channel_stride) {
      sum += *mask * (shape.holds(i, j) ? A(*features.at(image, channel, i, j)) : A(0));
    }
  }
  *output.at(image, channel, y, x) = T(sum);
}

template <class T, class A = Acc<T>>
__global__ void features_gradient_elements(CarafeShape shape, Maps<const T> grad, Maps<const A> masks,
                                           Maps<T> result) {
  if (thread_index() >= result.numel()) return;
  const auto [image, channel, y, x] = Element(result);
  const int64_t first_tap = channel / shape.group_channels * shape.taps();
  A sum = 0;
  for (int tap = 0; tap < shape.taps(); ++tap) {
    const int64_t row = y + shape.radius() - tap / shape.side, column = x + shape.radius() - tap % shape.side;
    if (!shape.holds(row, column)) continue;
    for (int64_t i = row * shape.scale; i < (row + 1) * shape.scale; ++i) {
#pragma unroll 1
      for (int64_t j = column * shape.scale; j < (column + 1) * shape.scale; ++j) {
        sum += *masks.at(image, first_tap + tap, i, j) * A(*grad.at(image, channel, i, j));
      }
    }
  }
  *result.at(image, channel, y, x) = T(sum);
}

template <class T, class A = Acc<T>>
__global__ void masks_gradient_elements(CarafeShape shape, Maps<const T> grad, Maps<const T> features,
                                        Maps<A> result) {
  if (thread_index() >= result.numel()) return;
  const auto [image, channel, y, x] = Element(result);
  const int64_t first = channel / shape.taps() * shape.group_channels, tap = channel % shape.taps();
  const int64_t row = y / shape.scale + tap / shape.side - shape.radius();
  const int64_t column = x / shape.scale + tap % shape.side - shape.radius();
  const bool present = shape.holds(row, column);
  A sum = 0;
  for (int64_t c = first; c < first + shape.group_channels; ++c) {
    sum += A(*grad.at(image, c, y, x)) * (present ? A(*features.at(image, c, row, column)) : A(0));
  }
  *result.at(image, channel, y, x) = sum;
}

template <class T, class A>
void forward(Context& context, const CarafeShape& shape, Maps<const T> features, Maps<const A> masks,
             Maps<T> output) {
  if constexpr (std::is_same_v<A, float>) {
    if (fits_strips(shape, output, masks)) {
      const Strips strips(shape, kStripBlock, kRun);
      return launch(context, gather_strips<T>, strips.blocks(), kStripBlock, strips, features, masks, output);
    }
  }
  launch_threads(context, gather_elements<T>, output.numel(), shape, features, masks, output);
}

template <class T, class A>
void features_gradient(Context& context, const CarafeShape& shape, Maps<const T> grad, Maps<const A> masks,
                       Maps<T> result) {
  if constexpr (std::is_same_v<A, float>) {
    if (fits_strips(shape, grad, masks)) {
      const Strips strips(shape, kStripBlock, kRun);
      return launch(context, features_gradient_strips<T>, strips.blocks(), kStripBlock, strips, grad, masks,
                    result);
    }
  }
  launch_threads(context, features_gradient_elements<T>, result.numel(), shape, grad, masks, result);
}

template <class T, class A>
void masks_gradient(Context& context, const CarafeShape& shape, Maps<const T> grad, Maps<const T> features,
                    Maps<A> result) {
  if constexpr (std::is_same_v<A, float>) {
    if (fits_strips(shape, grad, result)) {
      const Strips strips(shape, kWarp, shape.group_channels);
      return launch(context, masks_gradient_strips<T>, strips.blocks(), kSide * kWarp, strips, grad, features,
                    result);
    }
  }
  launch_threads(context, masks_gradient_elements<T>, result.numel(), shape, grad, features, result);
}

}  // namespace

void carafe(Context& context, const In& features, const In& masks, int64_t side, const Out& output) {
  dispatch(features.dtype, [&](auto zero) {
    using T = decltype(zero);
    forward(context, {features, masks, side}, features.maps<T>(), masks.maps<Acc<T>>(), output.maps<T>());
  });
}

void carafe_backward(Context& context, const In& grad, const In& features, const In& masks, int64_t side,
                     const Out& grad_features, const Out& grad_masks) {
  const CarafeShape shape(features, masks, side);
  dispatch(features.dtype, [&](auto zero) {
    using T = decltype(zero);
    if (grad_features) {
      features_gradient(context, shape, grad.maps<T>(), masks.maps<Acc<T>>(), grad_features.maps<T>());
    }
    if (grad_masks)
      masks_gradient(context, shape, grad.maps<T>(), features.maps<T>(), grad_masks.maps<Acc<T>>());
  });
}

}  // namespace mmf
