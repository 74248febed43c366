// Bilinear samples at points. `input` is (N, C, H, W) with any strides, no empty side and a multiple of four
// channels. `points` is (N, h, w, 2), in the accumulation type, and `output` and `grad` are (N, C, h, w);
// these three are contiguous.
#include <mmf/bind.h>

namespace mmf {

void point_sample(Context&, const In& input, const In& points, bool align_corners, const Out& output);

// Fills all of `grad_input`, which is dense.
void point_sample_backward(Context&, const In& grad, const In& points, bool align_corners,
                           const Out& grad_input);

MMF_BIND(point_sample);
MMF_BIND(point_sample_backward);

}  // namespace mmf
