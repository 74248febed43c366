// A tile is the four sides of eight boxes. Backward, it first finds its maxima with lanes along the channels,
// and then adds the gradients with lanes along the boxes, whose maxima lie close together in NCHW.
#include <mmf/cuda_tiles.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kTileBoxes = 8;

// The two rows or columns of some channels that a border runs between.
template <class T>
struct Track {
  T *low, *high;
  int64_t stride;

  template <class A>
  __device__ Track(const Maps<T>& maps, const Border<A>& border, int64_t image, int side, int64_t channel) {
    T* pixels = maps.at(image, maps.channels / kSides * side + channel);
    const int64_t apart = border.horizontal ? maps.row_stride : maps.column_stride;
    low = pixels + border.across.low * apart, high = pixels + border.across.high * apart;
    stride = border.horizontal ? maps.column_stride : maps.row_stride;
  }

  // Calls visit(pixel, weight) for the corners of a sample.
  template <class A, class Visit>
  __device__ __forceinline__ void for_each_corner(const Lerp<A>& across, const Lerp<A>& along,
                                                  const Visit& visit) const {
    visit(low + along.low * stride, across.low_weight * along.low_weight);
    visit(low + along.high * stride, across.low_weight * along.high_weight);
    visit(high + along.low * stride, across.high_weight * along.low_weight);
    visit(high + along.high * stride, across.high_weight * along.high_weight);
  }
};

// The places of the result are positions along the border.
template <int N, class T, class A>
__device__ __forceinline__ Largest<A, N> search(const Maps<const T>& input, const Border<A> border,
                                                int64_t image, int side, int64_t channel) {
  if (!border.across.inside) return {A(0), border.start};
  const Track<const T> track(input, border, image, side, channel);
  Largest<A, N> largest(A(-INFINITY), border.start);
  border.for_each_position([&](A position) {
    const Lerp<A> along = border.along(position);
    Packet<A, N> sample = {};
    if (along.inside) {
      track.for_each_corner(border.across, along,
                            [&](const T* pixel, A weight) { add(sample, weight, load<N>(pixel)); });
    }
    largest.take(sample, position);
  });
  return largest;
}

template <class A>
__device__ __forceinline__ void scatter(const Maps<A>& sums, const Border<A> border, int64_t image, int side,
                                        int64_t channel, A position, A grad) {
  const Lerp<A> along = border.along(position);
  if (!(border.across.inside && along.inside)) return;
  Track<A>(sums, border, image, side, channel).for_each_corner(border.across, along, [&](A* pixel, A weight) {
    atomicAdd(pixel, weight * grad);
  });
}

template <class A>
struct BorderTile : Tile<A, kTileBoxes, kSides> {
  Border<A> borders[kTileBoxes * kSides];

  // Fills the tile with the maxima, or with their places.
  template <bool kPlaces, class T, class Pooled>
  __device__ __forceinline__ void fill(const Maps<const T>& input, const Borders<A>& all,
                                       const Pooled& pooled) {
    this->prepare(pooled, kTileBoxes * kSides, [&](const TilePlace& place) {
      const int box = threadIdx.x / kSides, side = threadIdx.x % kSides;
      if (box < place.height) borders[threadIdx.x] = all(place.item, place.first_y + box, side);
    });
    this->for_each_packet([&](int bin, int packet) {
      const auto largest =
          search<kTilePacket>(input, borders[bin], this->item, bin % kSides, this->channel_of(packet));
      this->set(bin, packet, kPlaces ? largest.places : largest.values);
    });
  }
};

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    pool_tiles(Maps<const T> input, Borders<A> borders, Maps<T> output) {
  __shared__ BorderTile<A> tile;
  tile.template fill<false>(input, borders, output);
  tile.write(output);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    scatter_tiles(Maps<const T> grad, Maps<const T> input, Borders<A> borders, Maps<A> sums) {
  __shared__ BorderTile<A> tile;
  tile.template fill<true>(input, borders, grad);
  __syncthreads();
  tile.for_each_element(grad, [&](A position, const T& share, int bin, int channel) {
    scatter(sums, tile.borders[bin], tile.item, bin % kSides, channel, position, A(share));
  });
}

template <class T, class A = Acc<T>>
__global__ void pool_elements(Maps<const T> input, Borders<A> borders, Maps<T> output) {
  if (thread_index() >= output.numel()) return;
  const auto [image, channel, box, side] = element_at(thread_index(), output);
  output.data[thread_index()] =
      T(search<1>(input, borders(image, box, side), image, side, channel).values[0]);
}

template <class T, class A = Acc<T>>
__global__ void scatter_elements(Maps<const T> grad, Maps<const T> input, Borders<A> borders, Maps<A> sums) {
  if (thread_index() >= grad.numel()) return;
  const auto [image, channel, box, side] = element_at(thread_index(), grad);
  const Border<A> border = borders(image, box, side);
  const A position = search<1>(input, border, image, side, channel).places[0];
  scatter(sums, border, image, side, channel, position, A(grad.data[thread_index()]));
}

}  // namespace

void border_align(Context& context, const In& input, const In& boxes, int64_t pool_size, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Borders<Acc<T>> borders(input, boxes, pool_size);
    const auto maps = input.maps<T>();
    const auto pooled = output.maps<T>();
    if (tiles_pay(maps, output)) {
      launch(context, pool_tiles<T>, BorderTile<Acc<T>>::blocks(pooled), kBlock,
             with_packets<kTilePacket>(context, maps), borders, pooled);
    } else {
      launch_threads(context, pool_elements<T>, output.numel, maps, borders, pooled);
    }
  });
}

void border_align_backward(Context& context, const In& grad, const In& input, const In& boxes,
                           int64_t pool_size, const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Borders<Acc<T>> borders(input, boxes, pool_size);
    const auto maps = input.maps<T>(), pooled = grad.maps<T>();
    accumulate_into<1>(context, grad_input.maps<T>(), [&](const Maps<Acc<T>>& sums) {
      if (tiles_pay(maps, grad)) {
        launch(context, scatter_tiles<T>, BorderTile<Acc<T>>::blocks(pooled), kBlock, pooled,
               with_packets<kTilePacket>(context, maps), borders, sums);
      } else {
        launch_threads(context, scatter_elements<T>, grad.numel, pooled, maps, borders, sums);
      }
    });
  });
}

}  // namespace mmf
