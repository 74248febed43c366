// Where BorderAlign samples.
#pragma once

#include <mmf/roi.h>

namespace mmf {

enum Side { kTop, kLeft, kBottom, kRight, kSides };

// One side of one box. The top and left start at (x1, y1), and the bottom and right at (x2, y2).
template <class A>
struct Border {
  bool horizontal;
  Lerp<A> across;  // Not inside, if the box is not finite.
  A start, step;
  int32_t steps, size;

  // Calls visit(position) for each sample. The steps are added up, as mmcv does: the last bit decides
  // whether a border that ends a pixel outside the map is still inside.
  template <class Visit>
  MMF_INLINE void for_each_position(const Visit& visit) const {
    A position = start;
    for (int32_t i = 0; i <= steps; ++i, position += step) visit(position);
  }

  MMF_INLINE Lerp<A> along(A position) const { return lerp_clamped(position, size); }
};

template <class A>
struct Borders {
  const A* boxes;
  int64_t count;  // In each image.
  int32_t height, width, pool_size;

  Borders(const In& input, const In& boxes, int64_t pool_size)
      : boxes(boxes.data<A>()),
        count(boxes.size[1]),
        height(int32_t(input.size[2])),
        width(int32_t(input.size[3])),
        pool_size(int32_t(pool_size)) {}

  MMF_INLINE const A* corners(int64_t image, int64_t box) const { return boxes + 4 * (image * count + box); }

  MMF_INLINE bool is_valid(int64_t image, int64_t box) const {
    const A* xy = corners(image, box);
    return is_finite(xy[0]) && is_finite(xy[1]) && is_finite(xy[2]) && is_finite(xy[3]);
  }

  MMF_INLINE Border<A> operator()(int64_t image, int64_t box, int side) const {
    const A* xy = corners(image, box);
    const bool horizontal = side == kTop || side == kBottom;
    const int from = side < kBottom ? 0 : 2, to = 2 - from, along = horizontal ? 0 : 1;
    const A across = is_valid(image, box) ? xy[from + 1 - along] : A(NAN);
    return {horizontal,       lerp_clamped(across, horizontal ? height : width),
            xy[from + along], (xy[to + along] - xy[from + along]) / A(pool_size),
            pool_size,        horizontal ? width : height};
  }
};

}  // namespace mmf
