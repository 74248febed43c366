// Multi-scale deformable attention. Every tensor is contiguous.
//
// `value` is (N, keys, heads, channels), and `output` and `grad` are (N, queries, heads * channels). `shapes`
// is (levels, 2) and `starts` is (levels), in int64. `locations` is (N, queries, heads, levels, points, 2)
// and `weights` is (N, queries, heads, levels, points), in the accumulation type.
#include <mmf/bind.h>

namespace mmf {

void deform_attn(Context&, const In& value, const In& shapes, const In& starts, const In& locations,
                 const In& weights, const Out& output);

// Fills the gradients. `grad_value` may be None, or both of the others.
void deform_attn_backward(Context&, const In& grad, const In& value, const In& shapes, const In& starts,
                          const In& locations, const In& weights, const Out& grad_value,
                          const Out& grad_locations, const Out& grad_weights);

MMF_BIND(deform_attn);
MMF_BIND(deform_attn_backward);

}  // namespace mmf
