// A block gathers, multiplies and writes a tile of outputs in one kernel, and skips the taps that the tile
// lacks. Every sum has one owner, so there are no atomics.
#include <mmf/cuda_scan.h>

#include "table.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kPatch = 4, kDepth = 16;  // A thread sums 4 x 4 outputs, over 16 input channels at a time.

template <int kWidth>
constexpr int kTileRows = kBlock * kPatch * kPatch / kWidth;

template <class A, int kWidth>
__global__ void __launch_bounds__(kBlock)
    convolve(const A* __restrict__ features, const A* __restrict__ weight, Table table, int64_t depth,
             int64_t channels, A* output) {
  constexpr int kRows = kTileRows<kWidth>, kAcross = kWidth / kPatch;
  __shared__ Packet<A, kPatch> left[kDepth][kRows / kPatch + 1], right[kDepth][kAcross];
  __shared__ int32_t inputs[kRows];
  const int64_t panels = ceil_div(channels, kWidth);
  const int64_t first = blockIdx.x / panels * kRows, first_channel = blockIdx.x % panels * kWidth;
  const int down = threadIdx.x / kAcross, across = threadIdx.x % kAcross;
  A sums[kPatch][kPatch] = {};
  for (int64_t tap = 0; tap < table.taps; ++tap) {
    const bool has_column = threadIdx.x < kRows && first + threadIdx.x < table.columns;
    const int32_t own = has_column ? table.input(tap, first + threadIdx.x) : -1;
    if (threadIdx.x < kRows) inputs[threadIdx.x] = own;
    if (!__syncthreads_or(own >= 0) || depth == 0) continue;
    bool has_work = false;
    for (int r = 0; r < kPatch; ++r) has_work |= inputs[down * kPatch + r] >= 0;
    for (int64_t base = 0; base < depth; base += kDepth) {
      for (int i = threadIdx.x; i < kRows * kDepth; i += kBlock) {
        const int row = i / kDepth, c = i % kDepth;
        const bool is_there = inputs[row] >= 0 && base + c < depth;
        left[c][row / kPatch][row % kPatch] = is_there ? features[inputs[row] * depth + base + c] : A(0);
      }
      for (int i = threadIdx.x; i < kDepth * kWidth; i += kBlock) {
        const int c = i / kWidth, column = i % kWidth;
        const bool is_there = base + c < depth && first_channel + column < channels;
        right[c][column / kPatch][column % kPatch] =
            is_there ? weight[(tap * depth + base + c) * channels + first_channel + column] : A(0);
      }
      __syncthreads();
      if (has_work) {
#pragma unroll
        for (int c = 0; c < kDepth; ++c) {
          const Packet<A, kPatch> a = left[c][down], b = right[c][across];
          for (int r = 0; r < kPatch; ++r) {
            for (int v = 0; v < kPatch; ++v) sums[r][v] += a[r] * b[v];
          }
        }
      }
      __syncthreads();
    }
  }
  for (int r = 0; r < kPatch; ++r) {
    const int64_t column = first + down * kPatch + r,
                  row = column < table.columns ? table.output(column) : -1;
    for (int v = 0; v < kPatch; ++v) {
      const int64_t channel = first_channel + across * kPatch + v;
      if (row >= 0 && channel < channels) output[row * channels + channel] = sums[r][v];
    }
  }
}

// A block sums a square of 32 x 32 channels of one tap, over one slab of the columns.
template <class A>
__global__ void __launch_bounds__(kBlock)
    correlate(const A* __restrict__ features, const A* __restrict__ grad, Table table, int64_t depth,
              int64_t channels, int64_t slab_size, A* sums) {
  constexpr int kWarps = kBlock / kWarp;
  __shared__ Packet<A, kPatch> left[kWarp][kWarps];
  __shared__ A right[kWarp][kWarp];
  const int64_t across = ceil_div(channels, kWarp), squares = ceil_div(depth, kWarp) * across;
  const int64_t square = blockIdx.x % squares, tap = blockIdx.x / squares % table.taps;
  const int64_t slab = blockIdx.x / squares / table.taps, end = lesser((slab + 1) * slab_size, table.columns);
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int64_t first_input = square / across * kWarp, channel = square % across * kWarp + lane;
  Packet<A, kPatch> own = {};
  for (int64_t first = slab * slab_size; first < end; first += kWarp) {
    const int64_t column = first + lane;  // Every warp takes the same vote.
    const unsigned pairs =
        __ballot_sync(kAllLanes, column < end && table.input(tap, column) >= 0 && table.output(column) >= 0);
    if (!pairs) continue;
    for (int i = warp; i < kWarp; i += kWarps) {
      if (!(pairs >> i & 1)) continue;
      const int at = __popc(pairs & ((1u << i) - 1));
      left[at][lane / kPatch][lane % kPatch] =
          first_input + lane < depth ? features[table.input(tap, first + i) * depth + first_input + lane]
                                     : A(0);
      right[at][lane] = channel < channels ? grad[table.output(first + i) * channels + channel] : A(0);
    }
    __syncthreads();
    for (int at = 0; at < __popc(pairs); ++at) add(own, right[at][lane], left[at][warp]);
    __syncthreads();
  }
  for (int r = 0; r < kPatch; ++r) {
    const int64_t input = first_input + warp * kPatch + r;
    if (input < depth && channel < channels)
      sums[((slab * table.taps + tap) * depth + input) * channels + channel] = own[r];
  }
}

