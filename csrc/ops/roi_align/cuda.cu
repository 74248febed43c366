// Two kernels for each direction.
//
// Averages over many channels take the tiled ones. A block has a tile of one RoI's bins and a run of
// channels; its lanes lie along the channels of a channels-last map, and shared memory turns the tile to and
// from NCHW. The rest, and calls that touch too little of the map to pay for a channels-last copy, take a
// thread for each output element.
#include <mmf/cuda_layout.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kPacket = 4;
constexpr int kTileSide = 7;
constexpr int kListedTaps = 16;

template <class A>
constexpr int kTileChannels = 512 / sizeof(A);

// A block's share of the work, with the taps of its bins in shared memory.
template <class A>
struct Tile {
  struct TapList {
    int32_t count;
    Tap<A> taps[kListedTaps];
  };

  Roi<A> roi;
  int64_t roi_index;
  int32_t first_y, first_x, height, width, first_channel, channels;
  TapList lists[2][kTileSide];
  // Channel c of a packet is in row c, so that lanes along the packets meet no bank twice.
  A values[kPacket][kTileChannels<A> / kPacket][kTileSide * kTileSide];

  static int64_t blocks(const RoiGrid<A>& grid, int64_t channels) {
    return grid.count * ceil_div(grid.bins_y, kTileSide) * ceil_div(grid.bins_x, kTileSide) *
           ceil_div(channels, kTileChannels<A>);
  }

  __device__ void prepare(const RoiGrid<A>& grid, int64_t all_channels) {
    if (threadIdx.x < 2 * kTileSide) {
      unsigned rest = blockIdx.x;
      const auto take = [&](int64_t size, int step) {
        const auto steps = unsigned(ceil_div(size, step)), taken = rest % steps;
        rest /= steps;
        return int32_t(taken * step);
      };
      const int32_t channel = take(all_channels, kTileChannels<A>);
      const int32_t x = take(grid.bins_x, kTileSide), y = take(grid.bins_y, kTileSide);
      const Roi<A> own = grid[rest];
      if (threadIdx.x == 0) {
        roi = own, roi_index = rest, first_y = y, first_x = x, first_channel = channel;
        height = lesser(kTileSide, grid.bins_y - y), width = lesser(kTileSide, grid.bins_x - x);
        channels = int32_t(lesser<int64_t>(kTileChannels<A>, all_channels - channel));
      }
      const int along_x = threadIdx.x / kTileSide, bin = threadIdx.x % kTileSide;
      const RoiAxis<A> axis = along_x ? own.x : own.y;
      int32_t count = 0;
      axis.for_each_tap((along_x ? x : y) + bin, [&](const Tap<A>& tap) {
        if (count < kListedTaps) lists[along_x][bin].taps[count] = tap;
        ++count;
      });
      lists[along_x][bin].count = count;
    }
    __syncthreads();
  }

  // Calls visit(y, x, weight) for each pixel in a bin's average.
  template <class Visit>
  __device__ __forceinline__ void for_each_pixel(int bin, const Visit& visit) const {
    const int bin_y = bin / width, bin_x = bin % width;
    const TapList &ys = lists[0][bin_y], &xs = lists[1][bin_x];
    const int rows = ys.count, columns = xs.count;
    if (rows <= kListedTaps && columns <= kListedTaps) {
      for (int i = 0; i < rows; ++i) {
        const Tap<A> y = ys.taps[i];
#pragma unroll 4
        for (int j = 0; j < columns; ++j) visit(y.index, xs.taps[j].index, y.weight * xs.taps[j].weight);
      }
      return;
    }
    roi.y.for_each_tap(first_y + bin_y, [&](const Tap<A>& y) {
      roi.x.for_each_tap(first_x + bin_x,
                         [&](const Tap<A>& x) { visit(y.index, x.index, y.weight * x.weight); });
    });
  }

  // Calls visit(bin, packet), with lanes along the packets.
  template <class Visit>
  __device__ __forceinline__ void for_each_packet(const Visit& visit) const {
    constexpr int kPackets = kTileChannels<A> / kPacket;
    const int packet = threadIdx.x % kPackets;
    if (packet * kPacket >= channels) return;
    for (int bin = threadIdx.x / kPackets; bin < height * width; bin += kBlock / kPackets) visit(bin, packet);
  }

  // Calls visit(shared value, element of `pooled`), with lanes along the bins.
  template <class T, class Visit>
  __device__ __forceinline__ void for_each_element(const Maps<T>& pooled, const Visit& visit) {
    const int bins = height * width, channels_at_once = kBlock / bins;
    const int bin = threadIdx.x % bins, first = threadIdx.x / bins;
    if (first >= channels_at_once) return;
    T* elements = pooled.at(roi_index, first_channel, first_y + bin / width, first_x + bin % width);
#pragma unroll 4
    for (int c = first; c < channels; c += channels_at_once) {
      visit(values[c % kPacket][c / kPacket][bin], elements[c * pooled.channel_stride]);
    }
  }
};

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    average_tiles(Maps<const T> input, RoiGrid<A> grid, Maps<T> output) {
  __shared__ Tile<A> tile;
  tile.prepare(grid, input.channels);
  tile.for_each_packet([&](int bin, int packet) {
    const T* pixels = input.at(greater<int64_t>(tile.roi.image, 0), tile.first_channel + packet * kPacket);
    Packet<A, kPacket> sum = {};
    tile.for_each_pixel(bin, [&](int32_t y, int32_t x, A weight) {
      add(sum, weight, load<kPacket>(pixels + y * input.row_stride + x * input.column_stride));
    });
    for (int c = 0; c < kPacket; ++c) tile.values[c][packet][bin] = sum[c];
  });
  __syncthreads();
  tile.for_each_element(output, [](const A& value, T& element) { element = T(value); });
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) scatter_tiles(Maps<const T> grad, RoiGrid<A> grid, Maps<A> sums) {
  __shared__ Tile<A> tile;
  tile.prepare(grid, grad.channels);
  tile.for_each_element(grad, [](A& value, const T& element) { value = A(element); });
  __syncthreads();
  tile.for_each_packet([&](int bin, int packet) {
    A* pixels = sums.at(greater<int64_t>(tile.roi.image, 0), tile.first_channel + packet * kPacket);
    Packet<A, kPacket> share;
    for (int c = 0; c < kPacket; ++c) share[c] = tile.values[c][packet][bin];
    tile.for_each_pixel(bin, [&](int32_t y, int32_t x, A weight) {
      atomic_add(pixels + y * sums.row_stride + x * sums.column_stride, weight, share);
    });
  });
}

