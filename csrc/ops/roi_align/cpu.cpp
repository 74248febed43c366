#include <mmf/roi_planes.h>

namespace mmf {
namespace {

struct Average {
  template <class A>
  using Entry = Tap<A>;

  template <class P, class List>
  static P pool(const Plane<P>& input, List ys, List xs) {
    return average(input, ys, xs);
  }

  template <class P, class List>
  static void scatter(const P grad, const Plane<P>&, List ys, List xs, const Plane<P>& sums) {
    scatter_average(grad, ys, xs, sums);
  }
};

struct Maximum {
  template <class A>
  using Entry = Lerp<A>;

  // The largest sample in each channel, and its place in the two lists.
  template <class P>
  struct Best {
    P value = {}, y = {}, x = {};
  };

  template <class P, class List>
  static MMF_INLINE Best<P> search(const Plane<P>& input, List ys, List xs) {
    using A = typename P::Scalar;
    using Part = typename P::Part;
    Best<P> best;
    for (const auto& y : ys) {
      for (const auto& x : xs) {
        P sample = {};
        for_each_corner(
            y, x, [&](int32_t row, int32_t column, A weight) { sample.add(weight, input[row][column]); });
        if (&y == ys.first && &x == xs.first) best.value = sample;
        for (int i = 0; i < P::kParts; ++i) {
          const auto wins = beats(sample.parts[i], best.value.parts[i]);
          best.value.parts[i] = wins ? sample.parts[i] : best.value.parts[i];
          best.y.parts[i] = wins ? A(&y - ys.first) - Part{} : best.y.parts[i];
          best.x.parts[i] = wins ? A(&x - xs.first) - Part{} : best.x.parts[i];
        }
      }
    }
    return best;
  }

  template <class P, class List>
  static P pool(const Plane<P>& input, List ys, List xs) {
    return search(input, ys, xs).value;
  }

  template <class P, class List>
  static void scatter(const P grad, const Plane<P>& input, List ys, List xs, const Plane<P>& sums) {
    if (ys.first == ys.last || xs.first == xs.last) return;
    const Best<P> best = search(input, ys, xs);
    for (int c = 0; c < P::kChannels; ++c) {
      for_each_corner(
          ys.first[int(best.y[c])], xs.first[int(best.x[c])],
          [&](int32_t row, int32_t column, auto weight) { sums[row][column][c] += weight * grad[c]; });
    }
  }
};

template <class Mode, class A>
auto plan_bins(const RoiGrid<A>& grid) {
  using Lists = BinLists<typename Mode::template Entry<A>>;
  return plan_images<Lists>(grid, [&](auto& plan, int64_t r, Span& rows, Span& columns) {
    const Roi<A> roi = grid[r];
    for (int32_t y = 0; y < grid.bins_y; ++y) plan.y.append(roi.y, y, rows);
    for (int32_t x = 0; x < grid.bins_x; ++x) plan.x.append(roi.x, x, columns);
  });
}

// Calls body(element, pixel, mode) with a value of each type that the call needs.
template <class Body>
void dispatch_all(const In& input, bool take_max, const Body& body) {
  dispatch_planes(input.dtype, input.size[1], [&](auto zero, auto pixel) {
    take_max ? body(zero, pixel, Maximum{}) : body(zero, pixel, Average{});
  });
}

}  // namespace

void roi_align(Context&, const In& input, const In& rois, double scale, int64_t sampling_ratio, bool take_max,
               bool aligned, bool simple, const Out& output) {
  dispatch_all(input, take_max, [&]<class T, class P, class Mode>(T, P, Mode) {
    const auto grid = roi_grid<Acc<T>>(input, rois, output, scale, sampling_ratio, aligned, simple);
    const auto pool = [&](const auto& plan, int64_t i, const Plane<P>& plane, P* bins) {
      for_each_bin(plan, i, grid,
                   [&](int64_t bin, auto ys, auto xs) { bins[bin] = Mode::pool(plane, ys, xs); });
    };
    pool_planes<P>(input.maps<T>(), plan_bins<Mode>(grid), output.maps<T>(), pool);
  });
}

void roi_align_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                        int64_t sampling_ratio, bool take_max, bool aligned, bool simple,
                        const Out& grad_input) {
  dispatch_all(input, take_max, [&]<class T, class P, class Mode>(T, P, Mode) {
    const auto grid = roi_grid<Acc<T>>(input, rois, grad, scale, sampling_ratio, aligned, simple);
    const auto scatter = [&](const auto& plan, int64_t i, int64_t, const P* bins, const Plane<P>& plane,
                             const Plane<P>& sums) {
      for_each_bin(plan, i, grid,
                   [&](int64_t bin, auto ys, auto xs) { Mode::scatter(bins[bin], plane, ys, xs, sums); });
    };
    scatter_planes<P>(grad.maps<T>(), input.maps<T>(), take_max, plan_bins<Mode>(grid), grad_input.maps<T>(),
                      scatter);
  });
}

}  // namespace mmf
