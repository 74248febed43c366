#include <mmf/cuda_tiles.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

// Calls visit(y, x) for the taps of each pixel in a bin's average.
template <class Entry, class A, class Visit>
__device__ __forceinline__ void for_each_moved_pair(const DeformGrid<A>& grid, const Roi<A>& roi,
                                                    int64_t index, int32_t y, int32_t x, const Visit& visit) {
  for_each_pair<Entry>(grid.moved(roi, index, kAlongY, y, x), y, grid.moved(roi, index, kAlongX, y, x), x,
                       visit);
}

template <class A, class Entry>
struct MovedTile : Tile<A> {
  Roi<A> roi;
  TapList<Entry, 64 / sizeof(A)> lists[kTileSide * kTileSide][2];

  template <class T>
  __device__ void list_taps(const DeformGrid<A>& grid, const Maps<T>& pooled) {
    this->prepare(pooled, 2 * kTileSide * kTileSide, [&](const TilePlace& place) {
      const int bin = threadIdx.x / 2;
      if (bin >= place.height * place.width) return;
      const Roi<A> own = grid[place.item];
      if (threadIdx.x == 0) roi = own;
      const auto direction = Direction(threadIdx.x % 2);
      const int32_t y = place.first_y + bin / place.width, x = place.first_x + bin % place.width;
      lists[bin][direction].fill(grid.moved(own, place.item, direction, y, x), direction == kAlongX ? x : y);
    });
  }

  __device__ __forceinline__ int32_t y_of(int bin) const { return this->first_y + bin / this->width; }
  __device__ __forceinline__ int32_t x_of(int bin) const { return this->first_x + bin % this->width; }

  template <class Visit>
  __device__ __forceinline__ void for_each_pixel(const DeformGrid<A>& grid, int bin,
                                                 const Visit& visit) const {
    if (lists[bin][kAlongY].for_each_pair(lists[bin][kAlongX], visit)) return;
    for_each_moved_pair<Entry>(grid, roi, this->item, y_of(bin), x_of(bin), visit);
  }
};

// Sums a bin's average in N channels, pixel by pixel.
template <int N, class T, class A = Acc<T>>
struct Averager {
  const Maps<const T>& input;
  const T* pixels;
  Packet<A, N> sum = {};

  __device__ Averager(const Maps<const T>& input, int64_t image, int64_t channel)
      : input(input), pixels(input.at(greater<int64_t>(image, 0), channel)) {}

  __device__ __forceinline__ void take(Tap<A> y, Tap<A> x) {
    add(sum, y.weight * x.weight,
        load<N>(pixels + y.index * input.row_stride + x.index * input.column_stride));
  }
};

// Scatters a bin's gradient in N channels, pixel by pixel, and sums the gradient of the bin's position.
template <int N, class T, class A = Acc<T>>
struct Scatterer {
  const Maps<const T>& input;
  const Maps<A>& sums;
  const T* pixels;
  A* targets;
  Packet<A, N> grad;
  A slope_y = 0, slope_x = 0;

  __device__ Scatterer(const Maps<const T>& input, const Maps<A>& sums, int64_t image, int64_t channel,
                       const Packet<A, N>& grad)
      : input(input),
        sums(sums),
        pixels(input.at(greater<int64_t>(image, 0), channel)),
        targets(sums.at(greater<int64_t>(image, 0), channel)),
        grad(grad) {}

  __device__ __forceinline__ void read(SlopedTap<A> y, SlopedTap<A> x) {
    const auto pixel = load<N>(pixels + y.index * input.row_stride + x.index * input.column_stride);
    A product = 0;
    for (int c = 0; c < N; ++c) product += grad[c] * pixel[c];
    slope_y += y.slope * x.weight * product, slope_x += y.weight * x.slope * product;
  }

