// Where BezierAlign samples. Each bin is an upright RoIAlign bin, whose centre lies between the two curves.
#pragma once

#include <mmf/roi.h>

namespace mmf {

constexpr int kBezierColumns = 17;  // A batch index, and eight points.

// One coordinate of a region.
template <class A>
struct CurvedAxis {
  A top[4], bottom[4];  // Both from left to right.
  A shift, bin_length;
  int32_t samples, size;

  MMF_INLINE static A between(A from, A to, A share) { return from + unfused_mul(share, to - from); }

  MMF_INLINE static A on_curve(const A (&points)[4], A u) {
    const A middle = between(points[1], points[2], u);
    return between(between(between(points[0], points[1], u), middle, u),
                   between(middle, between(points[2], points[3], u), u), u);
  }

  // The single bin that lies a share u along the curves, and v of the way from the top one to the bottom one.
  MMF_INLINE RoiAxis<A> bin_at(A u, A v) const {
    const A centre = between(on_curve(top, u), on_curve(bottom, u), v) - shift;
    return {{centre - bin_length / 2, bin_length, samples}, size};
  }
};

template <class A>
struct CurvedRegion {
  int64_t image;  // A bad region has no samples.
  A bins_y, bins_x;
  CurvedAxis<A> y, x;

  template <class Visit>
  MMF_INLINE void for_each_pixel(int32_t bin_y, int32_t bin_x, const Visit& visit) const {
    const A u = A(bin_x) / bins_x, v = A(bin_y) / bins_y;
    const RoiAxis<A> rows = y.bin_at(u, v), columns = x.bin_at(u, v);
    rows.for_each_tap(0, [&](const Tap<A>& row) {
      columns.for_each_tap(
          0, [&](const Tap<A>& column) { visit(row.index, column.index, row.weight * column.weight); });
    });
  }
};

// A sampler, as in sampling/cpu.h.
template <class A>
struct CurvedRegions : Regions<A, kBezierColumns> {
  using Item = CurvedRegion<A>;
  static constexpr int kTileRows = 4, kTileColumns = 16;

  int32_t sampling_ratio;
  bool aligned;

  CurvedRegions(const TensorView& maps, const In& beziers, const TensorView& pooled, double scale,
                int64_t sampling_ratio, bool aligned)
      : Regions<A, kBezierColumns>(regions_of<A, kBezierColumns>(maps, beziers, pooled, scale)),
        sampling_ratio(int32_t(sampling_ratio)),
        aligned(aligned) {}

  MMF_INLINE Item operator[](int64_t index) const {
    const int64_t image = this->image(index);
    if (image < 0) return {0, A(1), A(1), {}, {}};
    const A* row = this->rois + kBezierColumns * index;
    return {image, A(this->bins_y), A(this->bins_x), axis(row + 2, this->bins_y, this->height),
            axis(row + 1, this->bins_x, this->width)};
  }

  // The bins' height too comes from the ends of each curve, and not from the gap between the curves.
  // Published weights were trained so.
  MMF_INLINE CurvedAxis<A> axis(const A* coordinates, int32_t bins, int32_t size) const {
    CurvedAxis<A> made;
    for (int i = 0; i < 4; ++i) {
      made.top[i] = unfused_mul(coordinates[2 * i], this->scale);
      made.bottom[i] = unfused_mul(coordinates[14 - 2 * i], this->scale);
    }
    const A extent = greater(std::abs(made.top[0] - made.top[3]), std::abs(made.bottom[0] - made.bottom[3]));
    made.shift = aligned ? A(0.5) : A(0);
    made.bin_length = (aligned ? extent : greater(extent, A(1))) / A(bins);
    made.samples = samples_in_bin(made.bin_length, sampling_ratio), made.size = size;
    return made;
  }
};

}  // namespace mmf
