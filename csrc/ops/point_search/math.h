// Distances, the order of ties, and the curve that keeps near points near in memory.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

// V is a number or a vector, here and below.
template <class V>
MMF_INLINE V squared_length(V x, V y, V z) {
  return unfused_mul(x, x) + unfused_mul(y, y) + unfused_mul(z, z);
}

template <class A>
MMF_INLINE A squared_distance(const A* a, const A* b) {
  return squared_length(a[0] - b[0], a[1] - b[1], a[2] - b[2]);
}

template <class V>
struct Bounds {
  V low[3], high[3];

  static MMF_INLINE Bounds empty() {
    const V far = V{} + INFINITY;
    return {{far, far, far}, {-far, -far, -far}};
  }
  static MMF_INLINE Bounds around(V x, V y, V z) { return {{x, y, z}, {x, y, z}}; }

  // NaN is left out.
  MMF_INLINE void include(const Bounds& other) {
    for (int axis = 0; axis < 3; ++axis)
      low[axis] = lesser(other.low[axis], low[axis]), high[axis] = greater(other.high[axis], high[axis]);
  }

  // Rounding is monotonic, so this never exceeds the computed distance between a point of each.
  template <class Other>
  MMF_INLINE V squared_distance(const Bounds<Other>& other) const {
    const auto gap = [&](int axis) {
      return greater(greater(low[axis] - other.high[axis], other.low[axis] - high[axis]), V{});
    };
    return squared_length(gap(0), gap(1), gap(2));
  }
};

template <class A>
MMF_INLINE bool is_finite_point(const A* point) {
  return is_finite(point[0]) && is_finite(point[1]) && is_finite(point[2]);
}

constexpr double kFirstGap = 1e10;  // A point's squared distance to the picks, before there are any.

// Of equally far points, sampling takes the one of least rank. That is the order in which mmcv's reduction
// meets them: by the low bits of the index in reverse, and then by the rest.
class TieOrder {
 public:
  static constexpr uint32_t kLast = ~0u;

  MMF_INLINE explicit TieOrder(int64_t count) {
    while (low_bits_ < 10 && count >> (low_bits_ + 1)) ++low_bits_;
  }
  MMF_INLINE uint32_t rank(uint32_t index) const {
    return reversed(index & ((1u << low_bits_) - 1)) | index >> low_bits_;
  }
  MMF_INLINE int32_t index(uint32_t rank) const {
    return rank << low_bits_ | (reversed(rank) & ((1u << low_bits_) - 1));
  }

 private:
  static MMF_INLINE uint32_t reversed(uint32_t x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    x = (x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f);
    return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24;
  }

  int low_bits_ = 0;
};

// Hilbert's curve through a cube of 1024 cells a side. It never jumps, so a stretch of it has a tight box.
// It only decides how fast a search is, never its result.
template <class A>
struct Curve {
  A origin[3], scale;

  // The cube goes round a sample without its extremes, so that a stray point cannot blur all the others.
  static MMF_INLINE Curve through(const A* points, int64_t count) {
    Curve curve;
    A side = 0;
    for (int axis = 0; axis < 3; ++axis) {
      A low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
      for (int64_t i = 0; i < count; i += count / 128 + 1) {
        const A value = points[3 * i + axis];
        if (!is_finite(value)) continue;
        low[1] = lesser(greater(value, low[0]), low[1]), low[0] = lesser(value, low[0]);
        high[1] = greater(lesser(value, high[0]), high[1]), high[0] = greater(value, high[0]);
      }
      curve.origin[axis] = low[1] - (high[1] - low[1]) / 2;
      side = greater(2 * (high[1] - low[1]), side);
    }
    curve.scale = 1024 / side;
    return curve;
  }

  // A coordinate in cells, which is safe to turn into an integer.
  template <class V>
  MMF_INLINE V cell(V coordinate, int axis) const {
    return clamp((coordinate - origin[axis]) * scale, V{}, V{} + 1023);
  }

  // Skilling's method (Programming the Hilbert curve, 2004), with no branch. U is unsigned.
  template <class U>
  static MMF_INLINE U code(U x, U y, U z) {
    undo_turns<9>(x, y, z);
    U gray = spread(x) << 2 | spread(y) << 1 | spread(z);
    for (int shift = 1; shift < 32; shift *= 2) gray ^= gray >> shift;
    return gray;
  }

  MMF_INLINE uint32_t code(const A* point) const {
    return code<uint32_t>(cell(point[0], 0), cell(point[1], 1), cell(point[2], 2));
  }

 private:
  // Each axis's bit says whether the lower bits of x are mirrored, or swapped with that axis's.
  template <int kBit, class U>
  static MMF_INLINE void undo_turns(U& x, U& y, U& z) {
    constexpr uint32_t kLower = (1u << kBit) - 1;
    const auto turn = [&](U& other) {
      const auto mirrors = (other & (1u << kBit)) != 0;
      const U change = mirrors ? U{} + kLower : (x ^ other) & kLower;
      other = mirrors ? other : other ^ change, x ^= change;
    };
    turn(x), turn(y), turn(z);
    if constexpr (kBit > 1) undo_turns<kBit - 1>(x, y, z);
  }

  // Puts two zeros between each of ten bits and the next.
  template <class U>
  static MMF_INLINE U spread(U bits) {
    bits = (bits | bits << 16) & 0x030000ff;
    bits = (bits | bits << 8) & 0x0300f00f;
    bits = (bits | bits << 4) & 0x030c30c3;
    return (bits | bits << 2) & 0x09249249;
  }
};

template <class A>
struct Shell {
  A inner, outer;  // The squared radii.

  Shell(double min_radius, double max_radius)
      : inner(A(min_radius) * A(min_radius)), outer(A(max_radius) * A(max_radius)) {}

  template <class V>
  MMF_INLINE auto holds(V squared) const {
    return (squared == A(0)) | ((squared >= inner) & (squared < outer));
  }
};

// Which points each centre may find.
struct Clouds {
  struct Span {
    int64_t begin, end;  // Of the points.
    int64_t centres_end;
  };

  int64_t points, centres, stacked;
  const int32_t *point_counts, *centre_counts;

  Clouds(const In& all_points, const In& all_centres, const In& point_counts, const In& centre_counts)
      : points(all_points.size[1]),
        centres(all_centres.size[1]),
        stacked(point_counts.numel),
        point_counts(point_counts.data<int32_t>()),
        centre_counts(centre_counts.data<int32_t>()),
        is_stacked(point_counts.present) {}

  MMF_INLINE Span of(int64_t centre) const {
    const int64_t entry = centre / centres;
    if (!is_stacked) return {entry * points, (entry + 1) * points, (entry + 1) * centres};
    Span span = {};
    for (int64_t cloud = 0; cloud < stacked; ++cloud) {
      span = {span.end, clamp(span.end + point_counts[cloud], span.end, points),
              span.centres_end + centre_counts[cloud]};
      if (centre < span.centres_end) return span;
    }
    return {0, 0, centres};
  }

  // What a ball's unused `slot` holds.
  MMF_INLINE int32_t filler(int64_t slot, int64_t found, int32_t first) const {
    return found ? first : is_stacked && slot == 0 ? -1 : 0;
  }

  bool is_stacked;
};

}  // namespace mmf
