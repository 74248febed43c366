// Where deformable convolution samples.
//
// Each output pixel samples the input once for each tap of the kernel. Those samples, times the mask, are
// the pixel's column, and the output is the product of the columns and the weights.
//
// All kernels take `offset` (N, D * taps * 2, h, w) and `mask` (N, D * taps, h, w) or None, contiguous and in
// the accumulation type, and `weight` (O, C / groups, kernel height, kernel width). No tensor is empty.
// The CPU and CUDA have different kernels, so each file binds its own.
#pragma once

#include <mmf/bilinear.h>
#include <mmf/tensor.h>

namespace mmf {

// One sample. Its corners are in reading order, and all lie in the map.
template <class A>
struct Sample {
  SlopedLerp<A> y, x;
  A mask;

  MMF_INLINE bool inside() const { return y.inside && x.inside; }

  MMF_INLINE int32_t pixel(int corner, int32_t width) const {
    return (corner & 2 ? y.high : y.low) * width + (corner & 1 ? x.high : x.low);
  }

  MMF_INLINE A weight(int corner) const {
    return (corner & 2 ? y.high_weight : y.low_weight) * (corner & 1 ? x.high_weight : x.low_weight) * mask;
  }

  struct Gradient {
    A y, x, mask;
  };

  // From the dot product, over channels, of each corner with the column's gradient.
  MMF_INLINE Gradient gradient(const A (&dots)[4]) const {
    if (!inside()) return {};
    const A top = x.low_weight * dots[0] + x.high_weight * dots[1];
    const A bottom = x.low_weight * dots[2] + x.high_weight * dots[3];
    const A left = y.low_weight * dots[0] + y.high_weight * dots[2];
    const A right = y.low_weight * dots[1] + y.high_weight * dots[3];
    return {mask * (y.low_slope * top + y.high_slope * bottom),
            mask * (x.low_slope * left + x.high_slope * right), y.low_weight * top + y.high_weight * bottom};
  }
};

struct ConvAxis {
  int32_t size, output_size, taps, stride, padding, dilation;

  template <class A>
  MMF_INLINE SlopedLerp<A> lerp(int32_t output, int32_t tap, A offset) const {
    return lerp_padded(A(output * stride - padding + tap * dilation) + offset, size);
  }
};

// Where one sample's numbers lie in `offset` and `mask`, and in their gradients.
struct Slots {
  int64_t y, x, mask;
};

template <class A>
struct Deformation {
  const A *offset, *mask;
  ConvAxis y, x;
  int32_t taps, output_pixels;
  int32_t deform_groups, deform_channels, group_channels;  // The channels are those of one group.

  Deformation(const In& input, const In& offset, const In& mask, const In& weight, int64_t stride_y,
              int64_t stride_x, int64_t padding_y, int64_t padding_x, int64_t dilation_y, int64_t dilation_x)
      : offset(offset.data<A>()), mask(mask.data<A>()) {
    const auto axis = [&](int dim, int32_t stride, int32_t padding, int32_t dilation) {
      return ConvAxis{int32_t(input.size[dim]),
                      int32_t(offset.size[dim]),
                      int32_t(weight.size[dim]),
                      stride,
                      padding,
                      dilation};
    };
    y = axis(2, stride_y, padding_y, dilation_y), x = axis(3, stride_x, padding_x, dilation_x);
    taps = y.taps * x.taps, output_pixels = y.output_size * x.output_size;
    deform_groups = offset.size[1] / (2 * taps), deform_channels = input.size[1] / deform_groups;
    group_channels = weight.size[1];
  }

  MMF_INLINE Slots slots(int64_t image, int32_t deform_group, int32_t tap, int32_t pixel) const {
    const int64_t plane = ((image * deform_groups + deform_group) * taps + tap) * output_pixels;
    return {2 * plane + pixel, 2 * plane + output_pixels + pixel, plane + pixel};
  }

  MMF_INLINE Sample<A> sample(const Slots& slots, int32_t row, int32_t column, int32_t tap_y,
                              int32_t tap_x) const {
    return {y.lerp(row, tap_y, offset[slots.y]), x.lerp(column, tap_x, offset[slots.x]),
            mask ? mask[slots.mask] : A(1)};
  }
};

}  // namespace mmf
