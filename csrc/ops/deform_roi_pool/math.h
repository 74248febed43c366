// Deformable RoI pooling is RoIAlign's average with every bin moved on its own.
#pragma once

#include <mmf/roi.h>

namespace mmf {

// The order of an RoI's two planes of offsets.
enum Direction { kAlongX, kAlongY };

template <class A>
struct DeformGrid : RoiGrid<A> {
  const A* offsets;
  A gamma;

  MMF_INLINE int64_t bins() const { return int64_t(this->bins_y) * this->bins_x; }

  // Where a bin's offset lies in `offsets`, and so does its gradient in theirs.
  MMF_INLINE int64_t offset_index(int64_t index, Direction direction, int32_t bin_y, int32_t bin_x) const {
    return ((2 * index + direction) * this->bins_y + bin_y) * this->bins_x + bin_x;
  }

  // The pixels by which an offset of 1 moves a bin.
  MMF_INLINE A reach(const Roi<A>& roi, Direction direction) const {
    return gamma *
           (direction == kAlongX ? roi.x.bin_length * A(this->bins_x) : roi.y.bin_length * A(this->bins_y));
  }

  // An axis of `roi`, which is (*this)[index], as one of its bins sees it.
  MMF_INLINE RoiAxis<A> moved(const Roi<A>& roi, int64_t index, Direction direction, int32_t bin_y,
                              int32_t bin_x) const {
    RoiAxis<A> axis = direction == kAlongX ? roi.x : roi.y;
    axis.start += unfused_mul(reach(roi, direction), offsets[offset_index(index, direction, bin_y, bin_x)]);
    return axis;
  }

  // An offset's gradient, from that of its bin's position. A bin with no samples has none, whatever the
  // reach.
  MMF_INLINE A offset_gradient(const Roi<A>& roi, Direction direction, A slope) const {
    return slope == 0 ? A(0) : slope * reach(roi, direction);
  }
};

template <class A>
DeformGrid<A> deform_grid(const In& input, const In& rois, const In& offset, double scale,
                          int64_t sampling_ratio, double gamma) {
  return {roi_grid<A>(input, rois, offset, scale, sampling_ratio, true), offset.data<A>(), A(gamma)};
}

}  // namespace mmf
