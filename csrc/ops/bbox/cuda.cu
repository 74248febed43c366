// Forward, a thread has one column of a few rows. Backward, each box has one owner, so nothing is atomic:
// a thread if it has few partners, and else a block.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kRows = 16;
constexpr int kFewPartners = 256;
constexpr int kLargestTeam = 512;

template <class T, class A = Acc<T>>
__global__ void overlap_aligned(const A* first, const A* second, int64_t count, bool over_first, A offset,
                                T* output) {
  const int64_t i = thread_index();
  if (i < count)
    output[i] = T(overlap(load_box(first + 4 * i), load_box(second + 4 * i), over_first, offset));
}

template <class T, class A = Acc<T>>
__global__ void overlap_all(const A* __restrict__ first, const A* __restrict__ second, int64_t rows,
                            int64_t columns, bool over_first, A offset, T* __restrict__ output) {
  const int64_t top = thread_index() / columns * kRows, j = thread_index() % columns;
  const Box<A> other = load_box(second + 4 * j);
  const int count = int(lesser<int64_t>(kRows, rows - top));
#pragma unroll 4
  for (int i = 0; i < count; ++i) {
    output[(top + i) * columns + j] = T(overlap(load_box(first + 4 * (top + i)), other, over_first, offset));
  }
}

template <class T, class A = Acc<T>>
__global__ void gradient_by_threads(OverlapGradient<T> gradient, A* result) {
  const int64_t i = thread_index();
  if (i >= gradient.own_count) return;
  const Box<A> box = load_box(gradient.own + 4 * i);
  Box<A> sum = {};
  const int64_t end = gradient.aligned ? i + 1 : gradient.other_count;
  for (int64_t j = gradient.aligned ? i : 0; j < end; ++j) gradient.add(box, i, j, sum);
  store_box(result + 4 * i, sum);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kLargestTeam) gradient_by_blocks(OverlapGradient<T> gradient, A* result) {
  __shared__ A partial[kLargestTeam / kWarp][4];
  const int64_t i = blockIdx.x;
  const Box<A> box = load_box(gradient.own + 4 * i);
  Box<A> sum = {};
  for (int64_t j = threadIdx.x; j < gradient.other_count; j += blockDim.x) gradient.add(box, i, j, sum);
  sum = {warp_sum(sum.x1), warp_sum(sum.y1), warp_sum(sum.x2), warp_sum(sum.y2)};
  if (threadIdx.x % kWarp == 0) store_box(partial[threadIdx.x / kWarp], sum);
  __syncthreads();
  if (threadIdx.x >= 4) return;
  A total = 0;
  for (unsigned warp = 0; warp < blockDim.x / kWarp; ++warp) total += partial[warp][threadIdx.x];
  result[4 * i + threadIdx.x] = total;
}

}  // namespace

void bbox_overlaps(Context& context, const In& first, const In& second, bool over_first, int64_t offset,
                   const Out& output) {
  dispatch(output.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const A *a = first.data<A>(), *b = second.data<A>();
    const int64_t rows = first.size[0], columns = second.size[0];
    if (output.dim == 1) {
      launch_threads(context, overlap_aligned<T>, rows, a, b, rows, over_first, A(offset), output.data<T>());
    } else {
      launch_threads(context, overlap_all<T>, ceil_div(rows, kRows) * columns, a, b, rows, columns,
                     over_first, A(offset), output.data<T>());
    }
  });
}

void bbox_overlaps_backward(Context& context, const In& grad, const In& first, const In& second,
                            bool over_first, int64_t offset, bool of_first, const Out& result) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    const OverlapGradient<T> gradient(grad, first, second, over_first, offset, of_first);
    if (gradient.aligned || gradient.other_count <= kFewPartners) {
      launch_threads(context, gradient_by_threads<T>, gradient.own_count, gradient, result.data<Acc<T>>());
    } else {
      const auto team = int(lesser<int64_t>(kLargestTeam, gradient.other_count / kFewPartners * kWarp));
      launch(context, gradient_by_blocks<T>, gradient.own_count, team, gradient, result.data<Acc<T>>());
    }
  });
}

}  // namespace mmf
