// A grid of voxels, and the reduction of one voxel's points.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

constexpr uint64_t kOutside = ~uint64_t(0);

template <class A>
struct Grid {
  A corner[3], size[3];
  int64_t sides[3];

  Grid(const Floats& corner, const Floats& size, const Ints& sides)
      : corner{A(corner.at(0)), A(corner.at(1)), A(corner.at(2))},
        size{A(size.at(0)), A(size.at(1)), A(size.at(2))},
        sides{sides.at(0), sides.at(1), sides.at(2)} {}

  // A true division: a product with the reciprocal would move points that lie on a border.
  MMF_INLINE A position(const A* point, int axis) const { return (point[axis] - corner[axis]) / size[axis]; }

  // One number for a point's voxel, or kOutside.
  MMF_INLINE uint64_t key(const A* point) const {
    uint64_t result = 0;
    bool is_inside = true;
    for (int axis = 2; axis >= 0; --axis) {
      const A at = position(point, axis);
      is_inside &= (at >= 0) & (at < A(sides[axis]));
      result = result * sides[axis] + int32_t(clamp<A>(at, 0, sides[axis]));
    }
    return is_inside ? result : kOutside;
  }

  // Of a point that is inside.
  MMF_INLINE void write_cell(const A* point, int32_t* zyx) const {
    for (int axis = 0; axis < 3; ++axis) zyx[2 - axis] = int32_t(position(point, axis));
  }

  MMF_INLINE void write_cell_or_none(const A* point, int32_t* zyx) const {
    if (key(point) != kOutside) return write_cell(point, zyx);
    zyx[0] = zyx[1] = zyx[2] = -1;
  }
};

template <class A>
struct Reduction {
  const A* features;
  const int64_t *order, *starts;
  int64_t rows, listed, channels;
  A* output;
  int32_t* winners;

  Reduction(const In& features, const In& order, const In& starts, const Out& output, const Out& winners)
      : features(features.data<A>()),
        order(order.data<int64_t>()),
        starts(starts.data<int64_t>()),
        rows(features.size[0]),
        listed(order.numel),
        channels(features.size[1]),
        output(output.data<A>()),
        winners(winners.data<int32_t>()) {}

  // The first maximum wins, and NaN beats a number.
  MMF_INLINE void run(int64_t voxel, int64_t begin, int64_t end) const {
    A* __restrict__ own = output + voxel * channels;
    int32_t* __restrict__ chosen = winners ? winners + voxel * channels : nullptr;
    for (int64_t c = begin; c < end; ++c) own[c] = 0;
    for (int64_t c = begin; chosen && c < end; ++c) chosen[c] = -1;
    for (int64_t i = greater<int64_t>(starts[voxel], 0); i < lesser(starts[voxel + 1], listed); ++i) {
      if (uint64_t(order[i]) >= uint64_t(rows)) continue;
      const int32_t row = order[i];
      const A* __restrict__ values = features + row * channels;
      if (!chosen) {
        for (int64_t c = begin; c < end; ++c) own[c] += values[c];
        continue;
      }
      for (int64_t c = begin; c < end; ++c) {
        const bool wins = (chosen[c] < 0) | (!(values[c] <= own[c]) & (own[c] == own[c]));
        own[c] = wins ? values[c] : own[c], chosen[c] = wins ? row : chosen[c];
      }
    }
  }
};

}  // namespace mmf
