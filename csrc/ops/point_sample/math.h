// Points run from 0 to 1 across a map that is surrounded by zeros.
#pragma once

#include <mmf/bilinear.h>
#include <mmf/tensor.h>

namespace mmf {

template <class A>
struct Points {
  const A* coordinates;
  int64_t count;  // In each image.
  int32_t height, width;
  bool align_corners;

  Points(const In& points, const TensorView& maps, bool align_corners)
      : coordinates(points.data<A>()),
        count(points.size[1] * points.size[2]),
        height(int32_t(maps.size[2])),
        width(int32_t(maps.size[3])),
        align_corners(align_corners) {}

  MMF_INLINE Lerp<A> lerp(A coordinate, int32_t size) const {
    return lerp_padded(align_corners ? coordinate * A(size - 1) : unfused_mul(coordinate, A(size)) - A(0.5),
                       size);
  }

  // Calls visit(y, x, weight) for the pixels in a point's sample.
  template <class Visit>
  MMF_INLINE void for_each_pixel(int64_t image, int64_t index, const Visit& visit) const {
    const A* point = coordinates + 2 * (image * count + index);
    for_each_corner(lerp(point[1], height), lerp(point[0], width), visit);
  }
};

}  // namespace mmf
