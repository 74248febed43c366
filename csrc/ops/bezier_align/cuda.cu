#include "../sampling/cuda.h"
#include "math.h"

namespace mmf {

void bezier_align(Context& context, const In& input, const In& beziers, double scale, int64_t sampling_ratio,
                  bool aligned, const Out& output) {
  dispatch_wide(input.dtype, [&](auto zero) {
    using A = decltype(zero);
    cuda::gather<A>(context, input, CurvedRegions<A>(input, beziers, output, scale, sampling_ratio, aligned),
                    output);
  });
}

void bezier_align_backward(Context& context, const In& grad, const In& beziers, double scale,
                           int64_t sampling_ratio, bool aligned, const Out& grad_input) {
  dispatch_wide(grad.dtype, [&](auto zero) {
    using A = decltype(zero);
    const CurvedRegions<A> sampler(grad_input, beziers, grad, scale, sampling_ratio, aligned);
    cuda::scatter<A>(context, grad, sampler, grad_input);
  });
}

}  // namespace mmf
