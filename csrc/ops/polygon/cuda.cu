// A block takes a run of the output. It first queues the few pairs whose bounds meet, and then shares them
// out again, so that a warp does not run the core for the sake of one lane.
#include "cuda_rows.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kPairBlock = 128;
constexpr int kRun = 16 * kPairBlock;

template <int N, class Measure>
__global__ void __launch_bounds__(kPairBlock)
    fill_run(PolygonList<N> first, PolygonList<4> second, Measure measure, Rows output) {
  __shared__ uint16_t queue[kRun];
  __shared__ int queued;
  const int64_t columns = output.length, begin = int64_t(blockIdx.x) * kRun;
  const int length = int(lesser<int64_t>(kRun, output.count * columns - begin));
  const int64_t top = begin / columns, left = begin % columns;
  // The division is of 32 bits: a run starts at most one new row if rows are longer than it.
  const auto rows_down = [&](int i) -> int64_t {
    return columns > kRun ? left + i >= columns : unsigned(left + i) / unsigned(columns);
  };

  if (threadIdx.x == 0) queued = 0;
  __syncthreads();
#pragma unroll 4
  for (int i = threadIdx.x; i < length; i += kPairBlock) {
    const int64_t down = rows_down(i);
    const Box<float> a = first.boxes[top + down], b = second.boxes[left + i - down * columns];
    if (meet(a, b)) queue[atomicAdd(&queued, 1)] = uint16_t(i);
    output.set(begin + i, 0);
  }
  __syncthreads();
  for (int place = threadIdx.x; place < queued; place += kPairBlock) {
    const int i = queue[place];
    const int64_t down = rows_down(i);
    output.set(begin + i, measure(first.polygons[top + down], second.polygons[left + i - down * columns]));
  }
}

template <int N, class Measure>
void fill_pairs(Context& context, const PolygonList<N>& first, const PolygonList<4>& second, Measure measure,
                const Rows& output) {
  launch(context, fill_run<N, Measure>, ceil_div(output.count * output.length, kRun), kPairBlock, first,
         second, measure, output);
}

}  // namespace
}  // namespace mmf

#include "kernels.h"
