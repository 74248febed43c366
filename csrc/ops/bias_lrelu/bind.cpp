// clamp(gain * leaky_relu(input + bias)), or with `grad`, that times its slope. The tensors are flat, and
// each bias in turn serves `run` neighbouring elements. `bias` may be None, and is of the accumulation type.
#include <mmf/bind.h>

namespace mmf {

void bias_lrelu(Context&, const In& grad, const In& input, const In& bias, int64_t run, double slope,
                double gain, double limit, const Out& output);

MMF_BIND(bias_lrelu);

}  // namespace mmf
