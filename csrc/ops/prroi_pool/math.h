// The exact mean of a bilinear surface over a bin.
//
// The surface is a sum of tents, one on each pixel, and a tent is the product of its two profiles. So a
// pixel's weight is the product of the means of those profiles over the bin's two sides.
#pragma once

#include <mmf/roi.h>

namespace mmf {

// A Tap, and how its weight changes with the RoI's first and last coordinate along that axis.
template <class A>
struct EdgedTap : Tap<A> {
  A by_start, by_stop;
};

template <class A>
MMF_INLINE A tent(A offset) {
  return greater(1 - std::abs(offset), A(0));
}

// The integral of the tent on `pixel`, from `low` to `high`. Trapezoids keep their digits in a thin bin.
template <class A>
MMF_INLINE A tent_area(A pixel, A low, A high) {
  const auto flank = [&](A from, A to) {
    const A a = clamp(low, from, to), b = clamp(high, from, to);
    return (b - a) * (tent(a - pixel) + tent(b - pixel)) / 2;
  };
  return flank(pixel - 1, pixel) + flank(pixel, pixel + 1);
}

template <class A>
struct PreciseAxis {
  A start, bin_length, scale;
  int32_t bins, size;

  // Calls visit(EdgedTap) for each pixel under a bin. An empty or inverted bin has none.
  template <class Visit>
  MMF_INLINE void for_each_tap(int32_t bin, const Visit& visit) const {
    const A low = start + unfused_mul(A(bin), bin_length), high = start + unfused_mul(A(bin + 1), bin_length);
    const A length = high - low;
    if (!(length > 0 && is_finite(length))) return;
    const A low_share = A(bin) / A(bins), high_share = A(bin + 1) / A(bins);  // Of the last coordinate.
    const auto end = int32_t(clamp(A(std::ceil(high) + 1), A(0), A(size)));
    for (auto index = int32_t(clamp(A(std::floor(low)), A(0), A(size))); index < end; ++index) {
      const A weight = tent_area(A(index), low, high) / length;
      const A by_low = (weight - tent(low - A(index))) / length * scale;
      const A by_high = (tent(high - A(index)) - weight) / length * scale;
      visit(EdgedTap<A>{{index, weight},
                        by_low * (1 - low_share) + by_high * (1 - high_share),
                        by_low * low_share + by_high * high_share});
    }
  }
};

template <class A>
struct PreciseRoi {
  int64_t image;  // A bad RoI has no taps.
  PreciseAxis<A> y, x;

  template <class Visit>
  MMF_INLINE void for_each_pair(int32_t bin_y, int32_t bin_x, const Visit& visit) const {
    y.for_each_tap(bin_y, [&](const EdgedTap<A>& row) {
      x.for_each_tap(bin_x, [&](const EdgedTap<A>& column) { visit(row, column); });
    });
  }

  template <class Visit>
  MMF_INLINE void for_each_pixel(int32_t bin_y, int32_t bin_x, const Visit& visit) const {
    for_each_pair(bin_y, bin_x, [&](const Tap<A>& row, const Tap<A>& column) {
      visit(row.index, column.index, row.weight * column.weight);
    });
  }
};

// A sampler, as in sampling/cuda.h.
template <class A>
struct PreciseRois : Regions<A> {
  using Item = PreciseRoi<A>;
  static constexpr int kTileRows = 7, kTileColumns = 7;

  PreciseRois(const TensorView& maps, const In& rois, const TensorView& pooled, double scale)
      : Regions<A>(regions_of<A>(maps, rois, pooled, scale)) {}

  MMF_INLINE Item operator[](int64_t index) const {
    const int64_t image = this->image(index);
    if (image < 0) return {};
    const A* row = this->rois + 5 * index;
    return {image, axis(row[2], row[4], this->bins_y, this->height),
            axis(row[1], row[3], this->bins_x, this->width)};
  }

  MMF_INLINE PreciseAxis<A> axis(A first, A last, int32_t bins, int32_t size) const {
    const A start = unfused_mul(first, this->scale);
    return {start, (unfused_mul(last, this->scale) - start) / A(bins), this->scale, bins, size};
  }
};

}  // namespace mmf
