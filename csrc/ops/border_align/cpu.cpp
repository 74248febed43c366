// A task is one block of channels of one image, and holds a plane for each side. Backward, it sums into such
// planes, so no two threads ever add to one pixel.
#include <mmf/pixel_maximum.h>
#include <mmf/roi_planes.h>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kBoxesAtOnce = 64;

template <class A>
void refuse_bad_boxes(const Borders<A>& borders, int64_t batch) {
  for (int64_t image = 0; image < batch; ++image) {
    for (int64_t box = 0; box < borders.count; ++box) {
      const A* xy = borders.corners(image, box);
      require(borders.is_valid(image, box), "box ", box, " of image ", image, " must be finite, but is (",
              xy[0], ", ", xy[1], ", ", xy[2], ", ", xy[3], ")");
    }
  }
}

// The two rows or columns of a plane that a border runs between.
template <class P>
struct Track {
  using A = typename P::Scalar;
  P *low, *high;
  int64_t stride;
  A low_weight, high_weight;

  MMF_INLINE P sample(const Lerp<A>& along) const {
    P sum = {};
    if (!along.inside) return sum;
    const auto between = [&](int64_t index) {
      P pixel = {};
      pixel.add(low_weight, low[index * stride]);
      pixel.add(high_weight, high[index * stride]);
      return pixel;
    };
    sum.add(along.low_weight, between(along.low));
    sum.add(along.high_weight, between(along.high));
    return sum;
  }

  MMF_INLINE void add(const Lerp<A>& along, int channel, A value) const {
    if (!along.inside) return;
    const auto add_between = [&](int64_t index, A share) {
      low[index * stride][channel] += low_weight * share;
      high[index * stride][channel] += high_weight * share;
    };
    add_between(along.low, along.low_weight * value);
    add_between(along.high, along.high_weight * value);
  }
};

// One block of channels for each of the four sides, in planes that lie one below the other.
template <class P>
class SidePlanes {
 public:
  SidePlanes(int64_t height, int64_t width) : planes_(kSides * height, width), height_(height) {}

  void clear() { std::fill(planes_[0], planes_[kSides * height_], P{}); }

  // Copies from `maps` if they are const, and else to them.
  template <class T>
  void copy(Maps<T> maps, int64_t image, int64_t channel) {
    maps.channels /= kSides;
    for (int side = 0; side < kSides; ++side) {
      for (int64_t y = 0; y < height_; ++y) {
        Strip<T> strip = row_strip<P>(maps, image, channel, y, 0, maps.width);
        strip.data += side * maps.channels * maps.channel_stride;
        if constexpr (std::is_const_v<T>) {
          pack(strip, planes_[side * height_ + y]);
        } else {
          unpack(planes_[side * height_ + y], strip);
        }
      }
    }
  }

  MMF_INLINE Track<P> track(int side, const Border<typename P::Scalar>& border) const {
    P* plane = planes_[side * height_];
    const auto& across = border.across;
    const int64_t apart = border.horizontal ? planes_.width : 1,
                  stride = border.horizontal ? 1 : planes_.width;
    return {plane + across.low * apart, plane + across.high * apart, stride, across.low_weight,
            across.high_weight};
  }

 private:
  Plane<P> planes_;
  int64_t height_;
};

template <class P, class A>
void pool_boxes(const Borders<A>& borders, int64_t image, Span boxes, const SidePlanes<P>& input, P* bins) {
  for (int side = 0; side < kSides; ++side) {
    for (int64_t box = boxes.begin; box < boxes.end; ++box) {
      P& bin = bins[(box - boxes.begin) * kSides + side] = {};
      const Border<A> border = borders(image, box, side);
      if (!border.across.inside) continue;
      const Track<P> track = input.track(side, border);
      RunningMaximum<P> best;
      border.for_each_position([&](A position) { best.take(track.sample(border.along(position))); });
      bin = best.value();
    }
  }
}

