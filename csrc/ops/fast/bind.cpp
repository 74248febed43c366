// The kernels under `mmfoundation.fast`. They are for the CPU alone, and all tensors are float32.
#include <mmf/bind.h>

namespace mmf {

// 3 x 3 convolution with stride 1 and one pixel of zero padding. Maps are (N, C, H, W), and their channels
// are adjacent and fill whole vectors. `weight` is (K, C, 3, 3) with any strides. `bias` is contiguous, or
// None.
void winograd(Context&, const In& input, const In& weight, const In& bias, const Out& output);

// Fills `grad_weight`, which has any strides.
void winograd_weight_gradient(Context&, const In& input, const In& grad, const Out& grad_weight);

// `input` is (N, A, B) and `output` (N, B, A). Both are contiguous.
void transpose(Context&, const In& input, const Out& output);

// x * sigmoid(x). Both tensors are contiguous, and they may be the same one.
void silu(Context&, const In& input, const Out& output);

MMF_BIND(winograd);
MMF_BIND(winograd_weight_gradient);
MMF_BIND(transpose);
MMF_BIND(silu);

}  // namespace mmf
