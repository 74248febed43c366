// Axis-aligned boxes. V is a scalar, or a SIMD vector that holds one box in each lane.
#pragma once

#include <mmf/scalar.h>

namespace mmf {

template <class V>
struct alignas(4 * sizeof(V) < 32 ? 4 * sizeof(V) : 32) Box {
  V x1, y1, x2, y2;
};

template <class T>
MMF_INLINE Box<Acc<T>> load_box(const T* corners) {
  using A = Acc<T>;
  return {A(corners[0]), A(corners[1]), A(corners[2]), A(corners[3])};
}

// `offset` is 1 where x2 and y2 name the last pixel inside the box, and 0 where they lie on its edge.
template <class V>
MMF_INLINE V area(const Box<V>& box, V offset) {
  return unfused_mul(box.x2 - box.x1 + offset, box.y2 - box.y1 + offset);
}

template <class V>
MMF_INLINE V intersection(const Box<V>& a, const Box<V>& b, V offset) {
  const V width = lesser(a.x2, b.x2) - greater(a.x1, b.x1) + offset;
  const V height = lesser(a.y2, b.y2) - greater(a.y1, b.y1) + offset;
  return unfused_mul(greater(width, V{}), greater(height, V{}));
}

// Zero if either box is empty, inverted or not finite.
template <class V>
MMF_INLINE V iou(const Box<V>& a, const Box<V>& b, V offset) {
  const V shared = intersection(a, b, offset);
#ifdef __CUDA_ARCH__
  if (!(shared > 0)) return 0;  // Most pairs are apart, and dividing is slow.
#endif
  return greater(shared / (area(a, offset) + area(b, offset) - shared), V{});
}

}  // namespace mmf
