#include "../sampling/cuda.h"
#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

// A warp has one channel of one RoI, and its lanes share out the bins.
template <class A>
__global__ void __launch_bounds__(kBlock)
    sum_slopes(Maps<const A> grad, Maps<const A> input, PreciseRois<A> rois, A* slopes) {
  const int64_t plane = thread_index() / kWarp, bins = grad.height * grad.width;
  if (plane >= grad.batch * grad.channels) return;
  const PreciseRoi<A> roi = rois[plane / grad.channels];
  A sums[4] = {};
  for (int64_t bin = threadIdx.x % kWarp; bin < bins; bin += kWarp) {
    const A share = grad.data[plane * bins + bin];
    roi.for_each_pair(int32_t(bin / grad.width), int32_t(bin % grad.width),
                      [&](const EdgedTap<A>& y, const EdgedTap<A>& x) {
                        const A value = share * *input.at(roi.image, plane % grad.channels, y.index, x.index);
                        sums[0] += value * y.weight * x.by_start, sums[1] += value * x.weight * y.by_start;
                        sums[2] += value * y.weight * x.by_stop, sums[3] += value * x.weight * y.by_stop;
                      });
  }
  for (int i = 0; i < 4; ++i) {
    const A sum = warp_sum(sums[i]);
    if (threadIdx.x % kWarp == 0) slopes[4 * plane + i] = sum;
  }
}

}  // namespace

void prroi_pool(Context& context, const In& input, const In& rois, double scale, const Out& output) {
  dispatch_wide(input.dtype, [&](auto zero) {
    using A = decltype(zero);
    gather<A>(context, input, PreciseRois<A>(input, rois, output, scale), output);
  });
}

void prroi_pool_backward(Context& context, const In& grad, const In& input, const In& rois, double scale,
                         const Out& grad_input) {
  dispatch_wide(input.dtype, [&](auto zero) {
    using A = decltype(zero);
    scatter<A>(context, grad, PreciseRois<A>(input, rois, grad, scale), grad_input);
  });
}

void prroi_pool_slopes(Context& context, const In& grad, const In& input, const In& rois, double scale,
                       const Out& slopes) {
  dispatch_wide(input.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, sum_slopes<A>, grad.size[0] * grad.size[1] * kWarp, grad.maps<A>(),
                   input.maps<A>(), PreciseRois<A>(input, rois, grad, scale), slopes.data<A>());
  });
}

}  // namespace mmf
