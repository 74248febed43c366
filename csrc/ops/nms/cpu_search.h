// What greedy NMS needs on the CPU for any shape: an order, classes, and a search for near boxes.
#pragma once

#include <mmf/memory.h>
#include <mmf/simd.h>
#include <mmf/sort.h>
#include <mmf/tensor.h>
#include <mmf/threads.h>

#include <algorithm>
#include <numeric>

#include "math.h"

namespace mmf::greedy {

using Indices = std::vector<int32_t>;
using simd::broadcast;
using simd::Vec;

constexpr int64_t kFewestToIndex = 128;
constexpr int64_t kMostInOneSlab = 1500;  // Up to here, sorting by x as well costs more than it saves.
constexpr int64_t kFewestForThreads = 2000;

inline Indices first_indices(int64_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

template <class T>
Indices by_falling_score(const T* scores, int64_t count, const ScoreFilter<Acc<T>>& filter) {
  Indices order;
  order.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    if (filter.passes(scores[i])) order.push_back(i);
  }
  radix_sort(order.data(), order.size(), [&](int32_t i) { return rank_key(scores[i]); });
  return order;
}

// Calls body(items, count) for each run of items that share a label, in their order, on several threads.
template <class LabelOf, class Body>
void for_each_class(Indices items, bool labelled, const LabelOf& label_of, const Body& body) {
  const int64_t count = items.size();
  if (!labelled) return body(items.data(), count);
  radix_sort(items.data(), count, [&](int32_t item) { return uint64_t(label_of(item)); });
  // A class belongs to the thread whose range holds its first item.
  parallel_for(count, kFewestForThreads, [&](int64_t begin, int64_t end) {
    const auto end_of_class = [&](int64_t i) {
      return first_where(i, count, [&](int64_t j) { return label_of(items[j]) != label_of(items[i]); });
    };
    for (int64_t first = begin ? end_of_class(begin - 1) : 0, next; first < end; first = next) {
      next = end_of_class(first);
      body(&items[first], next - first);
    }
  });
}

// Boxes with one more value each, a vector at a time. Lanes past the last box hold `padding`.
template <class A, class Value>
class Columns {
 public:
  static constexpr int kLanes = simd::kLanes<A>;
  struct Group {
    Box<Vec<A>> boxes;
    Vec<Value> values;
  };

  Columns(int64_t count, Value padding) : groups_(count / kLanes + 1) {
    groups_[count / kLanes] = {Box<Vec<A>>{}, broadcast(padding)};
  }

  Group& group(int64_t index) const { return groups_[index]; }
  Value value(uint64_t i) const { return groups_[i / kLanes].values[i % kLanes]; }
  void set_value(uint64_t i, Value value) { groups_[i / kLanes].values[i % kLanes] = value; }

  Box<A> box(uint64_t i) const {
    const auto& [x1, y1, x2, y2] = groups_[i / kLanes].boxes;
    return {x1[i % kLanes], y1[i % kLanes], x2[i % kLanes], y2[i % kLanes]};
  }

  void set(uint64_t i, const Box<A>& box, Value value) {
    auto& boxes = groups_[i / kLanes].boxes;
    boxes.x1[i % kLanes] = box.x1, boxes.y1[i % kLanes] = box.y1;
    boxes.x2[i % kLanes] = box.x2, boxes.y2[i % kLanes] = box.y2;
    set_value(i, value);
  }

 private:
  Buffer<Group> groups_;
};

// One slab, counted into as many buckets along y as it has boxes. A search is then two look-ups.
class Slab {
 public:
  // Takes the places from `first` on, and gives one to each of `items`.
  template <class YOf>
  Slab(const int32_t* items, int32_t count, int32_t first, const YOf& y_of, Indices& places)
      : last_bucket_(float(count - 1)), starts_(count + 1) {
    float high = -INFINITY;
    for (int32_t i = 0; i < count; i += count / 32 + 1) {  // A sample seldom holds an outlier.
      if (const float y = y_of(items[i]); is_finite(y)) low_ = lesser(low_, y), high = greater(high, y);
    }
    // Never zero or infinite, or some bound would become NaN.
    scale_ = clamp(count / (high - low_), 1e-30f, 1e30f);
    for (int32_t i = 0; i < count; ++i) ++starts_[places[items[i]] = bucket(y_of(items[i]))];
    starts_[0] += first;
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (int32_t i = 0; i < count; ++i) places[items[i]] = --starts_[places[items[i]]];
  }

