// Channels-last copies of feature maps, in which a warp samples a pixel with coalesced 16-byte accesses.
#pragma once

#include <mmf/cuda.h>

namespace mmf::cuda {

// Whether every pixel's channels can be read in aligned packets of N.
template <int N, class T>
bool has_packets(const Maps<T>& maps) {
  return maps.channel_stride == 1 && is_aligned<N>(maps.data) &&
         (maps.channels | maps.batch_stride | maps.row_stride | maps.column_stride) % N == 0;
}

// Uninitialised channels-last maps with the shape of `like`.
template <class T, class Other>
Maps<T> scratch_channels_last(Context& context, const Maps<Other>& like) {
  const int64_t row = like.width * like.channels;
  T* data = context.scratch<T>(like.numel());
  return {data, like.batch, like.channels, like.height, like.width, like.height * row, 1, row, like.channels};
}

namespace detail {

constexpr int kTile = 64;

// Visits a tile of channels by pixels, with neighbouring threads along whichever the maps keep adjacent.
template <class T, class Visit>
__device__ __forceinline__ void for_each_in_tile(const Maps<T>& maps, const Visit& visit) {
  const int64_t pixels = maps.height * maps.width;
  const auto channel_tiles = unsigned(ceil_div(maps.channels, kTile));
  const auto pixel_tiles = unsigned(ceil_div(pixels, kTile));
  const int64_t first_channel = int64_t(blockIdx.x % channel_tiles) * kTile;
  const int64_t first_pixel = int64_t(blockIdx.x / channel_tiles % pixel_tiles) * kTile;
  T* image = maps.at(blockIdx.x / channel_tiles / pixel_tiles, 0);
  const bool rows_adjoin = maps.row_stride == maps.width * maps.column_stride;
  const bool along_channels = maps.channel_stride == 1;
#pragma unroll
  for (int step = 0; step < kTile * kTile / kBlock; ++step) {
    const int inner = threadIdx.x % kTile, outer = threadIdx.x / kTile + step * (kBlock / kTile);
    const int c = along_channels ? inner : outer, p = along_channels ? outer : inner;
    const int64_t channel = first_channel + c, pixel = first_pixel + p;
    if (channel >= maps.channels || pixel >= pixels) continue;
    int64_t offset = pixel * maps.column_stride;
    if (!rows_adjoin) offset = pixel / maps.width * maps.row_stride + pixel % maps.width * maps.column_stride;
    visit(c, p, image[channel * maps.channel_stride + offset]);
  }
}

template <class From, class To>
__global__ void __launch_bounds__(kBlock) copy_tiles(Maps<const From> source, Maps<To> target) {
  __shared__ Acc<From> tile[kTile][kTile + 1];
  for_each_in_tile(source, [&](int c, int p, const From& element) { tile[c][p] = Acc<From>(element); });
  __syncthreads();
  for_each_in_tile(target, [&](int c, int p, To& element) { element = To(tile[c][p]); });
}

}  // namespace detail

// Copies between maps of one shape and any strides and element types.
template <class From, class To>
void copy_maps(Context& context, const Maps<const From>& source, const Maps<To>& target) {
  const int64_t tiles =
      ceil_div(source.channels, detail::kTile) * ceil_div(source.height * source.width, detail::kTile);
  launch(context, detail::copy_tiles<From, To>, source.batch * tiles, kBlock, source, target);
}

// The maps themselves if they can be read in packets of N, else a copy. N must divide the channels.
template <int N, class T>
Maps<const T> with_packets(Context& context, const Maps<const T>& maps) {
  if (has_packets<N>(maps)) return maps;
  const Maps<T> copy = scratch_channels_last<T>(context, maps);
  copy_maps(context, maps, copy);
  return copy.as_const();
}

// Calls scatter(sums), which adds into zeroed maps of the accumulation type, and leaves the sums in `target`.
// They can be addressed in packets of N, which must divide the channels. `target` must be dense.
template <int N, class T, class Scatter>
void accumulate_into(Context& context, const Maps<T>& target, const Scatter& scatter) {
  if constexpr (std::is_same_v<T, Acc<T>>) {
    if (N == 1 || has_packets<N>(target)) {
      fill_zero(context, target.data, target.numel());
      return scatter(target);
    }
  }
  const Maps<Acc<T>> sums = scratch_channels_last<Acc<T>>(context, target);
  fill_zero(context, sums.data, sums.numel());
  scatter(sums);
  copy_maps(context, sums.as_const(), target);
}

}  // namespace mmf::cuda
