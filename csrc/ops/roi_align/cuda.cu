// Averages can take tiles; maxima always take a thread for each element.
#include <mmf/cuda_tiles.h>

namespace mmf {
namespace {

using namespace cuda;

template <class A>
struct TapTile : Tile<A> {
  Roi<A> roi;
  TapList<Tap<A>, 16> lists[2][kTileSide];

  template <class T>
  __device__ void list_taps(const RoiGrid<A>& grid, const Maps<T>& pooled) {
    this->prepare(pooled, 2 * kTileSide, [&](const TilePlace& place) {
      const Roi<A> own = grid[place.item];
      if (threadIdx.x == 0) roi = own;
      const int along_x = threadIdx.x / kTileSide, bin = threadIdx.x % kTileSide;
      const RoiAxis<A> axis = along_x ? own.x : own.y;
      lists[along_x][bin].fill(axis, (along_x ? place.first_x : place.first_y) + bin);
    });
  }

  // Calls visit(y, x) for the taps of each pixel in a bin's average.
  template <class Visit>
  __device__ __forceinline__ void for_each_pixel(int bin, const Visit& visit) const {
    const int y = bin / this->width, x = bin % this->width;
    if (lists[0][y].for_each_pair(lists[1][x], visit)) return;
    for_each_pair<Tap<A>>(roi.y, this->first_y + y, roi.x, this->first_x + x, visit);
  }
};

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    average_tiles(Maps<const T> input, RoiGrid<A> grid, Maps<T> output) {
  __shared__ TapTile<A> tile;
  tile.list_taps(grid, output);
  tile.for_each_packet([&](int bin, int packet) {
    const T* pixels = input.at(greater<int64_t>(tile.roi.image, 0), tile.channel_of(packet));
    Packet<A, kTilePacket> sum = {};
    tile.for_each_pixel(bin, [&](Tap<A> y, Tap<A> x) {
      add(sum, y.weight * x.weight,
          load<kTilePacket>(pixels + y.index * input.row_stride + x.index * input.column_stride));
    });
    tile.set(bin, packet, sum);
  });
  tile.write(output);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) scatter_tiles(Maps<const T> grad, RoiGrid<A> grid, Maps<A> sums) {
  __shared__ TapTile<A> tile;
  tile.list_taps(grid, grad);
  tile.read(grad);
  tile.for_each_packet([&](int bin, int packet) {
    A* pixels = sums.at(greater<int64_t>(tile.roi.image, 0), tile.channel_of(packet));
    const auto share = tile.get(bin, packet);
    tile.for_each_pixel(bin, [&](Tap<A> y, Tap<A> x) {
      atomic_add(pixels + y.index * sums.row_stride + x.index * sums.column_stride, y.weight * x.weight,
                 share);
    });
  });
}

// Calls visit(y, x, weight) for each pixel that an element is a weighted sum of.
template <class T, class A, class Visit>
__device__ __forceinline__ void for_each_pixel(const Maps<const T>& input, const Roi<A>& roi,
                                               const Element& element, bool take_max, const Visit& visit) {
  if (!take_max) {
    return for_each_pair<Tap<A>>(roi.y, element.y, roi.x, element.x,
                                 [&](Tap<A> y, Tap<A> x) { visit(y.index, x.index, y.weight * x.weight); });
  }
  Lerp<A> best_y = {}, best_x = {};
  A best = 0;
  bool first = true;
  roi.y.for_each_sample(element.y, [&](const Lerp<A>& y) {
    roi.x.for_each_sample(element.x, [&](const Lerp<A>& x) {
      A sample = 0;
      for_each_corner(y, x, [&](int32_t row, int32_t column, A weight) {
        sample += weight * A(*input.at(roi.image, element.channel, row, column));
      });
      if (first || beats(sample, best)) best = sample, best_y = y, best_x = x;
      first = false;
    });
  });
  for_each_corner(best_y, best_x, visit);
}

template <class T, class A = Acc<T>>
__global__ void pool_elements(Maps<const T> input, RoiGrid<A> grid, bool take_max, Maps<T> output) {
  if (thread_index() >= output.numel()) return;
  const Element element = element_at(thread_index(), output);
  const Roi<A> roi = grid[element.item];
  A sum = 0;
  for_each_pixel(input, roi, element, take_max, [&](int32_t y, int32_t x, A weight) {
    sum += weight * A(*input.at(roi.image, element.channel, y, x));
  });
  output.data[thread_index()] = T(sum);
}

template <class T, class A = Acc<T>>
__global__ void scatter_elements(Maps<const T> grad, Maps<const T> input, RoiGrid<A> grid, bool take_max,
                                 Maps<A> sums) {
  if (thread_index() >= grad.numel()) return;
  const Element element = element_at(thread_index(), grad);
  const Roi<A> roi = grid[element.item];
  const A share = A(grad.data[thread_index()]);
  for_each_pixel(input, roi, element, take_max, [&](int32_t y, int32_t x, A weight) {
    atomicAdd(sums.at(roi.image, element.channel, y, x), weight * share);
  });
}

}  // namespace

void roi_align(Context& context, const In& input, const In& rois, double scale, int64_t sampling_ratio,
               bool take_max, bool aligned, bool simple, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto grid = roi_grid<Acc<T>>(input, rois, output, scale, sampling_ratio, aligned, simple);
    const auto maps = input.maps<T>();
    if (!take_max && tiles_pay(maps, output)) {
      launch(context, average_tiles<T>, Tile<Acc<T>>::blocks(output.maps<T>()), kBlock,
             with_packets<kTilePacket>(context, maps), grid, output.maps<T>());
    } else {
      launch_threads(context, pool_elements<T>, output.numel, maps, grid, take_max, output.maps<T>());
    }
  });
}

void roi_align_backward(Context& context, const In& grad, const In& input, const In& rois, double scale,
                        int64_t sampling_ratio, bool take_max, bool aligned, bool simple,
                        const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto grid = roi_grid<Acc<T>>(input, rois, grad, scale, sampling_ratio, aligned, simple);
    const auto target = grad_input.maps<T>();
    if (!take_max && tiles_pay(target, grad)) {
      accumulate_into<kTilePacket>(context, target, [&](const Maps<Acc<T>>& sums) {
        launch(context, scatter_tiles<T>, Tile<Acc<T>>::blocks(grad.maps<T>()), kBlock, grad.maps<T>(), grid,
               sums);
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
