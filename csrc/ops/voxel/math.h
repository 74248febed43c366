// A grid of voxels, and the runs of points that share one.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

constexpr uint64_t kOutside = ~uint64_t(0);

// A voxel's key holds its x, y and z in fields of bits. Python allows no grid whose fields would not fit.
template <class A>
struct Grid {
  A corner[3], size[3], sides[3];
  int shifts[3] = {}, bits[3];

  Grid(const Floats& corner, const Floats& size, const Ints& sides) {
    for (int axis = 0; axis < 3; ++axis) {
      this->corner[axis] = corner.at(axis), this->size[axis] = size.at(axis),
      this->sides[axis] = sides.at(axis);
      for (bits[axis] = 0; int64_t(1) << bits[axis] < sides[axis];) ++bits[axis];
      if (axis) shifts[axis] = shifts[axis - 1] + bits[axis - 1];
    }
  }

  // A coordinate's place in voxels, or -1 outside. V is a number or a vector. The division is a true one: a
  // product with the reciprocal would move points that lie on a border.
  template <class V>
  MMF_INLINE V position(V coordinate, int axis) const {
    const V at = (coordinate - corner[axis]) / size[axis];
    return ((at >= 0) & (at < sides[axis])) ? at : V{} - 1;
  }

  MMF_INLINE uint64_t key_of_cell(int32_t x, int32_t y, int32_t z) const {
    return uint64_t(x) | uint64_t(y) << shifts[1] | uint64_t(z) << shifts[2] | int64_t((x | y | z) >> 31);
  }

  // kOutside for a point outside.
  MMF_INLINE uint64_t key(const A* point) const {
    return key_of_cell(position(point[0], 0), position(point[1], 1), position(point[2], 2));
  }

  // kOutside gives -1 thrice.
  MMF_INLINE void write_cell(uint64_t key, int32_t* zyx) const {
    for (int axis = 0; axis < 3; ++axis)
      zyx[2 - axis] = (key >> shifts[axis] & ((uint64_t(1) << bits[axis]) - 1)) | -uint64_t(key == kOutside);
  }
};

// A number that sorts as a row of coordinates does, or kOutside if one is negative.
struct KeyOfRow {
  const int32_t* narrow;
  const int64_t *wide, *steps;
  int64_t axes;

  KeyOfRow(const In& cells, const In& steps)
      : narrow(cells.dtype == DType::kInt32 ? cells.data<int32_t>() : nullptr),
        wide(cells.dtype == DType::kInt32 ? nullptr : cells.data<int64_t>()),
        steps(steps.data<int64_t>()),
        axes(cells.size[1]) {}

  MMF_INLINE uint64_t operator()(int64_t row) const {
    uint64_t key = 0;
    int64_t signs = 0;
    for (int64_t axis = 0; axis < axes; ++axis) {
      const int64_t coordinate = narrow ? narrow[row * axes + axis] : wide[row * axes + axis];
      key += uint64_t(coordinate) * steps[axis], signs |= coordinate;
    }
    return signs < 0 ? kOutside : key;
  }
};

// The rows of voxel v are order[starts[v] : starts[v + 1]]. Entries that name no row are passed over.
// `reduce` and `spread` work on the channels [begin, end) of one voxel, and call before(i) ahead of order[i].
struct Runs {
  const int64_t *order, *starts;
  int64_t rows, listed, channels;

  Runs(const TensorView& features, const In& order, const In& starts)
      : order(order.data<int64_t>()),
        starts(starts.data<int64_t>()),
        rows(features.size[0]),
        listed(order.numel),
        channels(features.size[1]) {}

  // The first maximum wins, and NaN beats a number.
  template <class A, class Before>
  MMF_INLINE void reduce(int64_t voxel, int64_t begin, int64_t end, const A* features, A* output,
                         int32_t* winners, const Before& before) const {
    A* __restrict__ own = output + voxel * channels;
    int32_t* __restrict__ chosen = winners ? winners + voxel * channels : nullptr;
    for (int64_t c = begin; c < end; ++c) own[c] = 0;
    for (int64_t c = begin; chosen && c < end; ++c) chosen[c] = -1;
    for_each_row(voxel, before, [&](int32_t row) {
      const A* __restrict__ values = features + row * channels;
      if (!chosen) {
        for (int64_t c = begin; c < end; ++c) own[c] += values[c];
        return;
      }
      for (int64_t c = begin; c < end; ++c) {
        const A value = values[c], best = own[c];
        const int32_t winner = chosen[c];
        const bool wins = (winner < 0) | (!(value <= best) & (best == best));
        own[c] = wins ? value : best, chosen[c] = wins ? row : winner;
      }
    });
  }

  // The gradient of `reduce`, into zeros.
  template <class A, class Before>
  MMF_INLINE void spread(int64_t voxel, int64_t begin, int64_t end, const A* grad, const int32_t* winners,
                         A* grad_features, const Before& before) const {
    const A* __restrict__ own = grad + voxel * channels;
    for_each_row(voxel, before, [&](int32_t row) {
      A* __restrict__ target = grad_features + row * channels;
      for (int64_t c = begin; c < end; ++c) {
        const A offered = own[c];
        target[c] = !winners || winners[voxel * channels + c] == row ? offered : A(0);
      }
    });
  }

 private:
  template <class Before, class Visit>
  MMF_INLINE void for_each_row(int64_t voxel, const Before& before, const Visit& visit) const {
    const int64_t end = lesser(starts[voxel + 1], listed);
    for (int64_t i = greater<int64_t>(starts[voxel], 0); i < end; ++i) {
      before(i);
      if (uint64_t(order[i]) < uint64_t(rows)) visit(order[i]);
    }
  }
};

}  // namespace mmf