  template <class Visit>
  void search(const Interval& y, const Visit& visit) const {
    visit(starts_[bucket(y.low)], starts_[bucket(y.high) + 1]);
  }

 private:
  int32_t bucket(float y) const { return int32_t(clamp((y - low_) * scale_, 0.0f, last_bucket_)); }

  float low_ = INFINITY, scale_, last_bucket_;
  Indices starts_;
};

// The slab index that math.h describes. A few giants would widen every search, so they lie apart, at its end.
class CentreIndex {
 public:
  // Fills `places` with where each box lies in the index.
  template <class A>
  CentreIndex(const std::vector<Box<A>>& boxes, const Reach& reach, Indices& places)
      : windows_(boxes.size()), count_(boxes.size()), first_giant_(count_) {
    Indices order = first_indices(count_);
    if (reach.depends_on_longest()) {
      const A limit = 2 * longest_ordinary_side(boxes);
      const auto is_ordinary = [&](int32_t i) { return longest_side(boxes[i]) <= limit; };
      first_giant_ = std::partition(order.begin(), order.end(), is_ordinary) - order.begin();
      for (int64_t place = first_giant_; place < count_; ++place) places[order[place]] = place;
    }

    const int64_t count = first_giant_, length = count <= kMostInOneSlab ? count : slab_length(count);
    const auto x_key = [&](int32_t i) { return centre_key(boxes[i].x1, boxes[i].x2); };
    const auto y_of = [&](int32_t i) { return centre(boxes[i].y1, boxes[i].y2); };
    if (length < count) radix_sort(order.data(), count, x_key);
    for (int64_t begin = 0; begin < count; begin += length) {
      const int64_t end = lesser(begin + length, count);
      if (length < count) x_keys_.push_back({x_key(order[begin]), x_key(order[end - 1])});
      slabs_.emplace_back(&order[begin], end - begin, begin, y_of, places);
    }
    A longest = 0;
    for (int64_t i = 0; i < count; ++i) longest = greater(longest, longest_side(boxes[order[i]]));
    for (int64_t i = 0; i < count_; ++i) {
      windows_[i] = {reach.around(boxes[i].x1, boxes[i].x2, longest),
                     reach.around(boxes[i].y1, boxes[i].y2, longest)};
    }
  }

  // Calls visit(begin, end) on ranges of places that hold every box which can overlap box i enough.
  template <class Visit>
  void for_each_near(int64_t i, const Visit& visit) const {
    if (first_giant_ < count_) visit(first_giant_, count_);
    if (x_keys_.empty()) return slabs_[0].search(windows_[i].y, visit);
    const KeyRange x = windows_[i].x.keys();
    const int64_t slabs = slabs_.size();
    int64_t slab = first_where<int64_t>(0, slabs, [&](int64_t s) { return x_keys_[s].last >= x.first; });
    for (; slab < slabs && x_keys_[slab].first <= x.last; ++slab) slabs_[slab].search(windows_[i].y, visit);
  }

 private:
  struct Window {
    Interval x, y;
  };

  // That of all but about twice the square root of the boxes, which every search can afford to look at.
  template <class A>
  static A longest_ordinary_side(const std::vector<Box<A>>& boxes) {
    std::vector<A> sides(boxes.size());
    std::transform(boxes.begin(), boxes.end(), sides.begin(),
                   [](const Box<A>& box) { return longest_side(box); });
    const auto ordinary = sides.end() - 2 * int64_t(std::sqrt(double(sides.size())));
    std::nth_element(sides.begin(), ordinary, sides.end());
    return *ordinary;
  }

  Buffer<Window> windows_;
  int64_t count_, first_giant_;
  std::vector<Slab> slabs_;
  std::vector<KeyRange> x_keys_;  // Of each slab, if there are several.
};

}  // namespace mmf::greedy
