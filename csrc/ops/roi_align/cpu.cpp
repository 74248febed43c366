// A task is one block of channels of one image. It packs the pixels that the image's RoIs touch, and then
// pools every RoI from that plane. Backward, it sums into such a plane, so no two threads ever add to one
// pixel.
#include <mmf/channel_block.h>
#include <mmf/threads.h>

#include <algorithm>
#include <vector>

#include "math.h"

namespace mmf {
namespace {

struct Span {
  int32_t begin = INT32_MAX, end = 0;

  bool empty() const { return begin >= end; }
  void cover(const Span& other) { begin = lesser(begin, other.begin), end = greater(end, other.end); }
};

// For each bin along one axis of some RoIs, a list of Entry: taps to average, or samples to take the largest
// of.
template <class Entry>
class BinLists {
 public:
  struct List {
    const Entry *first, *last;
    const Entry* begin() const { return first; }
    const Entry* end() const { return last; }
  };

  // Returns the pixels that the new lists touch.
  template <class A>
  Span append(const RoiAxis<A>& axis, int32_t bins) {
    Span touched;
    for (int32_t bin = 0; bin < bins; ++bin) {
      if constexpr (std::is_same_v<Entry, Tap<A>>) {
        axis.for_each_tap(bin, [&](const Tap<A>& tap) {
          entries_.push_back(tap);
          touched.cover({tap.index, tap.index + 1});
        });
      } else {
        axis.for_each_sample(bin, [&](const Lerp<A>& lerp) {
          entries_.push_back(lerp);
          if (lerp.inside) touched.cover({lerp.low, lerp.high + 1});
        });
      }
      starts_.push_back(entries_.size());
    }
    return touched;
  }

  List operator[](int64_t bin) const {
    return {entries_.data() + starts_[bin], entries_.data() + starts_[bin + 1]};
  }

 private:
  std::vector<Entry> entries_;
  std::vector<size_t> starts_ = {0};
};

// The RoIs of one image, prepared once for all its channels.
template <class Entry>
struct ImagePlan {
  std::vector<int64_t> rois;
  BinLists<Entry> y, x;
  std::vector<Span> rows;  // The columns touched in each row.
};

template <class Entry, class A>
std::vector<ImagePlan<Entry>> plan_images(const RoiGrid<A>& grid) {
  std::vector<ImagePlan<Entry>> plans(grid.batch);
  for (int64_t r = 0; r < grid.count; ++r) {
    const A* row = grid.rois + 5 * r;
    require(row[0] >= 0 && row[0] < A(grid.batch), "roi ", r, " has the batch index ", row[0],
            ", but the input's batch size is ", grid.batch);
    require(grid[r].image >= 0, "roi ", r, " must be finite, but is (", row[1], ", ", row[2], ", ", row[3],
            ", ", row[4], ")");
    plans[int64_t(row[0])].rois.push_back(r);
  }
  parallel_for(grid.batch, 1, [&](int64_t begin, int64_t end) {
    for (auto* plan = &plans[begin]; plan < plans.data() + end; ++plan) {
      if (!plan->rois.empty()) plan->rows.resize(grid.height);
      // Top to bottom, so that one RoI finds the pixels of those before it still in the cache.
      std::stable_sort(plan->rois.begin(), plan->rois.end(),
                       [&](int64_t a, int64_t b) { return grid.rois[5 * a + 2] < grid.rois[5 * b + 2]; });
      for (const int64_t r : plan->rois) {
        const Roi<A> roi = grid[r];
        const Span rows = plan->y.append(roi.y, grid.bins_y), columns = plan->x.append(roi.x, grid.bins_x);
        for (int32_t y = rows.begin; y < rows.end; ++y) plan->rows[y].cover(columns);
      }
    }
  });
  return plans;
}

template <class P>
struct Plane {
  Buffer<P> pixels;
  int64_t width;

  Plane(int64_t height, int64_t width) : pixels(height * width), width(width) {}
  P* operator[](int64_t y) const { return &pixels[y * width]; }

  template <class T>
  void load(const Maps<const T>& maps, int64_t image, int64_t channel, const std::vector<Span>& rows) {
    for (size_t y = 0; y < rows.size(); ++y) {
      if (rows[y].empty()) continue;
      pack(row_strip<P>(maps, image, channel, y, rows[y].begin, rows[y].end), (*this)[y] + rows[y].begin);
    }
  }
};

// All the bins of one RoI, for the block that starts at `channel`.
template <class P, class T>
Strip<T> roi_strip(const Maps<T>& pooled, int64_t roi, int64_t channel) {
  const int64_t bins = pooled.height * pooled.width;
  return {pooled.at(roi, channel), bins, 1, lesser<int64_t>(P::kChannels, pooled.channels - channel), bins};
}

struct Average {
  template <class A>
  using Entry = Tap<A>;
  static constexpr bool kBackwardReadsInput = false;

  template <class P, class List>
  static P pool(const Plane<P>& input, List ys, List xs) {
    P sum = {};
    for (const auto& y : ys) {
      const P* row = input[y.index];
      P row_sum = {};
      for (const auto& x : xs) row_sum.add(x.weight, row[x.index]);
      sum.add(y.weight, row_sum);
    }
    return sum;
  }