template <class A>
__global__ void add_slabs(const A* __restrict__ sums, int64_t slabs, int64_t count, A* total) {
  const int64_t index = thread_index();
  if (index >= count) return;
  A sum = 0;
  for (int64_t slab = 0; slab < slabs; ++slab) sum += sums[slab * count + index];
  total[index] = sum;
}

template <class A>
__global__ void pool(const A* features, Table table, int64_t channels, A* output) {
  const int64_t column = thread_index() / channels, c = thread_index() % channels;
  if (column < table.columns) table.pool(column, channels, c, c + 1, features, output);
}

template <class A>
__global__ void unpool(const A* features, const A* output, const A* grad, Table table, int64_t channels,
                       A* grad_features) {
  const int64_t column = thread_index() / channels, c = thread_index() % channels;
  if (column < table.columns) table.unpool(column, channels, c, c + 1, features, output, grad, grad_features);
}

}  // namespace

void convolve_sites(Context& context, const In& features, const In& weight, const In& entries, const In& rows,
                    const Out& output) {
  const Table table(entries, rows, features.size[0]);
  const int64_t channels = weight.size[2];
  dispatch_wide(features.dtype, [&](auto zero) {
    using A = decltype(zero);
    const auto run = [&](auto kernel, int width, int tile_rows) {
      launch(context, kernel, ceil_div(table.columns, tile_rows) * ceil_div(channels, width), kBlock,
             features.data<A>(), weight.data<A>(), table, weight.size[1], channels, output.data<A>());
    };
    if (channels <= 16) return run(convolve<A, 16>, 16, kTileRows<16>);
    channels <= 32 ? run(convolve<A, 32>, 32, kTileRows<32>) : run(convolve<A, 64>, 64, kTileRows<64>);
  });
}

void weight_gradient_of_sites(Context& context, const In& features, const In& grad, const In& entries,
                              const In& rows, const Out& grad_weight) {
  if (grad_weight.numel == 0) return;
  const Table table(entries, rows, features.size[0]);
  const int64_t depth = features.size[1], channels = grad.size[1];
  const int64_t blocks = table.taps * ceil_div(depth, kWarp) * ceil_div(channels, kWarp);
  const int64_t slabs = clamp<int64_t>(table.columns / 512, 1, ceil_div(2048, blocks));
  dispatch_wide(features.dtype, [&](auto zero) {
    using A = decltype(zero);
    A* sums = context.scratch<A>(slabs * grad_weight.numel);
    launch(context, correlate<A>, slabs * blocks, kBlock, features.data<A>(), grad.data<A>(), table, depth,
           channels, ceil_div(table.columns, slabs), sums);
    launch_threads(context, add_slabs<A>, grad_weight.numel, sums, slabs, grad_weight.numel,
                   grad_weight.data<A>());
  });
}

void pool_sites(Context& context, const In& features, const In& entries, const In& rows, const Out& output) {
  dispatch_wide(features.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, pool<A>, output.numel, features.data<A>(), Table(entries, rows, features.size[0]),
                   features.size[1], output.data<A>());
  });
}

void pool_sites_backward(Context& context, const In& features, const In& output, const In& grad,
                         const In& entries, const In& rows, const Out& grad_features) {
  dispatch_wide(features.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, unpool<A>, features.numel, features.data<A>(), output.data<A>(), grad.data<A>(),
                   Table(entries, rows, output.size[0]), features.size[1], grad_features.data<A>());
  });
}

}  // namespace mmf
