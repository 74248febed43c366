#include <mmf/pixel_maximum.h>
#include <mmf/roi_planes.h>

#include "math.h"

namespace mmf {
namespace {

using Plan = ImagePlan<std::vector<Span>>;

template <class A>
std::vector<Plan> plan_bins(const Regions<A>& regions) {
  return plan_images<std::vector<Span>>(regions, [&](Plan& plan, int64_t r, Span& rows, Span& columns) {
    for (int32_t y = 0; y < regions.bins_y; ++y) rows.cover(plan.y.emplace_back(bin_rows(regions, r, y)));
    for (int32_t x = 0; x < regions.bins_x; ++x)
      columns.cover(plan.x.emplace_back(bin_columns(regions, r, x)));
  });
}

template <class P>
MMF_INLINE P maximum(const Plane<P>& input, Span ys, Span xs) {
  if (ys.empty() || xs.empty()) return {};
  RunningMaximum<P> best;
  for (int32_t y = ys.begin; y < ys.end; ++y) {
    for (int32_t x = xs.begin; x < xs.end; ++x) best.take(input[y][x]);
  }
  return best.value();
}

template <class P>
MMF_INLINE void scatter_maximum(const P& grad, const Plane<P>& input, Span ys, Span xs,
                                const Plane<P>& sums) {
  if (ys.empty() || xs.empty()) return;
  const P* pixels = input[0];
  const Winners<P> winners(maximum(input, ys, xs), [&](const auto& offer) {
    for (int32_t y = ys.end; y-- > ys.begin;) {
      const auto row = int32_t(y * input.width);
      for (int32_t place = row + xs.end; place-- > row + xs.begin;) offer(place, pixels[place]);
    }
  });
  P* targets = sums[0];
  for (int c = 0; c < P::kChannels; ++c) targets[winners[c]][c] += grad[c];
}

}  // namespace

void roi_pool(Context&, const In& input, const In& rois, double scale, const Out& output) {
  dispatch_planes(input.dtype, input.size[1], [&]<class T, class P>(T, P) {
    const auto regions = regions_of<Acc<T>>(input, rois, output, scale);
    const auto pool = [&](const Plan& plan, int64_t i, const Plane<P>& plane, P* bins) {
      for_each_bin(plan, i, regions,
                   [&](int64_t bin, Span ys, Span xs) { bins[bin] = maximum(plane, ys, xs); });
    };
    pool_planes<P>(input.maps<T>(), plan_bins(regions), output.maps<T>(), pool);
  });
}

void roi_pool_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                       const Out& grad_input) {
  dispatch_planes(input.dtype, input.size[1], [&]<class T, class P>(T, P) {
    const auto regions = regions_of<Acc<T>>(input, rois, grad, scale);
    const auto scatter = [&](const Plan& plan, int64_t i, int64_t, const P* bins, const Plane<P>& plane,
                             const Plane<P>& sums) {
      for_each_bin(plan, i, regions,
                   [&](int64_t bin, Span ys, Span xs) { scatter_maximum(bins[bin], plane, ys, xs, sums); });
    };
    scatter_planes<P>(grad.maps<T>(), input.maps<T>(), true, plan_bins(regions), grad_input.maps<T>(),
                      scatter);
  });
}

}  // namespace mmf
