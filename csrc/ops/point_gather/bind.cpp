// Features taken by index. All tensors are contiguous, floats are in one accumulation type, and indices are
// int32. An index that names no point contributes nothing.
#include <mmf/bind.h>

namespace mmf {

// output[b, c, m] = sum over k of weights[b, m, k] * features[b, c, indices[b, m, k]]. Without weights, K
// is 1. With `strict`, the CPU refuses an index that names no point.
void gather_points(Context&, const In& features, const In& indices, const In& weights, bool strict,
                   const Out& output);
void gather_points_backward(Context&, const In& grad, const In& indices, const In& weights,
                            const Out& grad_features);

// output[b, n, k, :] = sum over m of scores[b, n, k, m] * (points[b, j, m, :] - centres[b, i, m, :]),
// where j is indices[b, n, k] and i is indices[b, n, 0].
void assign_scores(Context&, const In& scores, const In& points, const In& centres, const In& indices,
                   const Out& output);
// The last two gradients must hold zeros.
void assign_scores_backward(Context&, const In& grad, const In& scores, const In& points, const In& centres,
                            const In& indices, const Out& grad_scores, const Out& grad_points,
                            const Out& grad_centres);

MMF_BIND(gather_points);
MMF_BIND(gather_points_backward);
MMF_BIND(assign_scores);
MMF_BIND(assign_scores_backward);

}  // namespace mmf
