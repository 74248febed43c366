// CPU kernels that fill (items, C, h, w) bins with weighted sums of pixels. Each bin's pixels and weights are
// listed once, and then applied to every block of channels.
//
// An op supplies a sampler: `sampler[index]` is an Item, which has an `image` and calls visit(y, x, weight)
// for the pixels of a bin in `for_each_pixel(bin_y, bin_x, visit)`.
#pragma once

#include <mmf/roi_planes.h>

#include <span>

namespace mmf {

// The taps of one item's bins. A tap's index counts pixels, row by row.
template <class A>
struct ItemTaps {
  std::vector<Tap<A>> taps;
  std::vector<size_t> starts = {0};
  Span rows = Span::none(), columns = Span::none();

  std::span<const Tap<A>> operator[](int64_t bin) const {
    return {taps.data() + starts[bin], taps.data() + starts[bin + 1]};
  }
};

// A bin has one tap for a pixel, however many of its samples touch it, which also bounds the memory.
template <class A, class Sampler>
std::vector<ItemTaps<A>> list_taps(const Sampler& sampler, const TensorView& maps, const TensorView& pooled) {
  const auto width = int32_t(maps.size[3]);
  std::vector<ItemTaps<A>> items(pooled.size[0]);
  parallel_for(pooled.size[0], 1, [&](int64_t begin, int64_t end) {
    std::vector<Tap<A>> taps;
    std::vector<size_t> latest(maps.size[2] *
                               width);  // Each pixel's last tap, counted from 1 over all items.
    size_t before = 0;
    for (int64_t index = begin; index < end; ++index) {
      const auto item = sampler[index];
      ItemTaps<A> listed;
      listed.starts.reserve(pooled.size[2] * pooled.size[3] + 1);
      for (int32_t bin_y = 0; bin_y < pooled.size[2]; ++bin_y) {
        for (int32_t bin_x = 0; bin_x < pooled.size[3]; ++bin_x) {
          const size_t start = before + taps.size();
          item.for_each_pixel(bin_y, bin_x, [&](int32_t y, int32_t x, A weight) {
            size_t& place = latest[y * width + x];
            if (place > start) {
              taps[place - before - 1].weight += weight;
            } else {
              taps.push_back({y * width + x, weight});
              place = before + taps.size();
              listed.rows.cover({y, y + 1}), listed.columns.cover({x, x + 1});
            }
          });
          listed.starts.push_back(taps.size());
        }
      }
      listed.taps = taps;
      items[index] = std::move(listed);
      before += taps.size();
      taps.clear();
    }
  });
  return items;
}

struct NoAxis {};

template <class A>
struct Plans {
  std::vector<ItemTaps<A>> items;
  std::vector<ImagePlan<NoAxis>> images;
};

// For a sampler that is derived from Regions. Bad rows are refused.
template <class A, class Sampler>
Plans<A> plan_regions(const Sampler& rois, const TensorView& maps, const TensorView& pooled) {
  auto items = list_taps<A>(rois, maps, pooled);
  auto images = plan_images<NoAxis>(rois, [&](auto&, int64_t r, Span& rows, Span& columns) {
    rows = items[r].rows, columns = items[r].columns;
  });
  return {std::move(items), std::move(images)};
}

template <class T, class P>
void gather(const In& input, const Plans<Acc<T>>& plans, const Out& output) {
  const int64_t count = output.size[2] * output.size[3];
  const auto pool = [&](const auto& plan, int64_t i, const Plane<P>& plane, P* bins) {
    const auto& item = plans.items[plan.rois[i]];
    const P* pixels = plane[0];
    for (int64_t bin = 0; bin < count; ++bin) {
      P sum = {};
      for (const auto tap : item[bin]) sum.add(tap.weight, pixels[tap.index]);
      for (int part = 0; part < P::kParts; ++part) bins[bin].parts[part] = sum.parts[part];
    }
  };
  pool_planes<P>(input.maps<T>(), plans.images, output.maps<T>(), pool);
}

template <class T, class P>
void scatter(const In& grad, const Plans<Acc<T>>& plans, const Out& grad_input) {
  const int64_t count = grad.size[2] * grad.size[3];
  const auto add = [&](const auto& plan, int64_t i, int64_t, const P* bins, const Plane<P>&,
                       const Plane<P>& sums) {
    const auto& item = plans.items[plan.rois[i]];
    P* pixels = sums[0];
    for (int64_t bin = 0; bin < count; ++bin) {
      const P share = bins[bin];
      for (const auto tap : item[bin]) pixels[tap.index].add(tap.weight, share);
    }
  };
  const auto target = grad_input.maps<T>();
  scatter_planes<P>(grad.maps<T>(), target.as_const(), false, plans.images, target, add);
}

}  // namespace mmf