  template <class P, class List>
  static void scatter(const P grad, const Plane<P>&, List ys, List xs, const Plane<P>& sums) {
    for (const auto y : ys) {
      P* row = sums[y.index];
      for (const auto x : xs) row[x.index].add(y.weight * x.weight, grad);
    }
  }
};

struct Maximum {
  template <class A>
  using Entry = Lerp<A>;
  static constexpr bool kBackwardReadsInput = true;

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

// Calls visit(bin, ys, xs) for each bin of the plan's i-th RoI.
template <class Plan, class A, class Visit>
MMF_INLINE void for_each_bin(const Plan& plan, int64_t i, const RoiGrid<A>& grid, const Visit& visit) {
  for (int64_t x = 0; x < grid.bins_x; ++x) {
    const auto xs = plan.x[i * grid.bins_x + x];
    for (int64_t y = 0; y < grid.bins_y; ++y) visit(y * grid.bins_x + x, plan.y[i * grid.bins_y + y], xs);
  }
}

template <class Mode, class P, class T>
void forward(const Maps<const T>& input, const RoiGrid<Acc<T>>& grid, const Maps<T>& output) {
  const auto plans = plan_images<typename Mode::template Entry<Acc<T>>>(grid);
  prefer_huge_pages(output.data, output.numel() * sizeof(T));
  parallel_for(ceil_div(input.channels, P::kChannels) * input.batch, 1, [&](int64_t begin, int64_t end) {
    Plane<P> plane(input.height, input.width);
    const Buffer<P> bins(output.height * output.width);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task % input.batch, channel = task / input.batch * P::kChannels;
      const auto& plan = plans[image];
      plane.load(input, image, channel, plan.rows);
      for (size_t i = 0; i < plan.rois.size(); ++i) {
        for_each_bin(plan, i, grid,
                     [&](int64_t bin, auto ys, auto xs) { bins[bin] = Mode::pool(plane, ys, xs); });
        unpack(bins.data(), roi_strip<P>(output, plan.rois[i], channel));
      }
    }
  });
}

template <class Mode, class P, class T>
void backward(const Maps<const T>& grad, const Maps<const T>& input, const RoiGrid<Acc<T>>& grid,
              const Maps<T>& grad_input) {
  const auto plans = plan_images<typename Mode::template Entry<Acc<T>>>(grid);
  prefer_huge_pages(grad_input.data, grad_input.numel() * sizeof(T));
  parallel_for(ceil_div(input.channels, P::kChannels) * input.batch, 1, [&](int64_t begin, int64_t end) {
    Plane<P> plane(Mode::kBackwardReadsInput ? input.height : 0, input.width);
    const Plane<P> sums(input.height, input.width);
    std::fill_n(sums[0], input.height * input.width, P{});
    const Buffer<P> bins(grad.height * grad.width);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task % input.batch, channel = task / input.batch * P::kChannels;
      const auto& plan = plans[image];
      if (Mode::kBackwardReadsInput) plane.load(input, image, channel, plan.rows);
      for (size_t i = 0; i < plan.rois.size(); ++i) {
        pack(roi_strip<P>(grad, plan.rois[i], channel), bins.data());
        for_each_bin(plan, i, grid,
                     [&](int64_t bin, auto ys, auto xs) { Mode::scatter(bins[bin], plane, ys, xs, sums); });
      }
      for (int64_t y = 0; y < input.height; ++y) {
        unpack(sums[y], row_strip<P>(grad_input, image, channel, y, 0, input.width));
        if (plan.rois.empty() || plan.rows[y].empty()) continue;
        std::fill(sums[y] + plan.rows[y].begin, sums[y] + plan.rows[y].end, P{});
      }
    }
  });
}

// Calls body(element, mode, pixel) with a value of each type that the call needs.
template <class Body>
void dispatch_all(const In& input, bool take_max, const Body& body) {
  dispatch(input.dtype, [&](auto zero) {
    dispatch_pixel<Acc<decltype(zero)>>(input.size[1], [&](auto pixel) {
      take_max ? body(zero, Maximum{}, pixel) : body(zero, Average{}, pixel);
    });
  });
}

}  // namespace

void roi_align(Context&, const In& input, const In& rois, double scale, int64_t sampling_ratio, bool take_max,
               bool aligned, const Out& output) {
  dispatch_all(input, take_max, [&](auto zero, auto mode, auto pixel) {
    using T = decltype(zero);
    const auto grid = roi_grid<Acc<T>>(input, rois, output, scale, sampling_ratio, aligned);
    forward<decltype(mode), decltype(pixel)>(input.maps<T>(), grid, output.maps<T>());
  });
}

void roi_align_backward(Context&, const In& grad, const In& input, const In& rois, double scale,
                        int64_t sampling_ratio, bool take_max, bool aligned, const Out& grad_input) {
  dispatch_all(input, take_max, [&](auto zero, auto mode, auto pixel) {
    using T = decltype(zero);
    const auto grid = roi_grid<Acc<T>>(input, rois, grad, scale, sampling_ratio, aligned);
    backward<decltype(mode), decltype(pixel)>(grad.maps<T>(), input.maps<T>(), grid, grad_input.maps<T>());
  });
}

}  // namespace mmf
