// Resampling of (N, C, H, W) maps with any strides. Factors are (x, y), and pads (left, right, top, bottom).
// Filters and biases are contiguous and of the accumulation type. A 1-D filter goes along both axes.
#include <mmf/bind.h>

#include "math.h"

namespace mmf {

void upfirdn2d(Context& context, const In& input, const In& filter, const Ints& up, const Ints& down,
               const Ints& pads, bool flip, double gain, const Out& output) {
  dispatch_wide(input.dtype, [&](auto zero) {
    Chain<decltype(zero)> chain;
    chain.add(filter, up, down, pads, flip, gain);
    run_chain(context, chain, input, output);
  });
}

// `bias` may be None.
void filtered_lrelu(Context& context, const In& input, const In& filter_up, const In& filter_down,
                    const In& bias, const Ints& up, const Ints& down, const Ints& pads, bool flip,
                    double slope, double gain, double limit, const Out& output) {
  dispatch_wide(input.dtype, [&](auto zero) {
    using A = decltype(zero);
    Chain<A> chain;
    chain.bias = bias.data<A>();
    chain.add(filter_up, up, {1, 1}, pads, flip, up[0] * up[1]);
    chain.rectified = chain.count - 1;
    chain.rectifier = Rectifier<A>::of(slope, gain, limit);
    chain.add(filter_down, {1, 1}, down, {0, 0, 0, 0}, flip, 1);
    run_chain(context, chain, input, output);
  });
}

MMF_BIND(upfirdn2d);
MMF_BIND(filtered_lrelu);

}  // namespace mmf
