#include "../sampling/cuda.h"
#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kTurnedChannels = 64;

// A block has a run of one RoI's channels, and a warp one of them at a time.
template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    turn_channels(Maps<const T> pooled, const A* rois, int32_t orientations, bool transposed,
                  Maps<T> output) {
  const auto runs = unsigned(ceil_div(pooled.channels, kTurnedChannels));
  const int64_t r = blockIdx.x / runs, begin = int64_t(blockIdx.x % runs) * kTurnedChannels;
  const int64_t end = lesser(begin + kTurnedChannels, pooled.channels);
  const Turn<A> turn(rois[6 * r + 5], orientations, transposed);
  for (int64_t c = begin + threadIdx.x / kWarp; c < end; c += kBlock / kWarp) {
    const T *first = pooled.at(r, turn.source(c, 0)), *second = pooled.at(r, turn.source(c, 1));
    for (int64_t i = threadIdx.x % kWarp; i < pooled.height * pooled.width; i += kWarp)
      output.at(r, c)[i] = T(turn.mix(A(first[i]), A(second[i])));
  }
}

}  // namespace

void roi_align_rotated(Context& context, const In& input, const In& rois, double scale,
                       int64_t sampling_ratio, bool aligned, bool clockwise, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const RotatedRois<Acc<T>> sampler(input, rois, output, scale, sampling_ratio, aligned, clockwise);
    gather<T>(context, input, sampler, output);
  });
}

void roi_align_rotated_backward(Context& context, const In& grad, const In& input, const In& rois,
                                double scale, int64_t sampling_ratio, bool aligned, bool clockwise,
                                const Out& grad_input) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    const RotatedRois<Acc<T>> sampler(input, rois, grad, scale, sampling_ratio, aligned, clockwise);
    scatter<T>(context, grad, sampler, grad_input);
  });
}

void turn_orientations(Context& context, const In& pooled, const In& rois, int64_t orientations,
                       bool transposed, const Out& output) {
  dispatch(pooled.dtype, [&](auto zero) {
    using T = decltype(zero);
    launch(context, turn_channels<T>, pooled.size[0] * ceil_div(pooled.size[1], kTurnedChannels), kBlock,
           pooled.maps<T>(), rois.data<Acc<T>>(), int32_t(orientations), transposed, output.maps<T>());
  });
}

void rotated_feature_align(Context& context, const In& input, const In& boxes, double scale,
                           bool with_corners, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    gather<T>(context, input, BoxedImages<Acc<T>>(boxes, scale, with_corners), output);
  });
}

void rotated_feature_align_backward(Context& context, const In& grad, const In& boxes, double scale,
                                    bool with_corners, const Out& grad_input) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    scatter<T>(context, grad, BoxedImages<Acc<T>>(boxes, scale, with_corners), grad_input);
  });
}

}  // namespace mmf
