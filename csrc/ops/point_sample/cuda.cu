// A block has a tile of points by channels. Its lanes lie along the channels of a channels-last map, and
// shared memory turns the tile to and from the samples' order.
#include <mmf/cuda_layout.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kPacket = 4;
constexpr int kTilePoints = kWarp, kTileChannels = kWarp * kPacket;

// Channel c of a packet is in layer c, and rows are padded, so that neither order meets a bank twice.
template <class A>
using TileValues = A[kPacket][kWarp][kTilePoints + 1];

struct PointTile {
  int64_t image, first_point, first_channel, count, channels;

  static int64_t blocks(int64_t batch, int64_t count, int64_t channels) {
    return batch * ceil_div(count, kTilePoints) * ceil_div(channels, kTileChannels);
  }

  __device__ PointTile(int64_t count, int64_t channels) : count(count), channels(channels) {
    const auto across = unsigned(ceil_div(channels, kTileChannels)),
               down = unsigned(ceil_div(count, kTilePoints));
    first_channel = int64_t(blockIdx.x % across) * kTileChannels;
    first_point = int64_t(blockIdx.x / across % down) * kTilePoints;
    image = blockIdx.x / across / down;
  }

  // Calls visit(point, packet), both counted within the tile, with lanes along the packets.
  template <class Visit>
  __device__ __forceinline__ void for_each_packet(const Visit& visit) const {
    const int packet = threadIdx.x % kWarp;
    if (first_channel + packet * kPacket >= channels) return;
    for (int i = threadIdx.x / kWarp; i < kTilePoints && first_point + i < count; i += kBlock / kWarp)
      visit(i, packet);
  }

  // Calls visit(shared value, element of `samples`), with lanes along the points.
  template <class A, class T, class Visit>
  __device__ __forceinline__ void for_each_element(TileValues<A>& values, T* samples,
                                                   const Visit& visit) const {
    const int i = threadIdx.x % kWarp, held = int(lesser<int64_t>(kTileChannels, channels - first_channel));
    if (first_point + i >= count) return;
    samples += (image * channels + first_channel) * count + first_point + i;
#pragma unroll 4
    for (int c = threadIdx.x / kWarp; c < held; c += kBlock / kWarp) {
      visit(values[c % kPacket][c / kPacket][i], samples[c * count]);
    }
  }
};

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) sample_tiles(Maps<const T> input, Points<A> points, T* output) {
  __shared__ TileValues<A> values;
  const PointTile tile(points.count, input.channels);
  tile.for_each_packet([&](int i, int packet) {
    Packet<A, kPacket> sum = {};
    points.for_each_pixel(tile.image, tile.first_point + i, [&](int32_t y, int32_t x, A weight) {
      add(sum, weight, load<kPacket>(input.at(tile.image, tile.first_channel + packet * kPacket, y, x)));
    });
    for (int c = 0; c < kPacket; ++c) values[c][packet][i] = sum[c];
  });
  __syncthreads();
  tile.for_each_element(values, output, [](const A& value, T& element) { element = T(value); });
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) scatter_tiles(const T* grad, Points<A> points, Maps<A> sums) {
  __shared__ TileValues<A> values;
  const PointTile tile(points.count, sums.channels);
  tile.for_each_element(values, grad, [](A& value, const T& element) { value = A(element); });
  __syncthreads();
  tile.for_each_packet([&](int i, int packet) {
    Packet<A, kPacket> share;
    for (int c = 0; c < kPacket; ++c) share[c] = values[c][packet][i];
    points.for_each_pixel(tile.image, tile.first_point + i, [&](int32_t y, int32_t x, A weight) {
      atomic_add(sums.at(tile.image, tile.first_channel + packet * kPacket, y, x), weight, share);
    });
  });
}

}  // namespace

void point_sample(Context& context, const In& input, const In& points, bool align_corners,
                  const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Points<Acc<T>> places(points, input, align_corners);
    launch(context, sample_tiles<T>, PointTile::blocks(input.size[0], places.count, input.size[1]), kBlock,
           with_packets<kPacket>(context, input.maps<T>()), places, output.data<T>());
  });
}

void point_sample_backward(Context& context, const In& grad, const In& points, bool align_corners,
                           const Out& grad_input) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Points<Acc<T>> places(points, grad_input, align_corners);
    accumulate_into<kPacket>(context, grad_input.maps<T>(), [&](const Maps<Acc<T>>& sums) {
      launch(context, scatter_tiles<T>, PointTile::blocks(sums.batch, places.count, sums.channels), kBlock,
             grad.data<T>(), places, sums);
    });
  });
}

}  // namespace mmf
