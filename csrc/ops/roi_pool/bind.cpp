// RoIPool. `input` is (N, C, H, W) with any strides, no empty side, and H * W < 2^31. `rois` is (R, 5),
// contiguous, in the accumulation type. `output` and `grad` are (R, C, h, w), contiguous.
#include <mmf/bind.h>

namespace mmf {

// Returns where the maxima lie, in a form that only the backward kernel reads; or nothing, without `locate`.
Out roi_pool(Context&, const In& input, const In& rois, double scale, bool locate, const Out& output);

// Fills all of `grad_input`, which is dense.
void roi_pool_backward(Context&, const In& grad, const In& places, const In& rois, double scale,
                       const Out& grad_input);

MMF_BIND(roi_pool);
MMF_BIND(roi_pool_backward);

}  // namespace mmf
