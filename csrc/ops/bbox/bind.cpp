// Overlaps of boxes. Boxes and their gradients are (count, 4), in the accumulation type of `output` or
// `grad`, which are (N, M), or (N) for aligned boxes. All are contiguous.
#include <mmf/bind.h>

namespace mmf {

void bbox_overlaps(Context&, const In& first, const In& second, bool over_first, int64_t offset,
                   const Out& output);

// Fills all of `result` with the gradient of the first boxes, or else of the second.
void bbox_overlaps_backward(Context&, const In& grad, const In& first, const In& second, bool over_first,
                            int64_t offset, bool of_first, const Out& result);

MMF_BIND(bbox_overlaps);
MMF_BIND(bbox_overlaps_backward);

}  // namespace mmf
