// A team of neighbouring lanes has one head of one query, with its lanes along the channels. A block has
// consecutive queries of the same head: they sample near each other, and so find most pixels in the L1 cache.
//
// Each lane locates a different sample and leaves its corners in shared memory; then the whole team visits
// them in turn. A level that does not lie within `value` is never sampled.
#include <mmf/bilinear.h>
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class A>
struct alignas(16) Corners {
  int32_t keys[4];  // Negative outside the level.
  A weights[4];
};

template <class A>
struct Sample {
  Corners<A> corners = {{-1, -1, -1, -1}, {}};
  Lerp<A> y = {}, x = {};
  A y_scale = 0, x_scale = 0;  // From a slope for each pixel to the location's gradient.
};

template <class A>
__device__ __forceinline__ Sample<A> locate(const Attention<A>& call, int64_t slot, int32_t index) {
  const int64_t sample = slot * call.samples() + index;
  const A location_x = call.locations[2 * sample], location_y = call.locations[2 * sample + 1];
  const A weight = call.weights[sample];
  const int32_t level = index / call.points;
  const auto height = int32_t(call.shapes[2 * level]), width = int32_t(call.shapes[2 * level + 1]);
  const auto start = int32_t(call.starts[level]);
  if (!call.lies_in_value(level) || height == 0 || width == 0) return {};
  const auto y = lerp_padded(pixel_position(location_y, A(height)), height);
  const auto x = lerp_padded(pixel_position(location_x, A(width)), width);
  if (!(y.inside && x.inside)) return {};

  Corners<A> corners;
  for (int corner = 0; corner < 4; ++corner) {
    const bool lower = corner / 2, right = corner % 2;
    const bool exists =
        (lower ? y.high_slope : y.low_slope) != 0 && (right ? x.high_slope : x.low_slope) != 0;
    corners.keys[corner] = exists ? start + (lower ? y.high : y.low) * width + (right ? x.high : x.low) : -1;
  }
  weigh_corners(y, x, weight, corners.weights);
  return {corners, y, x, weight * A(height), weight * A(width)};
}

// The smallest power of two, up to a warp, that gives each lane one packet of channels.
int team_size(int32_t packets) {
  int lanes = 1;
  while (lanes < lesser(packets, kWarp)) lanes *= 2;
  return lanes;
}

template <class A>
int64_t count_blocks(const Attention<A>& call, int lanes) {
  return call.batch * ceil_div(call.queries, kBlock / lanes) * call.heads;
}

// A thread's share of the work. Teams past the last query keep in step, but touch no global memory.
struct Member {
  int lane;
  bool has_query;
  int64_t slot, value_offset;

  template <class A>
  __device__ Member(const Attention<A>& call, int lanes) : lane(threadIdx.x % lanes) {
    const unsigned teams = kBlock / lanes, runs = unsigned(ceil_div(call.queries, teams));
    const unsigned head = blockIdx.x % call.heads, run = blockIdx.x / call.heads, image = run / runs;
    const int64_t query = int64_t(run % runs) * teams + threadIdx.x / lanes;
    has_query = query < call.queries;
    slot = call.slot(image, query, head);
    value_offset = call.value_offset(image, 0, head);
  }
};

// Locates this lane's sample of those from `first` on, and publishes its corners to the team.
template <class A>
__device__ __forceinline__ Sample<A> share_sample(const Attention<A>& call, const Member& me, int32_t first,
                                                  Corners<A>* team) {
  const bool exists = me.has_query && first + me.lane < call.samples();
  const Sample<A> sample = exists ? locate(call, me.slot, first + me.lane) : Sample<A>{};
  __syncwarp();
  team[me.lane] = sample.corners;
  __syncwarp();
  return sample;
}

// All four loads start before any is used.
template <int N, class T>
__device__ __forceinline__ void load_corners(const T* channels, int32_t stride, const int32_t (&keys)[4],
                                             Packet<T, N> (&pixels)[4]) {
  for (int corner = 0; corner < 4; ++corner) {
    pixels[corner] = {};
    if (keys[corner] >= 0) {
      pixels[corner] = *reinterpret_cast<const Packet<T, N>*>(channels + int64_t(keys[corner]) * stride);
    }
  }
}

template <int N, class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    gather(Attention<A> call, int lanes, const T* __restrict__ value, T* __restrict__ output) {
  __shared__ Corners<A> shared[kBlock];
  const Member me(call, lanes);
  Corners<A>* team = shared + (threadIdx.x - me.lane);
  const int32_t stride = call.heads * call.channels;

  for (int32_t first_channel = 0; first_channel < call.channels; first_channel += lanes * N) {
    const int32_t channel = first_channel + me.lane * N;
    const T* channels = value + me.value_offset + channel;
    Packet<A, N> sum = {};
    for (int32_t first = 0; first < call.samples(); first += lanes) {
      share_sample(call, me, first, team);
      const int count = channel < call.channels ? lesser(lanes, call.samples() - first) : 0;
#pragma unroll 2
      for (int i = 0; i < count; ++i) {
        const Corners<A> corners = team[i];
        Packet<T, N> pixels[4];
        load_corners(channels, stride, corners.keys, pixels);
        for (int corner = 0; corner < 4; ++corner) {
          add(sum, corners.weights[corner], load<N>(pixels[corner].values));
        }
      }
    }
    if (me.has_query && channel < call.channels) store(output + me.slot * call.channels + channel, sum);
  }
}

