// CARAFE. `features` is (N, C, H, W), `masks` (N, groups * side^2, scale * H, scale * W) in the accumulation
// type, and `output` and `grad` (N, C, scale * H, scale * W). None is empty, and all may have any strides.
#include <mmf/bind.h>

namespace mmf {

void carafe(Context&, const In& features, const In& masks, int64_t side, const Out& output);

// Fills all of each gradient that is not None.
void carafe_backward(Context&, const In& grad, const In& features, const In& masks, int64_t side,
                     const Out& grad_features, const Out& grad_masks);

MMF_BIND(carafe);
MMF_BIND(carafe_backward);

}  // namespace mmf
