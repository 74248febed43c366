// Which pixels RoIPool's bins hold.
#pragma once

#include <mmf/roi.h>

namespace mmf {

// The pixels that a bin overlaps along one axis of an RoI whose first and last pixel are `low` and `high`.
template <class A>
MMF_INLINE Span bin_span(A low, A high, A scale, int32_t bin, int32_t bins, int32_t size) {
  const A start = unfused_mul(low, scale), length = unfused_mul(high + 1, scale) - start;
  if (!(length > 0)) return Span::none();
  // Edges often fall on whole numbers, where the last bit decides. mmcv's are fused, and rounded to float.
  const auto edge = [&](int32_t i) {
    return clamp(float(std::fma(A(i), length / A(bins), start)), 0.f, float(size));
  };
  return {int32_t(edge(bin)), int32_t(std::ceil(edge(bin + 1)))};
}

template <class A>
MMF_INLINE Span bin_rows(const Regions<A>& regions, int64_t roi, int32_t bin) {
  const A* row = regions.rois + 5 * roi;
  return bin_span(row[2], row[4], regions.scale, bin, regions.bins_y, regions.height);
}

template <class A>
MMF_INLINE Span bin_columns(const Regions<A>& regions, int64_t roi, int32_t bin) {
  const A* row = regions.rois + 5 * roi;
  return bin_span(row[1], row[3], regions.scale, bin, regions.bins_x, regions.width);
}

}  // namespace mmf
