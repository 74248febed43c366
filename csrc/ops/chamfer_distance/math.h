// The search for a nearest point, for one point or for a vector of them.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

template <class Index, int kAxes, class V, class A>
MMF_INLINE Index find_nearest(const V (&point)[kAxes], const A* others, int32_t count) {
  V least = A(INFINITY) - V{};
  Index nearest = {}, index = {};
  for (int32_t i = 0; i < count; ++i, index += 1, others += kAxes) {
    const auto square = [&](int axis) {
      return unfused_mul(point[axis] - others[axis], point[axis] - others[axis]);
    };
    V distance = square(0) + square(1);
    if constexpr (kAxes == 3) distance += square(2);
    nearest = distance < least ? index : nearest;
    least = lesser(distance, least);
  }
  return nearest;
}

// Calls body(coordinate, axes) with a value of the points' type, and their dimension as a constant.
template <class Body>
void dispatch_points(const In& points, const Body& body) {
  const auto with_axes = [&](auto zero) {
    points.size[2] == 2 ? body(zero, std::integral_constant<int, 2>{})
                        : body(zero, std::integral_constant<int, 3>{});
  };
  points.dtype == DType::kFloat64 ? with_axes(double{}) : with_axes(float{});
}

}  // namespace mmf
