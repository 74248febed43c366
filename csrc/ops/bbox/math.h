// The overlap of two boxes, and its gradient.
#pragma once

#include <mmf/box.h>
#include <mmf/tensor.h>

namespace mmf {

// The intersection over the union, or over the first box. Zero where that is not a positive number.
template <class V>
MMF_INLINE V overlap(const Box<V>& first, const Box<V>& second, bool over_first, V offset) {
  if (!over_first) return iou(first, second, offset);
  return greater(intersection(first, second, offset) / area(first, offset), V{});
}

// The gradient of one list of boxes, "own", which are paired with "others".
template <class T, class A = Acc<T>>
struct OverlapGradient {
  const T* grad;
  const A *own, *others;
  int64_t own_count, other_count, own_stride, other_stride;
  bool aligned, over_first, of_first;
  A offset;

  OverlapGradient(const In& grad, const In& first, const In& second, bool over_first, int64_t offset,
                  bool of_first)
      : grad(grad.data<T>()),
        own((of_first ? first : second).data<A>()),
        others((of_first ? second : first).data<A>()),
        own_count((of_first ? first : second).size[0]),
        other_count((of_first ? second : first).size[0]),
        own_stride(of_first ? other_count : 1),
        other_stride(of_first ? 1 : own_count),
        aligned(grad.dim == 1),
        over_first(over_first),
        of_first(of_first),
        offset(A(offset)) {}

  // Adds to `sum` what `box`, the i-th of its list, gets from the j-th of the others.
  MMF_INLINE void add(const Box<A>& box, int64_t i, int64_t j, Box<A>& sum) const {
    const Box<A> other = load_box(others + 4 * j);
    const A shared = intersection(box, other, offset);
    if (!(shared > 0)) return;
    const Box<A> first = of_first ? box : other, second = of_first ? other : box;
    const A ratio = overlap(first, second, over_first, offset);
    if (!(ratio > 0)) return;
    const A base = over_first ? area(first, offset) : area(box, offset) + area(other, offset) - shared;
    const A weight = A(grad[aligned ? i : i * own_stride + j * other_stride]) / base;
    const A by_shared = over_first ? weight : weight * (1 + ratio);
    const A by_area = over_first && !of_first ? 0 : -weight * ratio;

    const A by_shared_width = by_shared * (lesser(box.y2, other.y2) - greater(box.y1, other.y1) + offset);
    const A by_shared_height = by_shared * (lesser(box.x2, other.x2) - greater(box.x1, other.x1) + offset);
    // The second box of an IoF may be infinite, and then its area must stay out.
    const A by_width = by_area == 0 ? 0 : by_area * (box.y2 - box.y1 + offset);
    const A by_height = by_area == 0 ? 0 : by_area * (box.x2 - box.x1 + offset);
    sum.x1 -= by_width + by_shared_width * share(box.x1, other.x1);
    sum.y1 -= by_height + by_shared_height * share(box.y1, other.y1);
    sum.x2 += by_width + by_shared_width * share(other.x2, box.x2);
    sum.y2 += by_height + by_shared_height * share(other.y2, box.y2);
  }

  // The slope of max(a, b) in a. Equal edges share it, so that equal boxes are at rest.
  static MMF_INLINE A share(A a, A b) { return a > b ? A(1) : a == b ? A(0.5) : A(0); }
};

template <class A>
MMF_INLINE void store_box(A* corners, const Box<A>& box) {
  corners[0] = box.x1, corners[1] = box.y1, corners[2] = box.x2, corners[3] = box.y2;
}

}  // namespace mmf
