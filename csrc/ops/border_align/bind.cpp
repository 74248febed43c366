// BorderAlign. `input` is (N, 4 C, H, W) with any strides and no empty side. `boxes` is (N, B, 4),
// contiguous, in the accumulation type. `output` and `grad` are (N, C, B, 4), contiguous.
#include <mmf/bind.h>

namespace mmf {

void border_align(Context&, const In& input, const In& boxes, int64_t pool_size, const Out& output);

// Finds the maxima again, and fills all of `grad_input`, which is dense.
void border_align_backward(Context&, const In& grad, const In& input, const In& boxes, int64_t pool_size,
                           const Out& grad_input);

MMF_BIND(border_align);
MMF_BIND(border_align_backward);

}  // namespace mmf
