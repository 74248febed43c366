// Where deformable attention samples, and a sample's derivatives. V is a scalar, or a SIMD vector of samples.
//
// A sample's corners are always in the order top left, top right, bottom left, bottom right.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

constexpr int64_t kLongestLevelSide = 1 << 24;  // float32 names every pixel up to here.

// The sizes of a call, and where its queries sample.
template <class A>
struct Attention {
  int64_t batch, keys, queries;
  int32_t heads, channels, levels, points;
  const int64_t *shapes, *starts;
  const A *locations, *weights;

  // Of one head of one query.
  MMF_INLINE int32_t samples() const { return levels * points; }

  // Where a head of a query lies in the output, counted in heads. So do its locations and weights.
  MMF_INLINE int64_t slot(int64_t image, int64_t query, int64_t head) const {
    return (image * queries + query) * heads + head;
  }

  MMF_INLINE int64_t value_offset(int64_t image, int64_t key, int64_t head) const {
    return ((image * keys + key) * heads + head) * channels;
  }

  MMF_INLINE bool lies_in_value(int32_t level) const {
    const int64_t height = shapes[2 * level], width = shapes[2 * level + 1], start = starts[level];
    return height >= 0 && height <= kLongestLevelSide && width >= 0 && width <= kLongestLevelSide &&
           start >= 0 && start <= keys - height * width;
  }
};

template <class A>
Attention<A> describe_attention(const In& value, const In& shapes, const In& starts, const In& locations,
                                const In& weights) {
  return {value.size[0],
          value.size[1],
          weights.size[1],
          int32_t(value.size[2]),
          int32_t(value.size[3]),
          int32_t(weights.size[3]),
          int32_t(weights.size[4]),
          shapes.data<int64_t>(),
          starts.data<int64_t>(),
          locations.data<A>(),
          weights.data<A>()};
}

// A location runs from 0 to 1 between the map's outer edges; pixel i lies at position i.
template <class V>
MMF_INLINE V pixel_position(V location, V size) {
  return unfused_mul(location, size) - 0.5f;
}

// `Axis` has the low_weight and high_weight of a Lerp.
template <class V, class Axis>
MMF_INLINE void weigh_corners(const Axis& y, const Axis& x, V weight, V (&corners)[4]) {
  const V top = weight * y.low_weight, bottom = weight * y.high_weight;
  corners[0] = top * x.low_weight, corners[1] = top * x.high_weight;
  corners[2] = bottom * x.low_weight, corners[3] = bottom * x.high_weight;
}

template <class V>
struct Interpolated {
  V value, y_slope, x_slope;
};

// Corners outside the map must be zero.
template <class V, class Axis>
MMF_INLINE Interpolated<V> interpolate(const Axis& y, const Axis& x, const V (&corners)[4]) {
  const V top = x.low_weight * corners[0] + x.high_weight * corners[1];
  const V bottom = x.low_weight * corners[2] + x.high_weight * corners[3];
  return {y.low_weight * top + y.high_weight * bottom, bottom - top,
          y.low_weight * (corners[1] - corners[0]) + y.high_weight * (corners[3] - corners[2])};
}

}  // namespace mmf
