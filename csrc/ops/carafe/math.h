// A pixel of the features becomes scale x scale subpixels. Each is a weighted sum of the side x side pixels
// around it, its taps; the features are surrounded by zeros.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

struct CarafeShape {
  int64_t batch, groups, group_channels, height, width;
  int32_t side, scale;

  CarafeShape(const In& features, const In& masks, int64_t side)
      : batch(features.size[0]),
        groups(masks.size[1] / (side * side)),
        group_channels(features.size[1] / groups),
        height(features.size[2]),
        width(features.size[3]),
        side(int32_t(side)),
        scale(int32_t(masks.size[2] / height)) {}

  MMF_INLINE int32_t radius() const { return side / 2; }
  MMF_INLINE int32_t taps() const { return side * side; }
  MMF_INLINE bool holds(int64_t y, int64_t x) const { return y >= 0 && y < height && x >= 0 && x < width; }
};

}  // namespace mmf
