// The cost volume of two maps. `first`, `second` and their gradients are (N, C, H, W), and `volume` and
// `grad` are (N, S * S, H, W), where S = 2 * reach + 1. All are contiguous, and float32 or float64.
#include <mmf/bind.h>

namespace mmf {

void correlation(Context&, const In& first, const In& second, int64_t reach, int64_t step_y, int64_t step_x,
                 const Out& volume);

// The gradient of one map, from the `other`. `of_second` says which of the two is wanted.
void correlation_backward(Context&, const In& grad, const In& other, int64_t reach, int64_t step_y,
                          int64_t step_x, bool of_second, const Out& grad_map);

MMF_BIND(correlation);
MMF_BIND(correlation_backward);

}  // namespace mmf
