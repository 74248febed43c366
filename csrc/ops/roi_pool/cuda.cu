// Backward, a tile first finds its maxima with lanes along the channels, and then adds the gradients with
// lanes along the bins, whose maxima lie close together in NCHW.
#include <mmf/cuda_tiles.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

// A place is a pixel's index in its plane, or -1 for none. Tiles hold values of A, so it travels as A's bits.
template <class A>
using Place = std::make_signed_t<Bits<A>>;

// `pixels` points to N channels of an image's first pixel.
template <int N, class T, class A = Acc<T>>
__device__ __forceinline__ Largest<A, N> search(const Maps<const T>& input, const T* pixels, Span ys,
                                                Span xs) {
  const auto place = [&](int32_t y, int32_t x) {
    return bit_cast<A>(Place<A>(y * int32_t(input.width) + x));
  };
  if (ys.empty() || xs.empty()) return {A(0), place(0, -1)};
  Largest<A, N> largest(A(-INFINITY), place(ys.begin, xs.begin));
  int32_t y = ys.begin, x = xs.begin;
  // Rows are short. One loop over them all keeps four loads in flight.
#pragma unroll 4
  for (int32_t left = (ys.end - ys.begin) * (xs.end - xs.begin); left > 0; --left) {
    largest.take(load<N>(pixels + y * input.row_stride + x * input.column_stride), place(y, x));
    if (++x == xs.end) x = xs.begin, ++y;
  }
  return largest;
}

template <class A>
__device__ __forceinline__ void add_at(const Maps<A>& sums, int64_t image, int64_t channel, A place,
                                       A value) {
  const auto pixel = bit_cast<Place<A>>(place);
  if (pixel >= 0) atomicAdd(sums.at(image, channel) + pixel * sums.column_stride, value);
}

template <class A>
struct SpanTile : Tile<A> {
  int64_t image;
  Span rows[kTileSide], columns[kTileSide];

  // Fills the tile with the maxima, or with their places.
  template <bool kPlaces, class T, class Pooled>
  __device__ __forceinline__ void fill(const Maps<const T>& input, const Regions<A>& regions,
                                       const Pooled& pooled) {
    this->prepare(pooled, kTileSide, [&](const TilePlace& place) {
      const int64_t own = regions.image(place.item);
      if (threadIdx.x == 0) image = greater<int64_t>(own, 0);
      rows[threadIdx.x] = own < 0 ? Span::none() : bin_rows(regions, place.item, place.first_y + threadIdx.x);
      columns[threadIdx.x] = bin_columns(regions, place.item, place.first_x + threadIdx.x);
    });
    this->for_each_packet([&](int bin, int packet) {
      const auto largest = search<kTilePacket>(input, input.at(image, this->channel_of(packet)),
                                               rows[bin / this->width], columns[bin % this->width]);
      this->set(bin, packet, kPlaces ? largest.places : largest.values);
    });
  }
};

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    pool_tiles(Maps<const T> input, Regions<A> regions, Maps<T> output) {
  __shared__ SpanTile<A> tile;
  tile.template fill<false>(input, regions, output);
  tile.write(output);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    scatter_tiles(Maps<const T> grad, Maps<const T> input, Regions<A> regions, Maps<A> sums) {
  __shared__ SpanTile<A> tile;
  tile.template fill<true>(input, regions, grad);
  __syncthreads();
  tile.for_each_element(grad, [&](A place, const T& share, int, int channel) {
    add_at(sums, tile.image, channel, place, A(share));
  });
}

template <class T, class A>
__device__ __forceinline__ Largest<A, 1> search(const Maps<const T>& input, const Regions<A>& regions,
                                                const Element& element) {
  const int64_t image = regions.image(element.item);
  const Span rows = image < 0 ? Span::none() : bin_rows(regions, element.item, element.y);
  return search<1>(input, input.at(greater<int64_t>(image, 0), element.channel), rows,
                   bin_columns(regions, element.item, element.x));
}

template <class T, class A = Acc<T>>
__global__ void pool_elements(Maps<const T> input, Regions<A> regions, Maps<T> output) {
  if (thread_index() >= output.numel()) return;
  output.data[thread_index()] = T(search(input, regions, element_at(thread_index(), output)).values[0]);
}

template <class T, class A = Acc<T>>
__global__ void scatter_elements(Maps<const T> grad, Maps<const T> input, Regions<A> regions, Maps<A> sums) {
  if (thread_index() >= grad.numel()) return;
  const Element element = element_at(thread_index(), grad);
  add_at(sums, regions.image(element.item), element.channel, search(input, regions, element).places[0],
         A(grad.data[thread_index()]));
}

}  // namespace

void roi_pool(Context& context, const In& input, const In& rois, double scale, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto regions = regions_of<Acc<T>>(input, rois, output, scale);
    const auto maps = input.maps<T>();
    const auto pooled = output.maps<T>();
    if (tiles_pay(maps, output)) {
      launch(context, pool_tiles<T>, Tile<Acc<T>>::blocks(pooled), kBlock,
             with_packets<kTilePacket>(context, maps), regions, pooled);
    } else {
      launch_threads(context, pool_elements<T>, output.numel, maps, regions, pooled);
    }
  });
}

void roi_pool_backward(Context& context, const In& grad, const In& input, const In& rois, double scale,
                       const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto regions = regions_of<Acc<T>>(input, rois, grad, scale);
    const auto maps = input.maps<T>(), pooled = grad.maps<T>();
    accumulate_into<1>(context, grad_input.maps<T>(), [&](const Maps<Acc<T>>& sums) {
      if (tiles_pay(maps, grad)) {
        launch(context, scatter_tiles<T>, Tile<Acc<T>>::blocks(pooled), kBlock, pooled,
               with_packets<kTilePacket>(context, maps), regions, sums);
      } else {
        launch_threads(context, scatter_elements<T>, grad.numel, pooled, maps, regions, sums);
      }
    });
  });
}

}  // namespace mmf
