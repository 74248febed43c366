// Where the ops on rotated boxes sample. Each has a sampler, as in sampling/cpu.h.
#pragma once

#include <mmf/roi.h>

namespace mmf {

// One side of a rotated RoI. Positions count from the RoI's centre.
template <class A>
struct RotatedAxis : SampledBins<A> {
  A low, high;  // The map's shadow on this axis.

  MMF_INLINE Span near_map(int32_t bin) const { return this->samples_near(bin, low, high); }
};

template <class A>
struct RotatedRoi {
  int64_t image;  // A bad RoI has no samples.
  int32_t height, width;
  A centre_y, centre_x, cos, sin;
  RotatedAxis<A> down, across;

  template <class Visit>
  MMF_INLINE void for_each_pixel(int32_t bin_y, int32_t bin_x, const Visit& visit) const {
    const Span rows = down.near_map(bin_y), columns = across.near_map(bin_x);
    const A share = 1 / (A(down.samples) * A(across.samples));
    for (int32_t i = rows.begin; i < rows.end; ++i) {
      const A v = down.position(bin_y, i);
      for (int32_t j = columns.begin; j < columns.end; ++j) {
        const A u = across.position(bin_x, j);
        for_each_corner(lerp_clamped(unfused_mul(v, cos) - unfused_mul(u, sin) + centre_y, height),
                        lerp_clamped(unfused_mul(v, sin) + unfused_mul(u, cos) + centre_x, width),
                        [&](int32_t y, int32_t x, A weight) { visit(y, x, share * weight); });
      }
    }
  }
};

// The sampler of roi_align_rotated. An item is an RoI.
template <class A>
struct RotatedRois : Regions<A, 6> {
  using Item = RotatedRoi<A>;
  static constexpr int kTileRows = 7, kTileColumns = 7;

  int32_t sampling_ratio;
  bool aligned, clockwise;

  RotatedRois(const TensorView& maps, const In& rois, const TensorView& pooled, double scale,
              int64_t sampling_ratio, bool aligned, bool clockwise)
      : Regions<A, 6>(regions_of<A, 6>(maps, rois, pooled, scale)),
        sampling_ratio(int32_t(sampling_ratio)),
        aligned(aligned),
        clockwise(clockwise) {}

  MMF_INLINE Item operator[](int64_t index) const {
    const int64_t image = this->image(index);
    if (image < 0) return {};
    const A* row = this->rois + 6 * index;
    const A shift = aligned ? A(0.5) : A(0), angle = clockwise ? -row[5] : row[5];
    const A x = unfused_mul(row[1], this->scale) - shift, y = unfused_mul(row[2], this->scale) - shift;
    const A cos = std::cos(angle), sin = std::sin(angle);
    const A half_height = A(this->height) / 2, half_width = A(this->width) / 2;

    // The axis that runs along the unit vector (dy, dx).
    const auto axis = [&](A side, int32_t bins, A dy, A dx) -> RotatedAxis<A> {
      constexpr A kMargin = 3;  // Samples count up to a pixel outside the map.
      const A scaled = unfused_mul(side, this->scale), length = aligned ? scaled : greater(scaled, A(1));
      const A middle = dy * (half_height - y) + dx * (half_width - x);
      const A reach = std::abs(dy) * half_height + std::abs(dx) * half_width + kMargin;
      const A bin_length = length / A(bins);
      return {{-length / 2, bin_length, samples_in_bin(bin_length, sampling_ratio)},
              middle - reach,
              middle + reach};
    };
    const auto down = axis(row[4], this->bins_y, cos, sin), across = axis(row[3], this->bins_x, -sin, cos);
    return {image, this->height, this->width, y, x, cos, sin, down, across};
  }
};

// An image with a box at each pixel. A bin is that pixel, plus samples at the box's centre and corners.
template <class A>
struct BoxedImage {
  int64_t image;
  const A* boxes;
  int32_t height, width;
  A scale;
  bool with_corners;

  template <class Visit>
  MMF_INLINE void for_each_pixel(int32_t row, int32_t column, const Visit& visit) const {
    const auto sample = [&](A y, A x) {
      for_each_corner(lerp_clamped(y, height), lerp_clamped(x, width), visit);
    };
    const A* box = boxes + 5 * ((image * height + row) * width + column);
    const A y = unfused_mul(box[0], scale), x = unfused_mul(box[1], scale);  // R3Det's weights need y first.
    visit(row, column, A(1));
    sample(y, x);
    if (!with_corners) return;
    const A cos = std::cos(box[4]), sin = std::sin(box[4]);
    for (int corner = 0; corner < 4; ++corner) {
      const A u = box[2] * scale / (corner & 1 ? 2 : -2), v = box[3] * scale / (corner & 2 ? 2 : -2);
      sample(y + unfused_mul(u, sin) + unfused_mul(v, cos), x + unfused_mul(u, cos) - unfused_mul(v, sin));
    }
  }
};

// The sampler of rotated_feature_align. An item is an image.
template <class A>
struct BoxedImages {
  using Item = BoxedImage<A>;
  static constexpr int kTileRows = 2, kTileColumns = 32;

  Item first;

  BoxedImages(const In& boxes, double scale, bool with_corners)
      : first{0, boxes.data<A>(), int32_t(boxes.size[1]), int32_t(boxes.size[2]), A(scale), with_corners} {}

  MMF_INLINE Item operator[](int64_t index) const {
    Item item = first;
    item.image = index;
    return item;
  }
};

// How an RoI's angle mixes a group of channels that hold one feature at evenly spaced orientations.
template <class A>
struct Turn {
  int32_t orientations, shift, step;
  A fraction;

  MMF_INLINE Turn(A angle, int32_t orientations, bool transposed) : orientations(orientations) {
    // The mix jumps at whole steps, so this rounds as mmcv does.
    const auto exact = A(double(angle * A(orientations)) / (2 * 3.14159265358979323846));
    const A steps = is_finite(exact) ? exact : A(0), whole = std::floor(steps);
    const auto forward = int32_t(std::fmod(whole, A(orientations)));
    shift = transposed ? forward : -forward, step = transposed ? -1 : 1;
    fraction = steps - whole;
  }

  // The two channels, 0 and 1, that `channel` mixes.
  MMF_INLINE int64_t source(int64_t channel, int which) const {
    const auto own = int32_t(channel % orientations);
    return channel - own + (own + shift + which * step + orientations) % orientations;
  }

  template <class V>
  MMF_INLINE V mix(V first, V second) const {
    return (1 - fraction) * first + fraction * second;
  }
};

}  // namespace mmf
