// 3 x 3 convolution with stride 1 and one pixel of zero padding, by Winograd's minimal filtering. It is for
// the CPU alone, since cuDNN has its own. All tensors are float32. Maps are (N, C, H, W) with adjacent
// channels, and their numbers of channels are multiples of 32.
#include <mmf/bind.h>

namespace mmf {

// `weight` is (K, C, 3, 3) with any strides. `bias` is (K,), contiguous, or None.
void winograd(Context&, const In& input, const In& weight, const In& bias, const Out& output);

// Fills `grad_weight`, which has any strides.
void winograd_weight_gradient(Context&, const In& input, const In& grad, const Out& grad_weight);

MMF_BIND(winograd);
MMF_BIND(winograd_weight_gradient);

}  // namespace mmf
