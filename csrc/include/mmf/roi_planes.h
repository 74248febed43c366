// RoI pooling on the CPU.
//
// A task is one block of channels of one image. It packs the pixels that the image's RoIs touch, and then
// pools every RoI from that plane. Backward, it sums into such a plane, so no two threads ever add to one
// pixel.
#pragma once

#include <mmf/channel_block.h>
#include <mmf/roi.h>
#include <mmf/threads.h>

#include <algorithm>
#include <vector>

namespace mmf {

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

  // Growing from nothing would cost a call on a few RoIs more than its arithmetic does.
  BinLists() {
    entries_.reserve(32);
    starts_.reserve(32);
    starts_.push_back(0);
  }

  // Adds a bin's list, and widens `touched` to its pixels.
  template <class A>
  void append(const RoiAxis<A>& axis, int32_t bin, Span& touched) {
    if constexpr (std::is_same_v<Entry, Lerp<A>>) {
      axis.for_each_sample(bin, [&](const Lerp<A>& lerp) {
        entries_.push_back(lerp);
        if (lerp.inside) touched.cover({lerp.low, lerp.high + 1});
      });
    } else {
      axis.template for_each_tap<Entry>(bin, [&](const Entry& tap) {
        entries_.push_back(tap);
        touched.cover({tap.index, tap.index + 1});
      });
    }
    starts_.push_back(entries_.size());
  }

  List operator[](int64_t bin) const {
    return {entries_.data() + starts_[bin], entries_.data() + starts_[bin + 1]};
  }

 private:
  std::vector<Entry> entries_;
  std::vector<size_t> starts_;
};

// The RoIs of one image, prepared once for all its channels. An op chooses what its Axis holds for each bin.
template <class Axis>
struct ImagePlan {
  std::vector<int64_t> rois;
  Axis y, x;
  std::vector<Span> rows;  // The columns touched in each row.
};