template <class P, class A>
void scatter_boxes(const Borders<A>& borders, int64_t image, Span boxes, const P* bins,
                   const SidePlanes<P>& input, const SidePlanes<P>& sums) {
  const Buffer<Lerp<A>> lerps(borders.pool_size + 1);
  const Buffer<P> samples(borders.pool_size + 1);
  for (int side = 0; side < kSides; ++side) {
    for (int64_t box = boxes.begin; box < boxes.end; ++box) {
      const Border<A> border = borders(image, box, side);
      if (!border.across.inside) continue;
      const Track<P> track = input.track(side, border), targets = sums.track(side, border);
      RunningMaximum<P> best;
      int32_t count = 0;
      border.for_each_position([&](A position) {
        // Built in place: copying a Lerp whole, just after its fields were written, stalls the processor.
        const Lerp<A>& along = *new (&lerps[count]) Lerp<A>(border.along(position));
        best.take(samples[count++] = track.sample(along));
      });
      const Winners<P> winners(best.value(), [&](const auto& offer) {
        for (int32_t i = count; i-- > 0;) offer(i, samples[i]);
      });
      const P& grad = bins[(box - boxes.begin) * kSides + side];
      for (int c = 0; c < P::kChannels; ++c) targets.add(Lerp<A>(lerps[winners[c]]), c, grad[c]);
    }
  }
}

// Calls visit(boxes, strip) for runs of an image's boxes, with their four values each in `pooled`.
template <class P, class T, class Visit>
void for_each_run(const Maps<T>& pooled, int64_t image, int64_t channel, const Visit& visit) {
  for (int64_t begin = 0; begin < pooled.height; begin += kBoxesAtOnce) {
    const int64_t end = lesser(begin + kBoxesAtOnce, pooled.height);
    Strip<T> strip = roi_strip<P>(pooled, image, channel);
    strip.data += begin * kSides, strip.length = (end - begin) * kSides;
    visit(Span{int32_t(begin), int32_t(end)}, strip);
  }
}

template <class P, class T>
void forward(const Maps<const T>& input, const Borders<Acc<T>>& borders, const Maps<T>& output) {
  refuse_bad_boxes(borders, input.batch);
  prefer_huge_pages(output.data, output.numel() * sizeof(T));
  parallel_for(ceil_div(output.channels, P::kChannels) * input.batch, 1, [&](int64_t begin, int64_t end) {
    SidePlanes<P> planes(input.height, input.width);
    const Buffer<P> bins(kBoxesAtOnce * kSides);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task % input.batch, channel = task / input.batch * P::kChannels;
      planes.copy(input, image, channel);
      for_each_run<P>(output, image, channel, [&](Span boxes, const Strip<T>& strip) {
        pool_boxes(borders, image, boxes, planes, bins.data());
        unpack(bins.data(), strip);
      });
    }
  });
}

template <class P, class T>
void backward(const Maps<const T>& grad, const Maps<const T>& input, const Borders<Acc<T>>& borders,
              const Maps<T>& grad_input) {
  prefer_huge_pages(grad_input.data, grad_input.numel() * sizeof(T));
  parallel_for(ceil_div(grad.channels, P::kChannels) * input.batch, 1, [&](int64_t begin, int64_t end) {
    SidePlanes<P> planes(input.height, input.width), sums(input.height, input.width);
    const Buffer<P> bins(kBoxesAtOnce * kSides);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task % input.batch, channel = task / input.batch * P::kChannels;
      planes.copy(input, image, channel);
      sums.clear();
      for_each_run<P>(grad, image, channel, [&](Span boxes, const Strip<const T>& strip) {
        pack(strip, bins.data());
        scatter_boxes(borders, image, boxes, bins.data(), planes, sums);
      });
      sums.copy(grad_input, image, channel);
    }
  });
}

}  // namespace

void border_align(Context&, const In& input, const In& boxes, int64_t pool_size, const Out& output) {
  dispatch_planes(input.dtype, output.size[1], [&]<class T, class P>(T, P) {
    forward<P>(input.maps<T>(), Borders<Acc<T>>(input, boxes, pool_size), output.maps<T>());
  });
}

void border_align_backward(Context&, const In& grad, const In& input, const In& boxes, int64_t pool_size,
                           const Out& grad_input) {
  dispatch_planes(input.dtype, grad.size[1], [&]<class T, class P>(T, P) {
    backward<P>(grad.maps<T>(), input.maps<T>(), Borders<Acc<T>>(input, boxes, pool_size),
                grad_input.maps<T>());
  });
}

}  // namespace mmf
