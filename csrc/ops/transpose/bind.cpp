// Swapping the last two axes of a tensor, several times as fast as torch's copy on the CPU.
#include <mmf/bind.h>

namespace mmf {

// `input` is (N, A, B) and `output` (N, B, A). Both are float32 and contiguous.
void transpose(Context&, const In& input, const Out& output);

MMF_BIND(transpose);

}  // namespace mmf
