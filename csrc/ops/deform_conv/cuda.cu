// Python walks over the output in tiles and multiplies; these kernels go between the input and a tile's
// columns. A few lanes of a warp share one sample, and lie along its channels.
//
// `input`, `columns` and `grad_input` are dense and channels-last. `columns` is (images, C * taps, rows, w),
// from `first_image` and `first_row` on, and its channels are ordered by group, tap, and channel within the
// group.
#include <mmf/bind.h>
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kPacket = 4;
constexpr int kMostLaneBits = 4;

template <class T, class A = Acc<T>>
struct Tile {
  Deformation<A> conv;
  const T* input;
  T* columns;
  int64_t first_image;
  int32_t first_row, rows, channels;
  uint32_t samples;
  int lane_bits;

  Tile(const Deformation<A>& conv, const In& input, int64_t first_image, int64_t first_row,
       const Out& columns)
      : conv(conv),
        input(input.maps<T>().data),
        columns(columns.maps<T>().data),
        first_image(first_image),
        first_row(first_row),
        rows(columns.size[2]),
        channels(input.size[1]) {
    const int64_t count = columns.numel / conv.deform_channels;
    require(count <= INT32_MAX, "one row of the output takes ", count, " samples; the limit is ", INT32_MAX);
    samples = count;
    const int packets = conv.deform_channels / (has_packets() ? kPacket : 1);
    for (lane_bits = 0; lane_bits < kMostLaneBits && 2 << lane_bits <= packets;) ++lane_bits;
  }

  bool has_packets() const {
    return (conv.deform_channels | conv.group_channels) % kPacket == 0 && is_aligned<kPacket>(input) &&
           is_aligned<kPacket>(columns);
  }
  int64_t threads() const { return int64_t(samples) << lane_bits; }
};

// A thread's share of one sample, in packets of N channels.
template <class T, int N, class A = Acc<T>>
struct Share {
  bool exists, leads;
  Slots slots;
  Sample<A> sample;
  int64_t corners[4];  // Of channel 0, in the input.
  T* column;
  uint32_t tap, begin, end;

  __device__ __forceinline__ explicit Share(const Tile<T>& tile) {
    const Deformation<A>& conv = tile.conv;
    const uint32_t lane = threadIdx.x & ((1 << tile.lane_bits) - 1);
    uint32_t rest = uint32_t(thread_index() >> tile.lane_bits);
    exists = rest < tile.samples, leads = exists && lane == 0;
    if (!exists) rest = 0;
    const auto take = [&](uint32_t size) {
      const uint32_t taken = rest % size;
      rest /= size;
      return taken;
    };
    const uint32_t deform_group = take(conv.deform_groups);
    tap = take(conv.taps);
    column = tile.columns + int64_t(rest) * conv.taps * tile.channels;
    const int32_t x = take(conv.x.output_size), y = tile.first_row + take(tile.rows);
    const int64_t image = tile.first_image + rest;

    slots = conv.slots(image, deform_group, tap, y * conv.x.output_size + x);
    sample = conv.sample(slots, y, x, tap / conv.x.taps, tap % conv.x.taps);
    for (int i = 0; i < 4; ++i) {
      corners[i] = (image * conv.y.size * conv.x.size + sample.pixel(i, conv.x.size)) * tile.channels;
    }
    begin = deform_group * conv.deform_channels + lane * N;
    end = exists ? (deform_group + 1) * conv.deform_channels : 0;
  }

  // Calls visit(channel, its place in the column, the four corners), and stores the sample there after it.
  template <class Visit>
  __device__ __forceinline__ void fill_column(const Tile<T>& tile, const Visit& visit) const {
    const uint32_t group_channels = tile.conv.group_channels;
#pragma unroll 2
    for (uint32_t c = begin; c < end; c += N << tile.lane_bits) {
      const uint32_t group = c < group_channels ? 0 : c / group_channels;
      T* place = column + int64_t(group * (tile.conv.taps - 1) + tap) * group_channels + c;
      Packet<A, N> values[4] = {}, sum = {};
      if (sample.inside()) {
        for (int i = 0; i < 4; ++i) values[i] = load<N>(tile.input + corners[i] + c);
        visit(c, place, values);
      }
      for (int i = 0; i < 4; ++i) add(sum, sample.weight(i), values[i]);
      store<N>(place, sum);
    }
  }
};

template <class T, int N>
__global__ void __launch_bounds__(kBlock) gather(const Tile<T> tile) {
  Share<T, N>(tile).fill_column(tile, [](uint32_t, const T*, const Packet<Acc<T>, N>*) {});
}

template <class T, int N, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    scatter(const Tile<T> tile, A* grad_input, A* grad_offset, A* grad_mask) {
  const Share<T, N> share(tile);
  A dots[4] = {};
  share.fill_column(tile, [&](uint32_t c, const T* place, const Packet<A, N>* values) {
    const Packet<A, N> grad = load<N>(place);
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < N; ++j) dots[i] += values[i][j] * grad[j];
      const A weight = share.sample.weight(i);
      if (grad_input && weight != 0) atomic_add(grad_input + share.corners[i] + c, weight, grad);
    }
  });
  const auto own = share.sample.gradient(dots);
  const int lanes = 1 << tile.lane_bits;
  const A y = warp_sum(own.y, lanes), x = warp_sum(own.x, lanes), mask = warp_sum(own.mask, lanes);
  if (share.leads && grad_offset) grad_offset[share.slots.y] = y, grad_offset[share.slots.x] = x;
  if (share.leads && grad_mask) grad_mask[share.slots.mask] = mask;
}

// Fills `columns`. Only the shape of `weight` is read.
void deform_conv_gather(Context& context, const In& input, const In& offset, const In& mask, const In& weight,
                        int64_t stride_y, int64_t stride_x, int64_t padding_y, int64_t padding_x,
                        int64_t dilation_y, int64_t dilation_x, int64_t first_image, int64_t first_row,
                        const Out& columns) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Tile<T> tile(
        {input, offset, mask, weight, stride_y, stride_x, padding_y, padding_x, dilation_y, dilation_x},
        input, first_image, first_row, columns);
    launch_threads(context, tile.has_packets() ? gather<T, kPacket> : gather<T, 1>, tile.threads(), tile);
  });
}

// `columns` holds their gradient, and afterwards the columns themselves. The other gradients are in the
// accumulation type, or None: `grad_input` is added to, and the tile's part of the other two is filled.
void deform_conv_scatter(Context& context, const In& input, const In& offset, const In& mask,
                         const In& weight, int64_t stride_y, int64_t stride_x, int64_t padding_y,
                         int64_t padding_x, int64_t dilation_y, int64_t dilation_x, int64_t first_image,
                         int64_t first_row, const Out& columns, const Out& grad_input, const Out& grad_offset,
                         const Out& grad_mask) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const Tile<T> tile(
        {input, offset, mask, weight, stride_y, stride_x, padding_y, padding_x, dilation_y, dilation_x},
        input, first_image, first_row, columns);
    launch_threads(context, tile.has_packets() ? scatter<T, kPacket> : scatter<T, 1>, tile.threads(), tile,
                   grad_input ? grad_input.maps<A>().data : nullptr, grad_offset.data<A>(),
                   grad_mask.data<A>());
  });
}

MMF_BIND(deform_conv_gather);
MMF_BIND(deform_conv_scatter);

}  // namespace
}  // namespace mmf
