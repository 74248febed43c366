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

// Writes the index in the plane of each channel's maximum.
template <class P>
MMF_INLINE void locate_maximum(const P& largest, const Plane<P>& input, Span ys, Span xs, int32_t* places) {
  const P* pixels = input[0];
  const Winners<P> winners(largest, [&](const auto& offer) {
    for (int32_t y = ys.end; y-- > ys.begin;) {
      const auto row = int32_t(y * input.width);
      for (int32_t place = row + xs.end; place-- > row + xs.begin;) offer(place, pixels[place]);
    }
  });
  for (int c = 0; c < P::kChannels; ++c) places[c] = int32_t(winners[c]);
}

// `places` is (blocks, RoIs, bins, channels of a block).
template <bool kWritable>
auto* places_of(const Argument<kWritable>& places, int64_t block, int64_t roi) {
  return places.template data<int32_t>() + block * places.stride[0] + roi * places.stride[1];
}

}  // namespace

Out roi_pool(Context& context, const In& input, const In& rois, double scale, bool locate,
             const Out& output) {
  Out places;
  dispatch_planes(input.dtype, input.size[1], [&]<class T, class P>(T, P) {
    const auto regions = regions_of<Acc<T>>(input, rois, output, scale);
    const int64_t blocks = locate ? ceil_div(input.size[1], P::kChannels) : 0;
    places = context.output<int32_t>({blocks, regions.count, output.size[2] * output.size[3], P::kChannels});
    prefer_huge_pages(places.pointer, places.numel * sizeof(int32_t));
    const auto pool = [&](const Plan& plan, int64_t i, const Plane<P>& plane, P* bins) {
      int32_t* own = locate ? places_of(places, plane.block, plan.rois[i]) : nullptr;
      for_each_bin(plan, i, regions, [&](int64_t bin, Span ys, Span xs) {
        bins[bin] = maximum(plane, ys, xs);
        if (own && !ys.empty() && !xs.empty())
          locate_maximum(bins[bin], plane, ys, xs, own + bin * P::kChannels);
      });
    };
    pool_planes<P>(input.maps<T>(), plan_bins(regions), output.maps<T>(), pool);
  });
  return places;
}

void roi_pool_backward(Context&, const In& grad, const In& places, const In& rois, double scale,
                       const Out& grad_input) {
  dispatch_planes(grad.dtype, grad.size[1], [&]<class T, class P>(T, P) {
    const auto regions = regions_of<Acc<T>>(grad_input, rois, grad, scale);
    const auto scatter = [&](const Plan& plan, int64_t i, int64_t block, const P* bins, const Plane<P>&,
                             const Plane<P>& sums) {
      const int32_t* own = places_of(places, block, plan.rois[i]);
      P* targets = sums[0];
      for_each_bin(plan, i, regions, [&](int64_t bin, Span ys, Span xs) {
        if (ys.empty() || xs.empty()) return;
        for (int c = 0; c < P::kChannels; ++c) targets[own[bin * P::kChannels + c]][c] += bins[bin][c];
      });
    };
    const auto target = grad_input.maps<T>();
    scatter_planes<P>(grad.maps<T>(), target.as_const(), false, plan_bins(regions), target, scatter);
  });
}

}  // namespace mmf
