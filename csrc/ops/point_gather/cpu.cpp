// A task of the gathering is one channel of one cloud, which stays in the cache.
#include <mmf/memory.h>
#include <mmf/simd_tail.h>
#include <mmf/threads.h>

#include <algorithm>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kStepsForAThread = 1 << 15;

// The largest index, where a negative one counts as huge.
uint32_t worst_index(const In& indices) {
  const int32_t* all = indices.data<int32_t>();
  uint32_t worst = 0;
  for (int64_t i = 0; i < indices.numel; ++i) worst = greater(worst, uint32_t(all[i]));
  return worst;
}

// Calls visit(row, entry) for each channel of each cloud.
template <class A, class Visit>
void for_each_row(const Gathering<A>& from, int64_t batch, const Visit& visit) {
  parallel_for(batch * from.channels, kStepsForAThread / (from.outputs + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) visit(row, row / from.channels);
  });
}

}  // namespace

void gather_points(Context&, const In& features, const In& indices, const In& weights, bool strict,
                   const Out& output) {
  const uint32_t worst = worst_index(indices);
  const bool are_valid = indices.numel == 0 || worst < features.size[2];
  require(are_valid || !strict, "indices must name one of the ", features.size[2], " points, but one is ",
          int32_t(worst));
  dispatch_wide(features.dtype, [&]<class A>(A) {
    const Gathering<A> from(features, indices, weights);
    prefer_huge_pages(output.data<A>(), output.numel * sizeof(A));
    for_each_row(from, features.size[0], [&](int64_t row, int64_t entry) {
      const A* __restrict__ source = features.data<A>() + row * from.points;
      A* __restrict__ target = output.data<A>() + row * from.outputs;
      if (are_valid && !weights) {
        const int32_t* own = from.indices + entry * from.outputs;
        for (int64_t i = 0; i < from.outputs; ++i) target[i] = source[own[i]];
        return;
      }
      for (int64_t i = 0; i < from.outputs; ++i) {
        A sum = 0;
        from.for_each_term(entry, i, [&](int32_t point, A weight) { sum += weight * source[point]; });
        target[i] = sum;
      }
    });
  });
}

void gather_points_backward(Context&, const In& grad, const In& indices, const In& weights,
                            const Out& grad_features) {
  const bool are_valid = worst_index(indices) < grad_features.size[2];
  dispatch_wide(grad.dtype, [&]<class A>(A) {
    const Gathering<A> from(grad_features, indices, weights);
    for_each_row(from, grad.size[0], [&](int64_t row, int64_t entry) {
      const A* source = grad.data<A>() + row * from.outputs;
      A* target = grad_features.data<A>() + row * from.points;
      std::fill_n(target, from.points, A(0));
      if (are_valid && !weights) {
        const int32_t* own = from.indices + entry * from.outputs;
        for (int64_t i = 0; i < from.outputs; ++i) target[own[i]] += source[i];
        return;
      }
      for (int64_t i = 0; i < from.outputs; ++i)
        from.for_each_term(entry, i, [&](int32_t point, A weight) { target[point] += weight * source[i]; });
    });
  });
}

void assign_scores(Context&, const In& scores, const In& points, const In& centres, const In& indices,
                   const Out& output) {
  dispatch_wide(scores.dtype, [&]<class A>(A) {
    const Edges edges(indices, points);
    const int64_t bases = edges.bases, channels = edges.channels;
    const A *all_scores = scores.data<A>(), *neighbours = points.data<A>(), *middles = centres.data<A>();
    A* sums = output.data<A>();
    parallel_for(indices.numel, kStepsForAThread / (bases * channels + 1), [&](int64_t begin, int64_t end) {
      for (int64_t edge = begin; edge < end; ++edge) {
        const Edges::Ends ends = edges.of(edge);
        for (int64_t c = 0; c < channels; c += simd::kLanes<A>) {
          simd::Vec<A> sum = {};
          for (int64_t base = 0, at = c; ends.exist && base < bases; ++base, at += channels) {
            const auto step = simd::load_up_to(neighbours + ends.neighbour + at, channels - c) -
                              simd::load_up_to(middles + ends.centre + at, channels - c);
            sum = simd::mul_add(simd::broadcast(all_scores[edge * bases + base]), step, sum);
          }
          simd::store_up_to(sums + edge * channels + c, channels - c, sum);
        }
      }
    });
  });
}

// A task is one base of one cloud, since no other adds to its part of the gradients.
void assign_scores_backward(Context&, const In& grad, const In& scores, const In& points, const In& centres,
                            const In& indices, const Out& grad_scores, const Out& grad_points,
                            const Out& grad_centres) {
  dispatch_wide(scores.dtype, [&]<class A>(A) {
    const Edges edges(indices, points);
    const int64_t bases = edges.bases, channels = edges.channels;
    const A *grads = grad.data<A>(), *all_scores = scores.data<A>();
    const A *neighbours = points.data<A>(), *middles = centres.data<A>();
    A *to_scores = grad_scores.data<A>(), *to_points = grad_points.data<A>(),
      *to_centres = grad_centres.data<A>();
    parallel_for(indices.size[0] * bases, 1, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task / bases * edges.in_cloud, base = task % bases;
        for (int64_t edge = first; edge < first + edges.in_cloud; ++edge) {
          const Edges::Ends ends = edges.of(edge);
          const A score = all_scores[edge * bases + base];
          simd::Vec<A> sum = {};
          for (int64_t c = 0; ends.exist && c < channels; c += simd::kLanes<A>) {
            const int64_t left = channels - c, at = base * channels + c;
            const auto own = simd::load_up_to(grads + edge * channels + c, left);
            const auto add = [&](A* target, A factor) {
              simd::store_up_to(target, left, simd::load_up_to(target, left) + factor * own);
            };
            sum += own * (simd::load_up_to(neighbours + ends.neighbour + at, left) -
                          simd::load_up_to(middles + ends.centre + at, left));
            add(to_points + ends.neighbour + at, score);
            add(to_centres + ends.centre + at, -score);
          }
          to_scores[edge * bases + base] = simd::fold(sum, [](auto a, auto b) { return a + b; });
        }
      }
    });
  });
}

}  // namespace mmf
