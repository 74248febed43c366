// A leaky ReLU with a gain and a clamp, for numbers and for SIMD vectors. NaN stays NaN.
#pragma once

#include <mmf/scalar.h>

namespace mmf {

template <class A>
struct Rectifier {
  A above, below;  // The slopes on each side of zero, with the gain.
  A limit;
  A lowest;  // Inputs are raised to this, or a slope of zero would make NaN of minus infinity.

  static Rectifier of(double slope, double gain, double limit) {
    return {A(gain), A(gain * slope), A(limit), slope == 0 ? A(0) : A(-INFINITY)};
  }

  template <class V>
  MMF_INLINE V operator()(V x) const {
    const V scaled = greater(lowest - V{}, x) * side(x);
    return lesser(limit - V{}, greater(-limit - V{}, scaled));
  }

  template <class V>
  MMF_INLINE V gradient(V grad, V x) const {
    const V scaled = x * side(x);
    return greater(scaled, -scaled) > limit ? V{} : grad * side(x);
  }

 private:
  template <class V>
  MMF_INLINE V side(V x) const {
    return x > A(0) ? above - V{} : below - V{};
  }
};

}  // namespace mmf
