// Regions of interest, and where RoIAlign and its relatives sample them.
//
// A bin's samples form a grid, so their average is separable: each axis gives a short list of taps, and the
// bin is the sum over pairs of taps. That reads a pixel once, where sample by sample it would be read four
// times.
#pragma once

#include <mmf/bilinear.h>
#include <mmf/tensor.h>

namespace mmf {

// A run of pixels along one axis.
struct Span {
  int32_t begin, end;

  MMF_INLINE static Span none() { return {INT32_MAX, 0}; }  // Covering it changes nothing.
  MMF_INLINE bool empty() const { return begin >= end; }
  MMF_INLINE void cover(const Span& other) {
    begin = lesser(begin, other.begin), end = greater(end, other.end);
  }
};

// The RoIs of a call, the maps that they lie on, and the bins that each is cut into. A row is a
// batch index and four corners, or with six columns, a rotated box.
template <class A, int kColumns = 5>
struct Regions {
  const A* rois;
  int64_t count, batch;
  int32_t height, width, bins_y, bins_x;
  A scale;

  // Negative if the batch index names no image or a coordinate is not finite.
  MMF_INLINE int64_t image(int64_t index) const {
    const A* row = rois + kColumns * index;
    bool valid = row[0] >= 0 && row[0] < A(batch);
    for (int i = 1; i < kColumns; ++i) valid = valid && is_finite(row[i]);
    return valid ? int64_t(row[0]) : -1;
  }
};

template <class A, int kColumns = 5>
Regions<A, kColumns> regions_of(const TensorView& input, const In& rois, const TensorView& pooled,
                                double scale) {
  return {rois.data<A>(),          rois.size[0],
          input.size[0],           int32_t(input.size[2]),
          int32_t(input.size[3]),  int32_t(pooled.size[2]),
          int32_t(pooled.size[3]), A(scale)};
}

// A bin longer than this many pixels is sampled more sparsely than once a pixel.
constexpr int32_t kMostSamples = 1 << 16;

template <class A>
MMF_INLINE int32_t samples_in_bin(A bin_length, int32_t sampling_ratio) {
  if (sampling_ratio > 0) return sampling_ratio;
  return int32_t(clamp(A(std::ceil(bin_length)), A(0), A(kMostSamples)));
}

template <class A>
struct Tap {
  int32_t index;
  A weight;
};

// A Tap, and how its weight changes as the whole bin moves.
template <class A>
struct SlopedTap : Tap<A> {
  A slope;
};

// A row of bins, each with evenly spaced samples.
template <class A>
struct SampledBins {
  A start, bin_length;
  int32_t samples;  // In each bin.

  MMF_INLINE A position(int32_t bin, int32_t sample) const {
    return start + unfused_mul(A(bin), bin_length) + (A(sample) + A(0.5)) * bin_length / A(samples);
  }

  // A bin's samples. Of a long run outside [low, high], it keeps only one.
  MMF_INLINE Span samples_near(int32_t bin, A low, A high) const {
    if (!(samples > 16 && bin_length > 0)) return {0, samples};
    const int32_t begin = first_where(0, samples, [&](int32_t i) { return position(bin, i) >= low; });
    const int32_t end = first_where(0, samples, [&](int32_t i) { return position(bin, i) > high; });
    return {greater(begin - 1, 0), lesser(end + 1, samples)};
  }
};

// One axis of one RoI.
template <class A>
struct RoiAxis : SampledBins<A> {
  using SampledBins<A>::samples;
  int32_t size;         // Of the feature map.
  bool padded = false;  // Whether zeros surround the map. Otherwise its edge's value holds for a pixel.

  MMF_INLINE Lerp<A> lerp_at(A position) const {
    return padded ? Lerp<A>(lerp_padded(position, size)) : lerp_clamped(position, size);
  }

  // Calls visit(position) for a bin's samples in order. Of a long run outside the map, it visits only one.
  template <class Visit>
  MMF_INLINE void for_each_position(int32_t bin, const Visit& visit) const {
    const Span near = this->samples_near(bin, A(-1), A(size));
    for (int32_t i = near.begin; i < near.end; ++i) visit(this->position(bin, i));
  }

  template <class Visit>
  MMF_INLINE void for_each_sample(int32_t bin, const Visit& visit) const {
    for_each_position(bin, [&](A position) { visit(lerp_at(position)); });
  }

  // Calls visit(Entry), a Tap or a SlopedTap, for the pixels in a bin's average. Neighbouring samples share
  // taps.
  template <class Entry = Tap<A>, class Visit>
  MMF_INLINE void for_each_tap(int32_t bin, const Visit& visit) const {
    constexpr bool kSloped = std::is_same_v<Entry, SlopedTap<A>>;
    SlopedTap<A> low = {{-1, 0}, 0}, high = low;
    const auto flush = [&](SlopedTap<A>& tap) {
      if (tap.weight != 0 || (kSloped && tap.slope != 0)) {
        visit(Entry(SlopedTap<A>{{tap.index, tap.weight / A(samples)}, tap.slope / A(samples)}));
      }
      tap.weight = tap.slope = 0;
    };
    for_each_position(bin, [&](A position) {
      const Lerp<A> lerp = lerp_at(position);
      if (!lerp.inside) return;
      if (lerp.low != low.index) {
        flush(low);
        if (lerp.low == high.index) {
          low = high;
          high.weight = high.slope = 0;
        }
        flush(high);
        low.index = lerp.low, high.index = lerp.high;
      }
      low.weight += lerp.low_weight, high.weight += lerp.high_weight;
      if (kSloped && position >= 0 && lerp.low != lerp.high) low.slope -= 1, high.slope += 1;
    });
    flush(low);
    flush(high);
  }
};

template <class A>
struct Roi {
  int64_t image;  // Negative for a bad RoI, which has no samples.
  RoiAxis<A> y, x;
};

// Regions, and the rule by which they are sampled.
template <class A>
struct RoiGrid : Regions<A> {
  int32_t sampling_ratio;
  bool aligned;
  bool simple =
      false;  // SimpleRoIAlign's rule: the map is surrounded by zeros, and `aligned` is grid_sample's.

  MMF_INLINE Roi<A> operator[](int64_t index) const {
    const A* row = this->rois + 5 * index;
    const int64_t image = this->image(index);
    if (image < 0) return {-1, {}, {}};
    return {image, axis(row[2], row[4], this->bins_y, this->height),
            axis(row[1], row[3], this->bins_x, this->width)};
  }

  MMF_INLINE RoiAxis<A> axis(A low, A high, int32_t bins, int32_t size) const {
    if (simple && !aligned) low *= A(size - 1) / A(size), high *= A(size - 1) / A(size);
    const A shift = aligned ? A(0.5) : A(0);
    const A start = unfused_mul(low, this->scale) - shift;
    const A length = unfused_mul(high, this->scale) - shift - start;
    const A bin_length = (aligned || simple ? length : greater(length, A(1))) / A(bins);
    return {{start, bin_length, samples_in_bin(bin_length, sampling_ratio)}, size, simple};
  }
};

template <class A>
RoiGrid<A> roi_grid(const In& input, const In& rois, const TensorView& pooled, double scale,
                    int64_t sampling_ratio, bool aligned, bool simple = false) {
  return {regions_of<A>(input, rois, pooled, scale), int32_t(sampling_ratio), aligned, simple};
}

// Whether a sample takes over as its bin's maximum: the first of equals wins, and so does the first NaN.
template <class V>
MMF_INLINE auto beats(V value, V best) {
  return !(value <= best) && best == best;
}

}  // namespace mmf