  __device__ __forceinline__ void scatter(Tap<A> y, Tap<A> x) const {
    atomic_add(targets + y.index * sums.row_stride + x.index * sums.column_stride, y.weight * x.weight, grad);
  }
};

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    average_tiles(Maps<const T> input, DeformGrid<A> grid, Maps<T> output) {
  __shared__ MovedTile<A, Tap<A>> tile;
  tile.list_taps(grid, output);
  tile.for_each_packet([&](int bin, int packet) {
    Averager<kTilePacket, T> averager(input, tile.roi.image, tile.channel_of(packet));
    tile.for_each_pixel(grid, bin, [&](Tap<A> y, Tap<A> x) { averager.take(y, x); });
    tile.set(bin, packet, averager.sum);
  });
  tile.write(output);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    scatter_tiles(Maps<const T> grad, Maps<const T> input, DeformGrid<A> grid, Maps<A> sums, A* grad_offset) {
  __shared__ MovedTile<A, SlopedTap<A>> tile;
  tile.list_taps(grid, grad);
  tile.read(grad);
  tile.for_each_packet([&](int bin, int packet) {
    Scatterer<kTilePacket, T> scatterer(input, sums, tile.roi.image, tile.channel_of(packet),
                                        tile.get(bin, packet));
    // Two passes, because no load may be moved ahead of an atomic that could change it.
    tile.for_each_pixel(grid, bin, [&](SlopedTap<A> y, SlopedTap<A> x) { scatterer.read(y, x); });
    tile.for_each_pixel(grid, bin, [&](Tap<A> y, Tap<A> x) { scatterer.scatter(y, x); });
    tile.values[kAlongY][packet][bin] = scatterer.slope_y,
    tile.values[kAlongX][packet][bin] = scatterer.slope_x;
  });
  __syncthreads();
  const int bin = threadIdx.x / 2;
  if (bin >= tile.height * tile.width) return;
  const auto direction = Direction(threadIdx.x % 2);
  A slope = 0;
  for (int packet = 0; packet < tile.channels / kTilePacket; ++packet)
    slope += tile.values[direction][packet][bin];
  atomicAdd(grad_offset + grid.offset_index(tile.item, direction, tile.y_of(bin), tile.x_of(bin)),
            grid.offset_gradient(tile.roi, direction, slope));
}

template <class T, class A = Acc<T>>
__global__ void average_elements(Maps<const T> input, DeformGrid<A> grid, Maps<T> output) {
  if (thread_index() >= output.numel()) return;
  const Element element = element_at(thread_index(), output);
  const Roi<A> roi = grid[element.item];
  Averager<1, T> averager(input, roi.image, element.channel);
  for_each_moved_pair<Tap<A>>(grid, roi, element.item, element.y, element.x,
                              [&](Tap<A> y, Tap<A> x) { averager.take(y, x); });
  output.data[thread_index()] = T(averager.sum[0]);
}

template <class T, class A = Acc<T>>
__global__ void scatter_elements(Maps<const T> grad, Maps<const T> input, DeformGrid<A> grid, Maps<A> sums,
                                 A* grad_offset) {
  if (thread_index() >= grad.numel()) return;
  const Element element = element_at(thread_index(), grad);
  const Roi<A> roi = grid[element.item];
  Scatterer<1, T> scatterer(input, sums, roi.image, element.channel, load<1>(grad.data + thread_index()));
  for_each_moved_pair<SlopedTap<A>>(grid, roi, element.item, element.y, element.x,
                                    [&](SlopedTap<A> y, SlopedTap<A> x) {
                                      scatterer.read(y, x);
                                      scatterer.scatter(y, x);
                                    });
  const auto add_slope = [&](Direction direction, A slope) {
    atomicAdd(grad_offset + grid.offset_index(element.item, direction, element.y, element.x),
              grid.offset_gradient(roi, direction, slope));
  };
  add_slope(kAlongY, scatterer.slope_y);
  add_slope(kAlongX, scatterer.slope_x);
}

}  // namespace

void deform_roi_pool(Context& context, const In& input, const In& rois, const In& offset, double scale,
                     int64_t sampling_ratio, double gamma, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto grid = deform_grid<Acc<T>>(input, rois, offset, scale, sampling_ratio, gamma);
    const auto maps = input.maps<T>();
    const auto pooled = output.maps<T>();
    if (tiles_pay(maps, output)) {
      launch(context, average_tiles<T>, Tile<Acc<T>>::blocks(pooled), kBlock,
             with_packets<kTilePacket>(context, maps), grid, pooled);
    } else {
      launch_threads(context, average_elements<T>, output.numel, maps, grid, pooled);
    }
  });
}

void deform_roi_pool_backward(Context& context, const In& grad, const In& input, const In& rois,
                              const In& offset, double scale, int64_t sampling_ratio, double gamma,
                              const Out& grad_input, const Out& grad_offset) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const auto grid = deform_grid<A>(input, rois, offset, scale, sampling_ratio, gamma);
    const auto maps = input.maps<T>(), pooled = grad.maps<T>();
    A* offset_sums = grad_offset.data<A>();
    fill_zero(context, offset_sums, grad_offset.numel);
    if (tiles_pay(maps, grad)) {
      accumulate_into<kTilePacket>(context, grad_input.maps<T>(), [&](const Maps<A>& sums) {
        launch(context, scatter_tiles<T>, Tile<A>::blocks(pooled), kBlock, pooled,
               with_packets<kTilePacket>(context, maps), grid, sums, offset_sums);
      });
    } else {
      accumulate_into<1>(context, grad_input.maps<T>(), [&](const Maps<A>& sums) {
        launch_threads(context, scatter_elements<T>, grad.numel, pooled, maps, grid, sums, offset_sums);
      });
    }
  });
}

}  // namespace mmf
