// Pooling between two Bezier curves. `input` is (N, C, H, W) with any strides, no empty side and fewer than
// 2^31 pixels, and `grad_input` is dense and filled whole. `beziers` is (R, 17), and `output` and `grad` are
// (R, C, h, w), contiguous. All are float32 or float64.
#include <mmf/bind.h>

namespace mmf {

void bezier_align(Context&, const In& input, const In& beziers, double scale, int64_t sampling_ratio,
                  bool aligned, const Out& output);
void bezier_align_backward(Context&, const In& grad, const In& beziers, double scale, int64_t sampling_ratio,
                           bool aligned, const Out& grad_input);

MMF_BIND(bezier_align);
MMF_BIND(bezier_align_backward);

}  // namespace mmf
