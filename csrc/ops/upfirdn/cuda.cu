// A block takes one tile of one plane through the chain in shared memory, and a thread sums a column of a
// run.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr Point kLargestTile{64, 32};
// Bytes of shared memory. One filter gets few, so that more blocks are resident; two need room for their
// halos.
constexpr int kSmallPool = 12 << 10, kLargePool = 40 << 10;
constexpr int64_t kScratchPixels = 1 << 24;  // Shared out among the blocks, if a filter fits neither pool.

template <class T, class A>
__device__ __forceinline__ void read_tile(const Maps<const T>& maps, const T* plane, A bias, Point origin,
                                          Point size, A* tile) {
  for (int i = threadIdx.x; i < size.x * size.y; i += blockDim.x) {
    const int x = origin.x + i % size.x, y = origin.y + i / size.x;
    const bool is_inside = x >= 0 && x < maps.width && y >= 0 && y < maps.height;
    tile[i] = is_inside ? A(plane[y * maps.row_stride + x * maps.column_stride]) + bias : A(0);
  }
}

// Calls write(x, y, value) for each pixel of the tile at `origin`.
template <class A, class Write>
__device__ __forceinline__ void run_pass(const Pass<A> pass, const A* source, Point source_origin,
                                         int source_width, Point origin, Point size, const Write& write) {
  const int items = pass.runs(size.y) * size.x;
  for (int item = threadIdx.x; item < items; item += blockDim.x) {
    const int x = item % size.x;
    const Run run = pass.run(item / size.x, size.y);
    if (run.count == 0) continue;
    A sums[kRun] = {};
    pass.sum(source, source_width, pass.x.window(origin.x + x, source_origin.x),
             pass.y.window(origin.y + run.row, source_origin.y), run.count, sums,
             [](A& sum, A weight, A sample) { sum += weight * sample; });
    for (int k = 0; k < kRun; ++k) {
      if (k < run.count) write(x, run.row + k * pass.y.up, sums[k] * pass.gain);
    }
  }
}

// With no pool, the buffers lie in `scratch`.
template <class T, int kPoolBytes>
__global__ void run_tiles(Chain<Acc<T>> chain, Tiling tiling, Maps<const T> input, Maps<T> output,
                          Acc<T>* scratch) {
  using A = Acc<T>;
  __shared__ A pool[kPoolBytes ? kPoolBytes / sizeof(A) : 1];
  __shared__ Point origins[kMaxPasses + 1];
  A* const buffers = kPoolBytes ? pool : scratch + blockIdx.x * tiling.pixels();
  const auto buffer = [&](int pass) { return buffers + pass % 2 * tiling.room[0]; };
  const int64_t tiles = tiling.tiles.area(), tasks = input.batch * input.channels * tiles;

  for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
    const int64_t n = task / tiles / input.channels, channel = task / tiles % input.channels;
    if (threadIdx.x == 0) chain.trace_back(tiling.corner(task % tiles, tiling.sizes[chain.count]), origins);
    __syncthreads();
    read_tile(input, input.at(n, channel), chain.bias ? chain.bias[channel] : A(0), origins[0],
              tiling.sizes[0], buffer(0));
    __syncthreads();
    T* const plane = output.at(n, channel);
    for (int i = 0; i < chain.count; ++i) {
      const Point origin = origins[i + 1], size = tiling.sizes[i + 1];
      run_pass(chain.passes[i], buffer(i), origins[i], tiling.sizes[i].x, origin, size,
               [&](int x, int y, A sum) {
                 if (i + 1 < chain.count) {
                   buffer(i + 1)[y * size.x + x] = i == chain.rectified ? chain.rectifier(sum) : sum;
                 } else if (origin.x + x < output.width && origin.y + y < output.height) {
                   plane[(origin.y + y) * output.row_stride + (origin.x + x) * output.column_stride] = T(sum);
                 }
               });
      __syncthreads();
    }
  }
}

template <class T>
void launch_tiles(Context& context, const Chain<Acc<T>>& chain, const In& input, const Out& output) {
  using A = Acc<T>;
  const Tiling tiling(chain, output, kLargestTile,
                      (chain.rectified < 0 ? kSmallPool : kLargePool) / sizeof(A));
  const int64_t bytes = tiling.pixels() * sizeof(A);
  const int64_t items = greater(tiling.pixels(), tiling.sizes[chain.count].area()) / kRun;
  const int threads = int(lesser<int64_t>(kBlock, (items / kWarp + 1) * kWarp));
  int64_t blocks = lesser<int64_t>(input.size[0] * input.size[1] * tiling.tiles.area(), INT32_MAX);
  auto kernel = bytes <= kSmallPool ? run_tiles<T, kSmallPool> : run_tiles<T, kLargePool>;
  A* scratch = nullptr;
  if (bytes > kLargePool) {
    kernel = run_tiles<T, 0>;
    blocks = lesser(blocks, ceil_div(kScratchPixels, tiling.pixels()));
    scratch = context.scratch<A>(blocks * tiling.pixels());
  }
  launch(context, kernel, blocks, threads, chain, tiling, input.maps<T>(), output.maps<T>(), scratch);
}

}  // namespace

void run_chain(Context& context, const Chain<float>& chain, const In& input, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_same_v<Acc<T>, float>) launch_tiles<T>(context, chain, input, output);
  });
}

void run_chain(Context& context, const Chain<double>& chain, const In& input, const Out& output) {
  launch_tiles<double>(context, chain, input, output);
}

}  // namespace mmf
