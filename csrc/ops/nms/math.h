// What the CPU and CUDA kernels of NMS share.
//
// A box's rank is its place by falling score. Its leader is the best-ranked kept box that overlaps it by more
// than the threshold, and a box is kept if it leads itself.
//
// Many boxes are indexed by their centres: sorted by x, cut into slabs of equal count, and sorted by y within
// each slab. Slabs go by order alone, so outliers and empty space do not crowd them.
#pragma once

#include <mmf/box.h>
#include <mmf/tensor.h>

#include <limits>

namespace mmf {

inline int64_t slab_length(int64_t boxes) { return 8 * static_cast<int64_t>(std::sqrt(double(boxes)) + 1); }

// Ascending keys give falling scores, with NaN last.
template <class T>
MMF_INLINE Bits<Acc<T>> rank_key(T score) {
  return ~sort_key(Acc<T>(score));
}

// Rounding keeps the order, so centres and the bounds on them may all be floats.
MMF_INLINE float centre(double low, double high) { return float(0.5 * low + 0.5 * high); }
MMF_INLINE uint32_t centre_key(double low, double high) { return sort_key(centre(low, high)); }

struct KeyRange {
  uint32_t first, last;
};

struct Interval {
  float low, high;

  MMF_INLINE KeyRange keys() const { return {sort_key(low), sort_key(high)}; }
};

// Bounds, along one axis, the centres of the boxes that can overlap a given one by more than the threshold.
//
// IoU > t needs the shared length to exceed t times the longer side. That keeps the other side under 1 / t of
// ours, and the other centre within (1 - t) * max(1, 1 / 2t) of our side.
class Reach {
 public:
  Reach(double threshold, double offset) : offset_(offset) {
    const double t = clamp(threshold * (1 - kSlack), 1e-30, 1.0);
    sides_ = (1 - t) * greater(1.0, 0.5 / t);
  }

  bool depends_on_longest() const { return sides_ > 2; }

  // `longest` is the longest side of any box. It is the tighter bound when the threshold is near zero.
  MMF_INLINE Interval around(double low, double high, double longest) const {
    const double side = greater(high - low + offset_, 0.0) + kSlack * offset_;
    const double reach = lesser(sides_ * side, 0.5 * (side + longest + offset_) * (1 + kSlack));
    const double middle = 0.5 * low + 0.5 * high;
    return {float(middle - reach), float(middle + reach)};
  }

 private:
  static constexpr double kSlack = 1e-4;  // Covers the rounding of the IoU itself.
  double offset_, sides_;
};

// Zero for a box that can overlap nothing because it is not finite.
template <class A>
MMF_INLINE A longest_side(const Box<A>& box) {
  const A width = box.x2 - box.x1, height = box.y2 - box.y1;
  return is_finite(width) && is_finite(height) ? greater(greater(width, height), A(0)) : A(0);
}

// The threshold under which "greater than" means "at least `threshold`".
template <class A>
A inclusive(double threshold) {
  return std::nextafter(A(threshold), -std::numeric_limits<A>::infinity());
}

template <class A>
struct ScoreFilter {
  A threshold;
  bool active;

  explicit ScoreFilter(double threshold) : threshold(A(threshold)), active(threshold > 0) {}
  MMF_INLINE bool passes(A score) const { return !active || score > threshold; }
};

// Soft-NMS's factor for the score of a box that overlaps the one just picked.
template <class A>
struct Decay {
  enum Method { kNaive, kLinear, kGaussian };
  int64_t method;
  A threshold, sigma;

  // The factor is 1 for an overlap that does not exceed this.
  A harmless() const { return method == kGaussian ? A(0) : inclusive<A>(threshold); }

  MMF_INLINE A operator()(A overlap) const {
    if (method == kGaussian) return std::exp(-(overlap * overlap) / sigma);
    return overlap < threshold ? A(1) : method == kLinear ? 1 - overlap : A(0);
  }
};

template <class T>
Outs<2> new_detections(Context& context, int64_t rows) {
  return {context.output<T>({rows, 5}), context.output<int64_t>({rows})};
}

template <class T>
struct Detections {
  const T* boxes;
  T* dets;
  int64_t* keep;

  Detections(const In& boxes, const Outs<2>& outputs)
      : boxes(boxes.data<T>()), dets(outputs[0].data<T>()), keep(outputs[1].data<int64_t>()) {}

  MMF_INLINE void write(int64_t row, int64_t box, T score) const {
    for (int i = 0; i < 4; ++i) dets[5 * row + i] = boxes[4 * box + i];
    dets[5 * row + 4] = score;
    keep[row] = box;
  }
};

}  // namespace mmf
