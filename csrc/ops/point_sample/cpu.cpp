// A task is one block of channels of one image, packed as a plane. Backward, it sums into such a plane.
#include <mmf/roi_planes.h>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kRun = 256;  // Points that are packed or unpacked together.

// Calls body(image, channel, plane) for each block of channels, with a plane to work in.
template <class P, class T, class Body>
void for_each_block(const Maps<T>& maps, const Body& body) {
  const int64_t blocks = ceil_div(maps.channels, P::kChannels);
  parallel_for(maps.batch * blocks, 1, [&](int64_t begin, int64_t end) {
    const Plane<P> plane(maps.height, maps.width);
    for (int64_t task = begin; task < end; ++task) body(task / blocks, task % blocks * P::kChannels, plane);
  });
}

// A run of samples. Their rows adjoin, so they count as one.
template <class P, class T>
Strip<T> run_strip(Maps<T> samples, int64_t image, int64_t channel, int64_t first) {
  samples.column_stride = 1;
  return row_strip<P>(samples, image, channel, 0, first,
                      lesser(first + kRun, samples.height * samples.width));
}

template <class T, class A, class P = Pixel<A>>
void forward(const Maps<const T>& input, const Points<A> points, const Maps<T>& output) {
  prefer_huge_pages(output.data, output.numel() * sizeof(T));
  for_each_block<P>(input, [&](int64_t image, int64_t channel, const Plane<P>& plane) {
    for (int64_t y = 0; y < input.height; ++y)
      pack(row_strip<P>(input, image, channel, y, 0, input.width), plane[y]);
    P samples[kRun];
    for (int64_t first = 0; first < points.count; first += kRun) {
      const auto strip = run_strip<P>(output, image, channel, first);
      for (int64_t i = 0; i < strip.length; ++i) {
        P sum = {};
        points.for_each_pixel(image, first + i,
                              [&](int32_t y, int32_t x, A weight) { sum.add(weight, plane[y][x]); });
        for (int part = 0; part < P::kParts; ++part) samples[i].parts[part] = sum.parts[part];
      }
      unpack(samples, strip);
    }
  });
}

template <class T, class A, class P = Pixel<A>>
void backward(const Maps<const T>& grad, const Points<A> points, const Maps<T>& result) {
  prefer_huge_pages(result.data, result.numel() * sizeof(T));
  for_each_block<P>(result, [&](int64_t image, int64_t channel, const Plane<P>& sums) {
    std::fill_n(sums[0], result.height * result.width, P{});
    P shares[kRun];
    for (int64_t first = 0; first < points.count; first += kRun) {
      const auto strip = run_strip<P>(grad, image, channel, first);
      pack(strip, shares);
      for (int64_t i = 0; i < strip.length; ++i) {
        points.for_each_pixel(image, first + i,
                              [&](int32_t y, int32_t x, A weight) { sums[y][x].add(weight, shares[i]); });
      }
    }
    for (int64_t y = 0; y < result.height; ++y)
      unpack(sums[y], row_strip<P>(result, image, channel, y, 0, result.width));
  });
}

}  // namespace

void point_sample(Context&, const In& input, const In& points, bool align_corners, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    forward(input.maps<T>(), Points<Acc<T>>(points, input, align_corners), output.maps<T>());
  });
}

void point_sample_backward(Context&, const In& grad, const In& points, bool align_corners,
                           const Out& grad_input) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    backward(grad.maps<T>(), Points<Acc<T>>(points, grad_input, align_corners), grad_input.maps<T>());
  });
}

}  // namespace mmf
