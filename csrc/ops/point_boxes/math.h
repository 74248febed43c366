// An upright box, and what pooling does with a point in one of its cells.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

template <class A>
struct UprightBox {
  A x, y, bottom, middle, size[3], cos, sin;

  MMF_INLINE explicit UprightBox(const A* row)
      : x(row[0]),
        y(row[1]),
        bottom(row[2]),
        middle(row[2] + row[5] / 2),
        size{row[3], row[4], row[5]},
        cos(std::cos(row[6])),
        sin(std::sin(row[6])) {}

  // V is a number or a vector.
  template <class V>
  MMF_INLINE V ahead(V at_x, V at_y) const {
    return unfused_mul(at_x - x, cos - V{}) + unfused_mul(at_y - y, sin - V{});
  }
  template <class V>
  MMF_INLINE V aside(V at_x, V at_y) const {
    return unfused_mul(at_y - y, cos - V{}) - unfused_mul(at_x - x, sin - V{});
  }

  // The sides are outside, and the top and the bottom inside.
  template <class V>
  MMF_INLINE auto holds(V at_x, V at_y, V at_z) const {
    const auto magnitude = [](V value) { return greater(value, -value); };
    return (magnitude(ahead(at_x, at_y)) < size[0] / 2) & (magnitude(aside(at_x, at_y)) < size[1] / 2) &
           (magnitude(at_z - middle) <= size[2] / 2);
  }
};

struct Cells {
  int64_t sides[3], channels;

  explicit Cells(const TensorView& pooled)
      : sides{pooled.size[1], pooled.size[2], pooled.size[3]}, channels(pooled.size[4]) {}

  // The cell of a point in the box `number`, counted over all boxes.
  template <class A>
  MMF_INLINE int64_t of(const UprightBox<A>& box, int64_t number, A x, A y, A z) const {
    const A from_corner[3] = {box.ahead(x, y) + box.size[0] / 2, box.aside(x, y) + box.size[1] / 2,
                              z - box.bottom};
    for (int axis = 0; axis < 3; ++axis) {
      const A cell = from_corner[axis] / (box.size[axis] / A(sides[axis]));
      number = number * sides[axis] + int64_t(clamp<A>(cell, 0, sides[axis] - 1));
    }
    return number;
  }
};

// Takes `value` of `point` into a cell's mean or maximum. `before` points are in it already.
template <class A>
MMF_INLINE void pool(A value, int32_t point, int32_t before, int64_t at, A* output, int32_t* winners) {
  if (!winners) {
    output[at] += (value - output[at]) / A(before + 1);
  } else if (before == 0 || value > output[at] || (value != value && output[at] == output[at])) {
    output[at] = value, winners[at] = point;
  }
}

// What `point` gets of the gradient at `at`, in a cell with `count` points.
template <class A>
MMF_INLINE A share(const A* grad, int32_t point, int32_t count, int64_t at, const int32_t* winners) {
  return !winners ? grad[at] / A(count) : winners[at] == point ? grad[at] : A(0);
}

}  // namespace mmf
