// Gathering takes a thread for each output. Scores take a warp for each edge, with the channels in its lanes.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class A>
__global__ void gather(const A* __restrict__ features, Gathering<A> from, int64_t count, A* output) {
  const int64_t index = thread_index();
  if (index >= count) return;
  const int64_t row = index / from.outputs;
  A sum = 0;
  from.for_each_term(row / from.channels, index - row * from.outputs,
                     [&](int32_t point, A weight) { sum += weight * features[row * from.points + point]; });
  output[index] = sum;
}

template <class A>
__global__ void scatter(const A* __restrict__ grad, Gathering<A> from, int64_t count, A* grad_features) {
  const int64_t index = thread_index();
  if (index >= count) return;
  const int64_t row = index / from.outputs;
  from.for_each_term(row / from.channels, index - row * from.outputs, [&](int32_t point, A weight) {
    atomicAdd(grad_features + row * from.points + point, weight * grad[index]);
  });
}

template <class A>
__global__ void assign(const A* __restrict__ scores, const A* __restrict__ points,
                       const A* __restrict__ centres, Edges edges, int64_t count, A* output) {
  const int64_t edge = thread_index() / kWarp;
  if (edge >= count) return;
  const Edges::Ends ends = edges.of(edge);
  for (int64_t c = threadIdx.x % kWarp; c < edges.channels; c += kWarp) {
    A sum = 0;
    for (int64_t base = 0, at = c; ends.exist && base < edges.bases; ++base, at += edges.channels)
      sum += scores[edge * edges.bases + base] * (points[ends.neighbour + at] - centres[ends.centre + at]);
    output[edge * edges.channels + c] = sum;
  }
}

template <class A>
__global__ void assign_backward(const A* __restrict__ grad, const A* __restrict__ scores,
                                const A* __restrict__ points, const A* __restrict__ centres, Edges edges,
                                int64_t count, A* grad_scores, A* grad_points, A* grad_centres) {
  const int64_t edge = thread_index() / kWarp, lane = threadIdx.x % kWarp;
  if (edge >= count) return;
  const Edges::Ends ends = edges.of(edge);
  for (int64_t base = 0; base < edges.bases; ++base) {
    const A score = scores[edge * edges.bases + base];
    A sum = 0;
    for (int64_t c = lane; ends.exist && c < edges.channels; c += kWarp) {
      const int64_t at = base * edges.channels + c;
      const A own = grad[edge * edges.channels + c];
      sum += own * (points[ends.neighbour + at] - centres[ends.centre + at]);
      atomicAdd(grad_points + ends.neighbour + at, score * own);
      atomicAdd(grad_centres + ends.centre + at, -score * own);
    }
    sum = warp_sum(sum);
    if (lane == 0) grad_scores[edge * edges.bases + base] = sum;
  }
}

}  // namespace

void gather_points(Context& context, const In& features, const In& indices, const In& weights, bool,
                   const Out& output) {
  dispatch_wide(features.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, gather<A>, output.numel, features.data<A>(),
                   Gathering<A>(features, indices, weights), output.numel, output.data<A>());
  });
}

void gather_points_backward(Context& context, const In& grad, const In& indices, const In& weights,
                            const Out& grad_features) {
  dispatch_wide(grad.dtype, [&](auto zero) {
    using A = decltype(zero);
    fill_zero(context, grad_features.data<A>(), grad_features.numel);
    launch_threads(context, scatter<A>, grad.numel, grad.data<A>(),
                   Gathering<A>(grad_features, indices, weights), grad.numel, grad_features.data<A>());
  });
}

void assign_scores(Context& context, const In& scores, const In& points, const In& centres, const In& indices,
                   const Out& output) {
  dispatch_wide(scores.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, assign<A>, indices.numel * kWarp, scores.data<A>(), points.data<A>(),
                   centres.data<A>(), Edges(indices, points), indices.numel, output.data<A>());
  });
}

void assign_scores_backward(Context& context, const In& grad, const In& scores, const In& points,
                            const In& centres, const In& indices, const Out& grad_scores,
                            const Out& grad_points, const Out& grad_centres) {
  dispatch_wide(scores.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, assign_backward<A>, indices.numel * kWarp, grad.data<A>(), scores.data<A>(),
                   points.data<A>(), centres.data<A>(), Edges(indices, points), indices.numel,
                   grad_scores.data<A>(), grad_points.data<A>(), grad_centres.data<A>());
  });
}

}  // namespace mmf
