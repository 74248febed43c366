// Sampling at rotated boxes. `input` is (N, C, H, W) with any strides, no empty side and fewer than 2^31
// pixels. `grad_input` is dense, and is filled whole. The other tensors are contiguous, and `rois` and
// `boxes` are in the accumulation type.
#include <mmf/bind.h>

namespace mmf {

// `rois` is (R, 6). `output` and `grad` are (R, C, h, w).
void roi_align_rotated(Context&, const In& input, const In& rois, double scale, int64_t sampling_ratio,
                       bool aligned, bool clockwise, const Out& output);
void roi_align_rotated_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                                int64_t sampling_ratio, bool aligned, bool clockwise, const Out& grad_input);

// Turns each group of `orientations` channels of (R, C, h, w) bins by its RoI's angle. `transposed` gives the
// gradient.
void turn_orientations(Context&, const In& pooled, const In& rois, int64_t orientations, bool transposed,
                       const Out& output);

// `boxes` is (N, H, W, 5). `output` and `grad` have the shape of `input`.
void rotated_feature_align(Context&, const In& input, const In& boxes, double scale, bool with_corners,
                           const Out& output);
void rotated_feature_align_backward(Context&, const In& grad, const In& boxes, double scale,
                                    bool with_corners, const Out& grad_input);

MMF_BIND(roi_align_rotated);
MMF_BIND(roi_align_rotated_backward);
MMF_BIND(turn_orientations);
MMF_BIND(rotated_feature_align);
MMF_BIND(rotated_feature_align_backward);

}  // namespace mmf
