#include <mmf/roi_planes.h>

#include "math.h"

namespace mmf {
namespace {

// Both axes of a plan have a list for every bin.
template <class Entry, class A>
auto plan_bins(const DeformGrid<A>& grid) {
  return plan_images<BinLists<Entry>>(grid, [&](auto& plan, int64_t r, Span& rows, Span& columns) {
    const Roi<A> roi = grid[r];
    for (int32_t y = 0; y < grid.bins_y; ++y) {
      for (int32_t x = 0; x < grid.bins_x; ++x) {
        plan.y.append(grid.moved(roi, r, kAlongY, y, x), y, rows);
        plan.x.append(grid.moved(roi, r, kAlongX, y, x), x, columns);
      }
    }
  });
}

// The gradient of a bin's position, from one block of channels.
template <class A>
struct Slopes {
  A y, x;
};

template <class P>
MMF_INLINE auto dot(const P& a, const P& b) {
  auto products = a.parts[0] * b.parts[0];
  for (int i = 1; i < P::kParts; ++i) products = simd::mul_add(a.parts[i], b.parts[i], products);
  typename P::Scalar lanes[P::kChannels / P::kParts];
  memcpy(lanes, &products, sizeof lanes);
  for (size_t half = std::size(lanes) / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

template <class P, class List>
MMF_INLINE Slopes<typename P::Scalar> scatter_bin(const P grad, const Plane<P>& input, List ys, List xs,
                                                  const Plane<P>& sums) {
  if (ys.first == ys.last || xs.first == xs.last) return {};
  P along_y = {}, along_x = {};
  for (const auto y : ys) {
    const P* row = input[y.index];
    P* targets = sums[y.index];
    P row_sum = {}, row_slope = {}, share = {};
    share.add(y.weight, grad);
    for (const auto x : xs) {
      row_sum.add(x.weight, row[x.index]);
      row_slope.add(x.slope, row[x.index]);
      targets[x.index].add(x.weight, share);
    }
    along_y.add(y.slope, row_sum);
    along_x.add(y.weight, row_slope);
  }
  return {dot(grad, along_y), dot(grad, along_x)};
}

// `slopes` is (R, blocks, bins). The blocks are summed in order, whichever threads made them.
template <class A>
void sum_blocks(const DeformGrid<A>& grid, const Slopes<A>* slopes, int64_t blocks, A* grad_offset) {
  const int64_t bins = grid.bins();
  parallel_for(grid.count, 64, [&](int64_t begin, int64_t end) {
    for (int64_t r = begin; r < end; ++r) {
      const Roi<A> roi = grid[r];
      for (int64_t bin = 0; bin < bins; ++bin) {
        Slopes<A> sum = {};
        for (int64_t block = 0; block < blocks; ++block) {
          const Slopes<A>& part = slopes[(r * blocks + block) * bins + bin];
          sum.y += part.y, sum.x += part.x;
        }
        grad_offset[grid.offset_index(r, kAlongY, 0, 0) + bin] = grid.offset_gradient(roi, kAlongY, sum.y);
        grad_offset[grid.offset_index(r, kAlongX, 0, 0) + bin] = grid.offset_gradient(roi, kAlongX, sum.x);
      }
    }
  });
}

}  // namespace

void deform_roi_pool(Context&, const In& input, const In& rois, const In& offset, double scale,
                     int64_t sampling_ratio, double gamma, const Out& output) {
  dispatch_planes(input.dtype, input.size[1], [&]<class T, class P>(T, P) {
    using A = Acc<T>;
    const auto grid = deform_grid<A>(input, rois, offset, scale, sampling_ratio, gamma);
    const int64_t count = grid.bins();
    const auto pool = [&](const auto& plan, int64_t i, const Plane<P>& plane, P* bins) {
      for (int64_t bin = 0; bin < count; ++bin)
        bins[bin] = average(plane, plan.y[i * count + bin], plan.x[i * count + bin]);
    };
    pool_planes<P>(input.maps<T>(), plan_bins<Tap<A>>(grid), output.maps<T>(), pool);
  });
}

void deform_roi_pool_backward(Context&, const In& grad, const In& input, const In& rois, const In& offset,
                              double scale, int64_t sampling_ratio, double gamma, const Out& grad_input,
                              const Out& grad_offset) {
  dispatch_planes(input.dtype, input.size[1], [&]<class T, class P>(T, P) {
    using A = Acc<T>;
    const auto grid = deform_grid<A>(input, rois, offset, scale, sampling_ratio, gamma);
    const int64_t count = grid.bins(), blocks = ceil_div(input.size[1], P::kChannels);
    const Buffer<Slopes<A>> slopes(grid.count * blocks * count);
    const auto scatter = [&](const auto& plan, int64_t i, int64_t block, const P* bins, const Plane<P>& plane,
                             const Plane<P>& sums) {
      Slopes<A>* own = &slopes[(plan.rois[i] * blocks + block) * count];
      for (int64_t bin = 0; bin < count; ++bin) {
        own[bin] = scatter_bin(bins[bin], plane, plan.y[i * count + bin], plan.x[i * count + bin], sums);
      }
    };
    scatter_planes<P>(grad.maps<T>(), input.maps<T>(), true, plan_bins<SlopedTap<A>>(grid),
                      grad_input.maps<T>(), scatter);
    sum_blocks(grid, slopes.data(), blocks, grad_offset.data<A>());
  });
}

}  // namespace mmf
