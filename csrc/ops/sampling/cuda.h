// CUDA kernels for the samplers of cpu.h, which here also choose kTileRows and kTileColumns.
//
// Tiles for many channels, and else a thread for each element. In a tile, a warp's lanes share their bin, so
// finding its pixels costs once for all their channels.
#pragma once

#include <mmf/cuda_tiles.h>

namespace mmf::cuda {

template <class A, class Sampler>
struct ItemTile : Tile<A, Sampler::kTileRows, Sampler::kTileColumns> {
  typename Sampler::Item described;

  template <class T>
  __device__ __forceinline__ void describe(const Sampler& sampler, const Maps<T>& pooled) {
    this->prepare(pooled, 1, [&](const TilePlace& place) { described = sampler[place.item]; });
  }

  // Calls visit(pointer, weight) for a packet of each pixel in a bin.
  template <class T, class Visit>
  __device__ __forceinline__ void for_each_pixel(const Maps<T>& maps, int bin, int packet,
                                                 const Visit& visit) const {
    T* pixels = maps.at(described.image, this->channel_of(packet));
    described.for_each_pixel(this->first_y + bin / this->width, this->first_x + bin % this->width,
                             [&](int32_t y, int32_t x, A weight) {
                               visit(pixels + y * maps.row_stride + x * maps.column_stride, weight);
                             });
  }
};

template <class T, class Sampler, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) gather_tiles(Maps<const T> input, Sampler sampler, Maps<T> output) {
  __shared__ ItemTile<A, Sampler> tile;
  tile.describe(sampler, output);
  tile.for_each_packet([&](int bin, int packet) {
    Packet<A, kTilePacket> sum = {};
    tile.for_each_pixel(input, bin, packet,
                        [&](const T* pixel, A weight) { add(sum, weight, load<kTilePacket>(pixel)); });
    tile.set(bin, packet, sum);
  });
  tile.write(output);
}

template <class T, class Sampler, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) scatter_tiles(Maps<const T> grad, Sampler sampler, Maps<A> sums) {
  __shared__ ItemTile<A, Sampler> tile;
  tile.describe(sampler, grad);
  tile.read(grad);
  tile.for_each_packet([&](int bin, int packet) {
    const auto share = tile.get(bin, packet);
    tile.for_each_pixel(sums, bin, packet, [&](A* pixel, A weight) { atomic_add(pixel, weight, share); });
  });
}

template <class T, class Sampler, class A = Acc<T>>
__global__ void gather_elements(Maps<const T> input, Sampler sampler, Maps<T> output) {
  if (thread_index() >= output.numel()) return;
  const Element element = element_at(thread_index(), output);
  const auto item = sampler[element.item];
  A sum = 0;
  item.for_each_pixel(element.y, element.x, [&](int32_t y, int32_t x, A weight) {
    sum += weight * A(*input.at(item.image, element.channel, y, x));
  });
  output.data[thread_index()] = T(sum);
}

template <class T, class Sampler, class A = Acc<T>>
__global__ void scatter_elements(Maps<const T> grad, Sampler sampler, Maps<A> sums) {
  if (thread_index() >= grad.numel()) return;
  const Element element = element_at(thread_index(), grad);
  const auto item = sampler[element.item];
  const A share = A(grad.data[thread_index()]);
  item.for_each_pixel(element.y, element.x, [&](int32_t y, int32_t x, A weight) {
    atomicAdd(sums.at(item.image, element.channel, y, x), weight * share);
  });
}

template <class T, class Sampler>
void gather(Context& context, const In& input, const Sampler& sampler, const Out& output) {
  const auto maps = input.maps<T>();
  const auto pooled = output.maps<T>();
  if (tiles_pay(maps, output)) {
    launch(context, gather_tiles<T, Sampler>, ItemTile<Acc<T>, Sampler>::blocks(pooled), kBlock,
           with_packets<kTilePacket>(context, maps), sampler, pooled);
  } else {
    launch_threads(context, gather_elements<T, Sampler>, output.numel, maps, sampler, pooled);
  }
}

template <class T, class Sampler>
void scatter(Context& context, const In& grad, const Sampler& sampler, const Out& grad_input) {
  const auto pooled = grad.maps<T>();
  const auto target = grad_input.maps<T>();
  if (tiles_pay(target, grad)) {
    accumulate_into<kTilePacket>(context, target, [&](const Maps<Acc<T>>& sums) {
      launch(context, scatter_tiles<T, Sampler>, ItemTile<Acc<T>, Sampler>::blocks(pooled), kBlock, pooled,
             sampler, sums);
    });
  } else {
    accumulate_into<1>(context, target, [&](const Maps<Acc<T>>& sums) {
      launch_threads(context, scatter_elements<T, Sampler>, grad.numel, pooled, sampler, sums);
    });
  }
}

}  // namespace mmf::cuda
