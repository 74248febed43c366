// Each axis's taps are listed once, and then applied to every block of channels.
#include <mmf/roi_planes.h>

#include <span>

#include "math.h"

namespace mmf {
namespace {

// The taps of each bin along one axis of an image's RoIs.
template <class A>
struct AxisTaps {
  std::vector<EdgedTap<A>> taps;
  std::vector<size_t> starts = {0};

  void append(const PreciseAxis<A>& axis, Span& touched) {
    for (int32_t bin = 0; bin < axis.bins; ++bin) {
      axis.for_each_tap(bin, [&](const EdgedTap<A>& tap) {
        taps.push_back(tap);
        touched.cover({tap.index, tap.index + 1});
      });
      starts.push_back(taps.size());
    }
  }

  std::span<const EdgedTap<A>> operator[](int64_t bin) const {
    return {taps.data() + starts[bin], taps.data() + starts[bin + 1]};
  }
};

template <class A>
auto plan_taps(const PreciseRois<A>& rois) {
  return plan_images<AxisTaps<A>>(rois, [&](auto& plan, int64_t r, Span& rows, Span& columns) {
    const PreciseRoi<A> roi = rois[r];
    plan.y.append(roi.y, rows);
    plan.x.append(roi.x, columns);
  });
}

// Adds one bin's share to the gradients of x1, y1, x2 and y2.
template <class P, class List>
MMF_INLINE void add_slopes(const P& grad, const Plane<P>& input, List ys, List xs, P* slopes) {
  P changes[4] = {};
  for (const auto& y : ys) {
    P mean = {}, by_start = {}, by_stop = {};
    for (const auto& x : xs) {
      const P& pixel = input[y.index][x.index];
      mean.add(x.weight, pixel), by_start.add(x.by_start, pixel), by_stop.add(x.by_stop, pixel);
    }
    changes[0].add(y.weight, by_start), changes[1].add(y.by_start, mean);
    changes[2].add(y.weight, by_stop), changes[3].add(y.by_stop, mean);
  }
  for (int i = 0; i < 4; ++i) {
    for (int part = 0; part < P::kParts; ++part)
      slopes[i].parts[part] += grad.parts[part] * changes[i].parts[part];
  }
}

}  // namespace

void prroi_pool(Context&, const In& input, const In& rois, double scale, const Out& output) {
  dispatch_wide(input.dtype, [&]<class A>(A) {
    using P = Pixel<A>;
    const PreciseRois<A> regions(input, rois, output, scale);
    const auto pool = [&](const auto& plan, int64_t i, const Plane<P>& plane, P* bins) {
      for_each_bin(plan, i, regions,
                   [&](int64_t bin, auto ys, auto xs) { bins[bin] = average(plane, ys, xs); });
    };
    pool_planes<P>(input.maps<A>(), plan_taps(regions), output.maps<A>(), pool);
  });
}

void prroi_pool_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                         const Out& grad_input) {
  dispatch_wide(input.dtype, [&]<class A>(A) {
    using P = Pixel<A>;
    const PreciseRois<A> regions(input, rois, grad, scale);
    const auto scatter = [&](const auto& plan, int64_t i, int64_t, const P* bins, const Plane<P>&,
                             const Plane<P>& sums) {
      for_each_bin(plan, i, regions,
                   [&](int64_t bin, auto ys, auto xs) { scatter_average(bins[bin], ys, xs, sums); });
    };
    scatter_planes<P>(grad.maps<A>(), input.maps<A>(), false, plan_taps(regions), grad_input.maps<A>(),
                      scatter);
  });
}

// The slopes are pooled as if they were four bins.
void prroi_pool_slopes(Context&, const In& grad, const In& input, const In& rois, double scale,
                       const Out& slopes) {
  dispatch_wide(input.dtype, [&]<class A>(A) {
    using P = Pixel<A>;
    const PreciseRois<A> regions(input, rois, grad, scale);
    const auto pooled = grad.maps<A>();
    const auto pool = [&](const auto& plan, int64_t i, const Plane<P>& plane, P* sums) {
      const Buffer<P> bins(pooled.height * pooled.width);
      pack(roi_strip<P>(pooled, plan.rois[i], plane.block * P::kChannels), bins.data());
      std::fill_n(sums, 4, P{});
      for_each_bin(plan, i, regions,
                   [&](int64_t bin, auto ys, auto xs) { add_slopes(bins[bin], plane, ys, xs, sums); });
    };
    pool_planes<P>(input.maps<A>(), plan_taps(regions), slopes.maps<A>(), pool);
  });
}

}  // namespace mmf