// Refuses bad RoIs. For each of the others it calls append(plan, roi, rows, columns), which adds the RoI's
// bins to the plan's axes and widens the two spans to their pixels.
template <class Axis, class A, int kColumns, class Append>
std::vector<ImagePlan<Axis>> plan_images(const Regions<A, kColumns>& regions, const Append& append) {
  constexpr int64_t kFewestRoisForThreads = 32;
  std::vector<ImagePlan<Axis>> plans(regions.batch);
  for (int64_t r = 0; r < regions.count; ++r) {
    const A* row = regions.rois + kColumns * r;
    require(row[0] >= 0 && row[0] < A(regions.batch), "roi ", r, " has the batch index ", row[0],
            ", but the input's batch size is ", regions.batch);
    for (int i = 1; i < kColumns; ++i)
      require(is_finite(row[i]), "roi ", r, " must be finite, but holds ", row[i]);
    plans[int64_t(row[0])].rois.push_back(r);
  }
  parallel_for(regions.batch, regions.count < kFewestRoisForThreads ? regions.batch : 1,
               [&](int64_t begin, int64_t end) {
                 for (auto* plan = &plans[begin]; plan < plans.data() + end; ++plan) {
                   if (!plan->rois.empty()) plan->rows.assign(regions.height, Span::none());
                   // Top to bottom, so that one RoI finds the pixels of those before it still in the cache.
                   std::ranges::sort(plan->rois, {},
                                     [&](int64_t r) { return std::pair(regions.rois[kColumns * r + 2], r); });
                   for (const int64_t r : plan->rois) {
                     Span rows = Span::none(), columns = Span::none();
                     append(*plan, r, rows, columns);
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
  int64_t block = 0;  // Of channels, that was loaded last.

  Plane(int64_t height, int64_t width) : pixels(height * width), width(width) {}
  P* operator[](int64_t y) const { return &pixels[y * width]; }

  template <class T>
  void load(const Maps<const T>& maps, int64_t image, int64_t channel, const std::vector<Span>& rows) {
    block = channel / P::kChannels;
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

// The RoIs are not taken in their order in memory, so the processor cannot foresee the next one's strip.
template <class T>
MMF_INLINE void prefetch(const Strip<T>& strip) {
  constexpr int64_t kMostLines = 64, kStep = kCacheLine / sizeof(T);
  const int64_t count = lesser(strip.length * strip.channels, kMostLines * kStep);
  for (int64_t i = 0; i < count; i += kStep) __builtin_prefetch(strip.data + i, 0, 2);
}

// A bin's average, from the taps along its two axes.
template <class P, class List>
MMF_INLINE P average(const Plane<P>& input, List ys, List xs) {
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
MMF_INLINE void scatter_average(const P grad, List ys, List xs, const Plane<P>& sums) {
  for (const auto y : ys) {
    P* row = sums[y.index];
    for (const auto x : xs) row[x.index].add(y.weight * x.weight, grad);
  }
}

// Calls visit(bin, ys, xs) for the bins of a plan's i-th RoI, if its axes have an item for each row and
// column.
template <class Plan, class A, class Visit>
MMF_INLINE void for_each_bin(const Plan& plan, int64_t i, const Regions<A>& regions, const Visit& visit) {
  for (int64_t x = 0; x < regions.bins_x; ++x) {
    const auto xs = plan.x[i * regions.bins_x + x];
    for (int64_t y = 0; y < regions.bins_y; ++y)
      visit(y * regions.bins_x + x, plan.y[i * regions.bins_y + y], xs);
  }
}

// How many tasks are worth waking a thread for.
template <class Input, class Pooled>
int64_t plane_grain(const Input& input, const Pooled& pooled) {
  constexpr int64_t kPixelsForAThread = 1 << 12, kPixelsInBin = 16;
  const int64_t bins = pooled.batch * pooled.height * pooled.width / greater<int64_t>(input.batch, 1);
  return kPixelsForAThread / (input.height * input.width + kPixelsInBin * bins + 1);
}

// Fills `output` through pool(plan, i, plane, bins), which writes the bins of the plan's i-th RoI.
template <class P, class T, class Plan, class Pool>
void pool_planes(const Maps<const T>& input, const std::vector<Plan>& plans, const Maps<T>& output,
                 const Pool& pool) {
  prefer_huge_pages(output.data, output.numel() * sizeof(T));
  parallel_for(ceil_div(input.channels, P::kChannels) * input.batch, plane_grain(input, output),
               [&](int64_t begin, int64_t end) {
                 Plane<P> plane(input.height, input.width);
                 const Buffer<P> bins(output.height * output.width);
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t image = task % input.batch, channel = task / input.batch * P::kChannels;
                   const Plan& plan = plans[image];
                   plane.load(input, image, channel, plan.rows);
                   for (size_t i = 0; i < plan.rois.size(); ++i) {
                     prefetch(roi_strip<P>(output, plan.rois[i], channel));
                     pool(plan, i, plane, bins.data());
                     unpack(bins.data(), roi_strip<P>(output, plan.rois[i], channel));
                   }
                 }
               });
}

// Fills `grad_input` through scatter(plan, i, block, bins, plane, sums), which adds to `sums` what the
// gradients in `bins` give for the plan's i-th RoI. `plane` holds the input's block only if `reads_input` is
// set.
template <class P, class T, class Plan, class Scatter>
void scatter_planes(const Maps<const T>& grad, const Maps<const T>& input, bool reads_input,
                    const std::vector<Plan>& plans, const Maps<T>& grad_input, const Scatter& scatter) {
  prefer_huge_pages(grad_input.data, grad_input.numel() * sizeof(T));
  parallel_for(ceil_div(input.channels, P::kChannels) * input.batch, plane_grain(input, grad),
               [&](int64_t begin, int64_t end) {
                 Plane<P> plane(reads_input ? input.height : 0, input.width);
                 const Plane<P> sums(input.height, input.width);
                 std::fill_n(sums[0], input.height * input.width, P{});
                 const Buffer<P> bins(grad.height * grad.width);
                 for (int64_t task = begin; task < end; ++task) {
                   const int64_t image = task % input.batch, block = task / input.batch,
                                 channel = block * P::kChannels;
                   const Plan& plan = plans[image];
                   if (reads_input) plane.load(input, image, channel, plan.rows);
                   for (size_t i = 0; i < plan.rois.size(); ++i) {
                     pack(roi_strip<P>(grad, plan.rois[i], channel), bins.data());
                     if (i + 1 < plan.rois.size()) prefetch(roi_strip<P>(grad, plan.rois[i + 1], channel));
                     scatter(plan, i, block, bins.data(), plane, sums);
                   }
                   for (int64_t y = 0; y < input.height; ++y) {
                     unpack(sums[y], row_strip<P>(grad_input, image, channel, y, 0, input.width));
                     if (plan.rois.empty() || plan.rows[y].empty()) continue;
                     std::fill(sums[y] + plan.rows[y].begin, sums[y] + plan.rows[y].end, P{});
                   }
                 }
               });
}

// Calls body(element, pixel) with a value of each of the two types that suit these maps.
template <class Body>
void dispatch_planes(DType dtype, int64_t channels, const Body& body) {
  dispatch(dtype, [&](auto zero) {
    dispatch_pixel<Acc<decltype(zero)>>(channels, [&](auto pixel) { body(zero, pixel); });
  });
}

}  // namespace mmf
