// Deformable RoI pooling. `input` is (N, C, H, W) with any strides and no empty side. `rois` is (R, 5), and
// `offset` and `grad_offset` are (R, 2, h, w), all contiguous and in the accumulation type. `output` and
// `grad` are (R, C, h, w), contiguous.
#include <mmf/bind.h>

namespace mmf {

void deform_roi_pool(Context&, const In& input, const In& rois, const In& offset, double scale,
                     int64_t sampling_ratio, double gamma, const Out& output);

// Fills all of `grad_input`, which is dense, and of `grad_offset`.
void deform_roi_pool_backward(Context&, const In& grad, const In& input, const In& rois, const In& offset,
                              double scale, int64_t sampling_ratio, double gamma, const Out& grad_input,
                              const Out& grad_offset);

MMF_BIND(deform_roi_pool);
MMF_BIND(deform_roi_pool_backward);

}  // namespace mmf