// One element of the output.
template <class A>
struct Element {
  Roi<A> roi;
  int64_t channel;
  int32_t bin_y, bin_x;

  __device__ Element(int64_t index, const RoiGrid<A>& grid, int64_t channels) {
    const int64_t bins = int64_t(grid.bins_y) * grid.bins_x, plane = index / bins, bin = index % bins;
    roi = grid[plane / channels], channel = plane % channels;
    bin_y = int32_t(bin / grid.bins_x), bin_x = int32_t(bin % grid.bins_x);
  }

  // Calls visit(y, x, weight) for each pixel that the element is a weighted sum of.
  template <class T, class Visit>
  __device__ __forceinline__ void for_each_pixel(const Maps<const T>& input, bool take_max,
                                                 const Visit& visit) const {
    if (!take_max) {
      return roi.y.for_each_tap(bin_y, [&](const Tap<A>& y) {
        roi.x.for_each_tap(bin_x, [&](const Tap<A>& x) { visit(y.index, x.index, y.weight * x.weight); });
      });
    }
    Lerp<A> best_y = {}, best_x = {};
    A best = 0;
    bool first = true;
    roi.y.for_each_sample(bin_y, [&](const Lerp<A>& y) {
      roi.x.for_each_sample(bin_x, [&](const Lerp<A>& x) {
        A sample = 0;
        for_each_corner(y, x, [&](int32_t row, int32_t column, A weight) {
          sample += weight * A(*input.at(roi.image, channel, row, column));
        });
        if (first || beats(sample, best)) best = sample, best_y = y, best_x = x;
        first = false;
      });
    });
    for_each_corner(best_y, best_x, visit);
  }
};

template <class T, class A = Acc<T>>
__global__ void pool_elements(Maps<const T> input, RoiGrid<A> grid, bool take_max, Maps<T> output) {
  if (thread_index() >= output.numel()) return;
  const Element<A> element(thread_index(), grid, input.channels);
  A sum = 0;
  element.for_each_pixel(input, take_max, [&](int32_t y, int32_t x, A weight) {
    sum += weight * A(*input.at(element.roi.image, element.channel, y, x));
  });
  output.data[thread_index()] = T(sum);
}

template <class T, class A = Acc<T>>
__global__ void scatter_elements(Maps<const T> grad, Maps<const T> input, RoiGrid<A> grid, bool take_max,
                                 Maps<A> sums) {
  if (thread_index() >= grad.numel()) return;
  const Element<A> element(thread_index(), grid, input.channels);
  const A share = A(grad.data[thread_index()]);
  element.for_each_pixel(input, take_max, [&](int32_t y, int32_t x, A weight) {
    atomicAdd(sums.at(element.roi.image, element.channel, y, x), weight * share);
  });
}

template <class T>
bool tiles_pay(const Maps<T>& maps, const TensorView& pooled, bool take_max) {
  constexpr int kCopiedForOnePooled =
      12;  // An element costs the plain kernel about as much as copying these.
  return !take_max && maps.channels >= 16 && maps.channels % kPacket == 0 && maps.batch > 0 &&
         (has_packets<kPacket>(maps) || pooled.numel * kCopiedForOnePooled >= maps.numel());
}

}  // namespace

void roi_align(Context& context, const In& input, const In& rois, double scale, int64_t sampling_ratio,
               bool take_max, bool aligned, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto grid = roi_grid<Acc<T>>(input, rois, output, scale, sampling_ratio, aligned);
    const auto maps = input.maps<T>();
    if (tiles_pay(maps, output, take_max)) {
      launch(context, average_tiles<T>, Tile<Acc<T>>::blocks(grid, maps.channels), kBlock,
             with_packets<kPacket>(context, maps), grid, output.maps<T>());
    } else {
      launch_threads(context, pool_elements<T>, output.numel, maps, grid, take_max, output.maps<T>());
    }
  });
}

void roi_align_backward(Context& context, const In& grad, const In& input, const In& rois, double scale,
                        int64_t sampling_ratio, bool take_max, bool aligned, const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto grid = roi_grid<Acc<T>>(input, rois, grad, scale, sampling_ratio, aligned);
    const auto target = grad_input.maps<T>();
    if (tiles_pay(target, grad, take_max)) {
      accumulate_into<kPacket>(context, target, [&](const Maps<Acc<T>>& sums) {
        launch(context, scatter_tiles<T>, Tile<Acc<T>>::blocks(grid, target.channels), kBlock, grad.maps<T>(),
               grid, sums);
      });
    } else {
      accumulate_into<1>(context, target, [&](const Maps<Acc<T>>& sums) {
        launch_threads(context, scatter_elements<T>, grad.numel, grad.maps<T>(), input.maps<T>(), grid,
                       take_max, sums);
      });
    }
  });
}

}  // namespace mmf
