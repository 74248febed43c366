// RoIAlign. `input` is (N, C, H, W) with any strides and no empty side. `rois` is (R, 5), contiguous, in the
// accumulation type. `output` and `grad` are (R, C, h, w), contiguous. `simple` is as in RoiGrid.
#include <mmf/bind.h>

namespace mmf {

void roi_align(Context&, const In& input, const In& rois, double scale, int64_t sampling_ratio, bool take_max,
               bool aligned, bool simple, const Out& output);

// Fills all of `grad_input`, which is dense. `input` is read only if `take_max` is set.
void roi_align_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                        int64_t sampling_ratio, bool take_max, bool aligned, bool simple,
                        const Out& grad_input);

MMF_BIND(roi_align);
MMF_BIND(roi_align_backward);

}  // namespace mmf
