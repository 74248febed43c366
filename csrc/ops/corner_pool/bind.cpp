// Running maxima along `dim`. All tensors of a call are dense, with one shape and one order in memory.
#include <mmf/bind.h>

namespace mmf {

void corner_pool(Context&, const In& input, int64_t dim, bool reverse, const Out& output);

void corner_pool_backward(Context&, const In& grad, const In& input, int64_t dim, bool reverse,
                          const Out& grad_input);

MMF_BIND(corner_pool);
MMF_BIND(corner_pool_backward);

}  // namespace mmf
