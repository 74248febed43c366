// The places of the maxima are (R, h, w, C), so that lanes along the channels write and read them together.
// Backward, a tile turns them round, and adds the gradients with lanes along the bins, whose maxima lie close
// together in NCHW.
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
__device__ __forceinline__ void add_at(const Maps<A>& sums, int64_t image, int64_t channel, int32_t place,
                                       A value) {
  if (place >= 0) atomicAdd(sums.at(image, channel) + place * sums.column_stride, value);
}

template <class Index>
Maps<Index> as_maps(Index* places, const TensorView& pooled) {
  const int64_t channels = pooled.size[1], height = pooled.size[2], width = pooled.size[3];
  return {places, pooled.size[0],   channels, height, width, height * width * channels,
          1,      width * channels, channels};
}

using PlacePacket = Packet<int32_t, kTilePacket>;

template <class A, class Index>
__device__ __forceinline__ Index* places_at(const Maps<Index>& places, const Tile<A>& tile, int bin,
                                            int packet) {
  return places.at(tile.item, tile.channel_of(packet), tile.first_y + bin / tile.width,
                   tile.first_x + bin % tile.width);
}

template <class A>
struct SpanTile : Tile<A> {
  int64_t image;
  Span rows[kTileSide], columns[kTileSide];
};

template <class T, bool kLocate, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    pool_tiles(Maps<const T> input, Regions<A> regions, Maps<T> output, Maps<int32_t> places) {
  __shared__ SpanTile<A> tile;
  tile.prepare(output, kTileSide, [&](const TilePlace& place) {
    const int64_t own = regions.image(place.item);
    if (threadIdx.x == 0) tile.image = greater<int64_t>(own, 0);
    tile.rows[threadIdx.x] =
        own < 0 ? Span::none() : bin_rows(regions, place.item, place.first_y + threadIdx.x);
    tile.columns[threadIdx.x] = bin_columns(regions, place.item, place.first_x + threadIdx.x);
  });
  tile.for_each_packet([&](int bin, int packet) {
    const auto largest = search<kTilePacket>(input, input.at(tile.image, tile.channel_of(packet)),
                                             tile.rows[bin / tile.width], tile.columns[bin % tile.width]);
    tile.set(bin, packet, largest.values);
    if (!kLocate) return;
    PlacePacket found;
    for (int c = 0; c < kTilePacket; ++c) found[c] = int32_t(bit_cast<Place<A>>(largest.places[c]));
    *reinterpret_cast<PlacePacket*>(places_at<A>(places, tile, bin, packet)) = found;
  });
  tile.write(output);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    scatter_tiles(Maps<const T> grad, Maps<const int32_t> places, Regions<A> regions, Maps<A> sums) {
  __shared__ Tile<A> tile;
  tile.prepare(grad, 1, [](const TilePlace&) {});
  tile.for_each_packet([&](int bin, int packet) {
    const auto found = *reinterpret_cast<const PlacePacket*>(places_at<A>(places, tile, bin, packet));
    Packet<A, kTilePacket> bits;
    for (int c = 0; c < kTilePacket; ++c) bits[c] = bit_cast<A>(Place<A>(found[c]));
    tile.set(bin, packet, bits);
  });
  __syncthreads();
  const int64_t image = regions.image(tile.item);
  tile.for_each_element(grad, [&](A bits, const T& share, int, int channel) {
    add_at(sums, image, channel, int32_t(bit_cast<Place<A>>(bits)), A(share));
  });
}

template <class T, class A = Acc<T>>
__global__ void pool_elements(Maps<const T> input, Regions<A> regions, Maps<T> output, Maps<int32_t> places) {
  if (thread_index() >= output.numel()) return;
  const auto [item, channel, y, x] = element_at(thread_index(), output);
  const int64_t image = regions.image(item);
  const Span rows = image < 0 ? Span::none() : bin_rows(regions, item, y);
  const auto largest =
      search<1>(input, input.at(greater<int64_t>(image, 0), channel), rows, bin_columns(regions, item, x));
  output.data[thread_index()] = T(largest.values[0]);
  if (places.data) *places.at(item, channel, y, x) = int32_t(bit_cast<Place<A>>(largest.places[0]));
}

template <class T, class A = Acc<T>>
__global__ void scatter_elements(Maps<const T> grad, Maps<const int32_t> places, Regions<A> regions,
                                 Maps<A> sums) {
  if (thread_index() >= grad.numel()) return;
  const auto [item, channel, y, x] = element_at(thread_index(), grad);
  add_at(sums, regions.image(item), channel, *places.at(item, channel, y, x), A(grad.data[thread_index()]));
}

}  // namespace

Out roi_pool(Context& context, const In& input, const In& rois, double scale, bool locate,
             const Out& output) {
  const Out found = context.output<int32_t>({locate ? output.numel : 0});
  const auto places = as_maps(locate ? found.data<int32_t>() : nullptr, output);
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto regions = regions_of<Acc<T>>(input, rois, output, scale);
    const auto maps = input.maps<T>();
    const auto pooled = output.maps<T>();
    if (tiles_pay(maps, output)) {
      launch(context, locate ? pool_tiles<T, true> : pool_tiles<T, false>, Tile<Acc<T>>::blocks(pooled),
             kBlock, with_packets<kTilePacket>(context, maps), regions, pooled, places);
    } else {
      launch_threads(context, pool_elements<T>, output.numel, maps, regions, pooled, places);
    }
  });
  return found;
}

void roi_pool_backward(Context& context, const In& grad, const In& found, const In& rois, double scale,
                       const Out& grad_input) {
  const auto places = as_maps(found.data<int32_t>(), grad);
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto regions = regions_of<Acc<T>>(grad_input, rois, grad, scale);
    const auto pooled = grad.maps<T>();
    accumulate_into<1>(context, grad_input.maps<T>(), [&](const Maps<Acc<T>>& sums) {
      if (pooled.channels >= kFewestForTiles && pooled.channels % kTilePacket == 0) {
        launch(context, scatter_tiles<T>, Tile<Acc<T>>::blocks(pooled), kBlock, pooled, places, regions,
               sums);
      } else {
        launch_threads(context, scatter_elements<T>, grad.numel, pooled, places, regions, sums);
      }
    });
  });
}

}  // namespace mmf
