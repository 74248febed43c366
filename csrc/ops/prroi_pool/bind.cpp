// Precise RoI pooling. `input` is (N, C, H, W) with any strides and no empty side, and `grad_input` is dense
// and filled whole. `rois` is (R, 5), and `output` and `grad` are (R, C, h, w), contiguous. All are float32
// or float64.
#include <mmf/bind.h>

namespace mmf {

void prroi_pool(Context&, const In& input, const In& rois, double scale, const Out& output);
void prroi_pool_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                         const Out& grad_input);

// Fills the contiguous (R, C, 1, 4) `slopes` with each channel's share in the gradients of x1, y1, x2 and y2.
void prroi_pool_slopes(Context&, const In& grad, const In& input, const In& rois, double scale,
                       const Out& slopes);

MMF_BIND(prroi_pool);
MMF_BIND(prroi_pool_backward);
MMF_BIND(prroi_pool_slopes);

}  // namespace mmf
