// PSAMask. `relative` is (N, mask_height * mask_width, H, W) and `absolute` (N, H * W, H, W), with any
// strides. The forward fills all of `absolute`, and the backward all of `relative`.
#include <mmf/bind.h>

namespace mmf {

void psa_mask(Context&, const In& relative, int64_t mask_height, int64_t mask_width, bool distribute,
              const Out& absolute);

void psa_mask_backward(Context&, const In& absolute, int64_t mask_height, int64_t mask_width, bool distribute,
                       const Out& relative);

MMF_BIND(psa_mask);
MMF_BIND(psa_mask_backward);

}  // namespace mmf
