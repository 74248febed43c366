#include "../sampling/cpu.h"
#include "math.h"

namespace mmf {

void bezier_align(Context&, const In& input, const In& beziers, double scale, int64_t sampling_ratio,
                  bool aligned, const Out& output) {
  dispatch_wide(input.dtype, [&]<class A>(A) {
    const CurvedRegions<A> sampler(input, beziers, output, scale, sampling_ratio, aligned);
    gather<A, Pixel<A>>(input, plan_regions<A>(sampler, input, output), output);
  });
}

void bezier_align_backward(Context&, const In& grad, const In& beziers, double scale, int64_t sampling_ratio,
                           bool aligned, const Out& grad_input) {
  dispatch_wide(grad.dtype, [&]<class A>(A) {
    const CurvedRegions<A> sampler(grad_input, beziers, grad, scale, sampling_ratio, aligned);
    scatter<A, Pixel<A>>(grad, plan_regions<A>(sampler, grad_input, grad), grad_input);
  });
}

}  // namespace mmf
