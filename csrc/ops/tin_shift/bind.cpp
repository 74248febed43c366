// Moves groups of channels through time. `input` and `output` are (N, T, G, L), where L is all the elements
// of a group in one frame, and `shift` is (N, G) int64. All are contiguous.
#include <mmf/bind.h>

namespace mmf {

void tin_shift(Context&, const In& input, const In& shift, const Out& output);

MMF_BIND(tin_shift);

}  // namespace mmf
