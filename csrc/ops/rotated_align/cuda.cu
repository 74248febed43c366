// Tiles for many channels, and else a thread for each element. In a tile, a warp's lanes share their bin, so
// finding its pixels costs once for all their channels.
#include <mmf/cuda_tiles.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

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

constexpr int kTurnedChannels = 64;

// A block has a run of one RoI's channels, and a warp one of them at a time.
template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    turn_channels(Maps<const T> pooled, const A* rois, int32_t orientations, bool transposed,
                  Maps<T> output) {
  const auto runs = unsigned(ceil_div(pooled.channels, kTurnedChannels));
  const int64_t r = blockIdx.x / runs, begin = int64_t(blockIdx.x % runs) * kTurnedChannels;
  const int64_t end = lesser(begin + kTurnedChannels, pooled.channels);
  const Turn<A> turn(rois[6 * r + 5], orientations, transposed);
  for (int64_t c = begin + threadIdx.x / kWarp; c < end; c += kBlock / kWarp) {
    const T *first = pooled.at(r, turn.source(c, 0)), *second = pooled.at(r, turn.source(c, 1));
    for (int64_t i = threadIdx.x % kWarp; i < pooled.height * pooled.width; i += kWarp)
      output.at(r, c)[i] = T(turn.mix(A(first[i]), A(second[i])));
  }
}

}  // namespace

void roi_align_rotated(Context& context, const In& input, const In& rois, double scale,
                       int64_t sampling_ratio, bool aligned, bool clockwise, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const RotatedRois<Acc<T>> sampler(input, rois, output, scale, sampling_ratio, aligned, clockwise);
    gather<T>(context, input, sampler, output);
  });
}

void roi_align_rotated_backward(Context& context, const In& grad, const In& input, const In& rois,
                                double scale, int64_t sampling_ratio, bool aligned, bool clockwise,
                                const Out& grad_input) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    const RotatedRois<Acc<T>> sampler(input, rois, grad, scale, sampling_ratio, aligned, clockwise);
    scatter<T>(context, grad, sampler, grad_input);
  });
}

void turn_orientations(Context& context, const In& pooled, const In& rois, int64_t orientations,
                       bool transposed, const Out& output) {
  dispatch(pooled.dtype, [&](auto zero) {
    using T = decltype(zero);
    launch(context, turn_channels<T>, pooled.size[0] * ceil_div(pooled.size[1], kTurnedChannels), kBlock,
           pooled.maps<T>(), rois.data<Acc<T>>(), int32_t(orientations), transposed, output.maps<T>());
  });
}

void rotated_feature_align(Context& context, const In& input, const In& boxes, double scale,
                           bool with_corners, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    gather<T>(context, input, BoxedImages<Acc<T>>(boxes, scale, with_corners), output);
  });
}

void rotated_feature_align_backward(Context& context, const In& grad, const In& boxes, double scale,
                                    bool with_corners, const Out& grad_input) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    scatter<T>(context, grad, BoxedImages<Acc<T>>(boxes, scale, with_corners), grad_input);
  });
}

}  // namespace mmf
