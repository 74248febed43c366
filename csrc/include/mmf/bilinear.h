// Bilinear sampling, one axis at a time. Pixel i lies at position i.
#pragma once

#include <mmf/scalar.h>

namespace mmf {

// The two pixels around a position. Both indices are always inside the axis, which must not be empty.
template <class A>
struct Lerp {
  int32_t low, high;
  A low_weight, high_weight;
  bool inside;  // If false, the sample is zero, and so are the weights.
};

// RoIAlign's rule: a position up to one pixel outside takes the edge's value.
template <class A>
MMF_INLINE Lerp<A> lerp_clamped(A position, int32_t size) {
  if (!(position >= A(-1) && position <= A(size))) return {0, 0, A(0), A(0), false};
  position = clamp(position, A(0), A(size - 1));
  const int32_t low = lesser(static_cast<int32_t>(position), size - 1);
  const A fraction = position - A(low);
  return {low, lesser(low + 1, size - 1), 1 - fraction, fraction, true};
}

// A Lerp, and how its weights change with the position.
template <class A>
struct SlopedLerp : Lerp<A> {
  A low_slope, high_slope;
};

// The rule of deformable convolution and attention: the map is surrounded by zeros.
template <class A>
MMF_INLINE SlopedLerp<A> lerp_padded(A position, int32_t size) {
  if (!(position > A(-1) && position < A(size))) return {{0, 0, A(0), A(0), false}, A(0), A(0)};
  const A floor = std::floor(position), fraction = position - floor;
  const auto low = static_cast<int32_t>(floor);
  const A has_low = A(low >= 0), has_high = A(low + 1 < size);
  return {{greater(low, 0), lesser(low + 1, size - 1), has_low * (1 - fraction), has_high * fraction, true},
          -has_low,
          has_high};
}

// Calls visit(y, x, weight) for the four corners of a sample, or for none if it is outside.
template <class A, class Visit>
MMF_INLINE void for_each_corner(const Lerp<A>& y, const Lerp<A>& x, const Visit& visit) {
  if (!(y.inside && x.inside)) return;
  visit(y.low, x.low, y.low_weight * x.low_weight);
  visit(y.low, x.high, y.low_weight * x.high_weight);
  visit(y.high, x.low, y.high_weight * x.low_weight);
  visit(y.high, x.high, y.high_weight * x.high_weight);
}

}  // namespace mmf
