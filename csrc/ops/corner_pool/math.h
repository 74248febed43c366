// An element leads if the running maximum takes its value. Backward, one sweep finds the leaders and one in
// the other direction hands each the gradient of the run that it leads. V is a scalar or a SIMD vector.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

// A dense tensor as (outer, length, inner), whose lines run along the middle.
struct Lines {
  int64_t outer, length, inner;

  Lines(const In& input, int64_t dim) : length(input.size[dim]), inner(length > 1 ? input.stride[dim] : 1) {
    outer = input.numel / (length * inner);
  }
};

template <class V>
struct RunningMax {
  V best = V{} - INFINITY;

  // As in torch.cummax, the later of equals leads, and so does NaN.
  MMF_INLINE auto is_led_by(V value) const { return (value >= best) | (value != value); }
  MMF_INLINE V take(V value) { return best = is_led_by(value) ? value : best; }

  // 1 for a leader, and else 0.
  MMF_INLINE V mark(V value) {
    const V flag = is_led_by(value) ? V{} + 1 : V{};
    take(value);
    return flag;
  }
};

template <class V>
struct RunSum {
  V sum = {};

  MMF_INLINE V take(V grad, V flag) {
    const V total = sum + grad;
    sum = flag != 0 ? V{} : total;
    return flag != 0 ? total : V{};
  }
};

}  // namespace mmf