// `sums` or `grad_weights` may be null.
template <int N, class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    scatter(Attention<A> call, int lanes, const T* __restrict__ grad, const T* __restrict__ value,
            A* __restrict__ sums, A* __restrict__ grad_locations, A* __restrict__ grad_weights) {
  __shared__ Corners<A> shared[kBlock];
  const Member me(call, lanes);
  Corners<A>* team = shared + (threadIdx.x - me.lane);
  const int32_t stride = call.heads * call.channels;

  for (int32_t first = 0; first < call.samples(); first += lanes) {
    const Sample<A> own = share_sample(call, me, first, team);
    const int count = lesser(lanes, call.samples() - first);
    A own_dots[4] = {};  // Of `grad` with each corner of this lane's sample.
    for (int i = 0; i < count; ++i) {
      const Corners<A> corners = team[i];
      A dots[4] = {};
#pragma unroll 1
      for (int32_t channel = me.lane * N; me.has_query && channel < call.channels; channel += lanes * N) {
        const Packet<A, N> share = load<N>(grad + me.slot * call.channels + channel);
        Packet<T, N> pixels[4] = {};
        if (grad_weights) load_corners(value + me.value_offset + channel, stride, corners.keys, pixels);
        for (int corner = 0; corner < 4; ++corner) {
          if (!sums || corners.keys[corner] < 0) continue;
          atomic_add(sums + me.value_offset + channel + int64_t(corners.keys[corner]) * stride,
                     corners.weights[corner], share);
        }
        for (int corner = 0; corner < 4; ++corner) {
          for (int c = 0; c < N; ++c) dots[corner] += share[c] * A(pixels[corner][c]);
        }
      }
      if (!grad_weights) continue;
      for (int step = lanes / 2; step > 0; step /= 2) {
        for (A& dot : dots) dot += __shfl_xor_sync(kAllLanes, dot, step);
      }
      for (int corner = 0; corner < 4; ++corner) {
        if (i == me.lane && corners.keys[corner] >= 0) own_dots[corner] = dots[corner];
      }
    }
    if (grad_weights && me.has_query && me.lane < count) {
      const Interpolated<A> dot = interpolate(own.y, own.x, own_dots);
      const int64_t sample = me.slot * call.samples() + first + me.lane;
      grad_weights[sample] = dot.value;
      store<2>(grad_locations + 2 * sample, {{dot.x_slope * own.x_scale, dot.y_slope * own.y_scale}});
    }
  }
}

template <class T>
__global__ void round_sums(const float* sums, int64_t count, T* target) {
  const int64_t first = thread_index() * 4;
  if (first + 4 <= count) return store(target + first, load<4>(sums + first));
  for (int64_t i = first; i < count; ++i) target[i] = T(sums[i]);
}

}  // namespace

void deform_attn(Context& context, const In& value, const In& shapes, const In& starts, const In& locations,
                 const In& weights, const Out& output) {
  dispatch(value.dtype, [&](auto zero) {
    using T = decltype(zero);
    constexpr int kPacket = 16 / sizeof(T);
    const auto call = describe_attention<Acc<T>>(value, shapes, starts, locations, weights);
    const bool packed = call.channels % kPacket == 0 && is_aligned<kPacket>(value.data<T>());
    const int lanes = team_size(call.channels / (packed ? kPacket : 1));
    launch(context, packed ? gather<kPacket, T> : gather<1, T>, count_blocks(call, lanes), kBlock, call,
           lanes, value.data<T>(), output.data<T>());
  });
}

void deform_attn_backward(Context& context, const In& grad, const In& value, const In& shapes,
                          const In& starts, const In& locations, const In& weights, const Out& grad_value,
                          const Out& grad_locations, const Out& grad_weights) {
  dispatch(value.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    constexpr int kPacket = 16 / sizeof(A);  // The atomics decide, and they are on the sums.
    const auto call = describe_attention<A>(value, shapes, starts, locations, weights);
    const bool packed = call.channels % kPacket == 0 && is_aligned<kPacket>(value.data<T>()) &&
                        is_aligned<kPacket>(grad.data<T>());
    const int lanes = team_size(call.channels / (packed ? kPacket : 1));
    const auto scatter_into = [&](A* sums) {
      fill_zero(context, sums, grad_value.numel);
      launch(context, packed ? scatter<kPacket, T> : scatter<1, T>, count_blocks(call, lanes), kBlock, call,
             lanes, grad.data<T>(), value.data<T>(), sums, grad_locations.data<A>(), grad_weights.data<A>());
    };
    if constexpr (std::is_same_v<T, A>) {
      scatter_into(grad_value.data<A>());
    } else {
      A* sums = grad_value ? context.scratch<A>(grad_value.numel) : nullptr;
      scatter_into(sums);
      launch_threads(context, round_sums<T>, ceil_div(grad_value.numel, 4), sums, grad_value.numel,
                     grad_value.data<T>());
    }
  });
}

}  // namespace mmf
