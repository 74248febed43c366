// A cloud in the order of its curve, cut into leaves, under nodes that have a vector of children each.
#pragma once

#include <mmf/memory.h>
#include <mmf/simd_lists.h>
#include <mmf/sort.h>

#include <algorithm>

#include "math.h"

namespace mmf {

using Located = Keyed<uint32_t>;

// The finite points, in the order of the curve.
template <class A>
std::vector<Located> along(const Curve<A>& curve, const A* points, int64_t count) {
  using Codes = simd::Vec<Bits<A>>;
  constexpr int kLanes = simd::kLanes<A>, kRun = 16 * kLanes;
  constexpr uint32_t kNotFinite = ~0u;
  std::vector<Located> order(count);
  A axes[3][kRun] = {};
  Bits<A> codes[kRun];
  for (int64_t first = 0; first < count; first += kRun) {
    const int run = lesser<int64_t>(kRun, count - first);
    for (int i = 0; i < run; ++i) {
      for (int axis = 0; axis < 3; ++axis) axes[axis][i] = points[3 * (first + i) + axis];
    }
    for (int i = 0; i < run; i += kLanes) {
      const auto x = simd::load(axes[0] + i), y = simd::load(axes[1] + i), z = simd::load(axes[2] + i);
      const auto cell = [&](auto coordinate, int axis) {
        return bit_cast<Codes>(
            __builtin_convertvector(curve.cell(coordinate, axis), simd::Vec<simd::Int<A>>));
      };
      const Codes code = curve.code(cell(x, 0), cell(y, 1), cell(z, 2));
      simd::store_integers(codes + i, (x - x) + (y - y) + (z - z) == 0 ? code : kNotFinite);
    }
    for (int i = 0; i < run; ++i) order[first + i] = {uint32_t(codes[i]), int32_t(first + i)};
  }
  radix_sort(order);
  while (!order.empty() && order.back().key == kNotFinite) order.pop_back();
  return order;
}

// The bounds of all lanes.
template <class V>
MMF_INLINE auto fold(const Bounds<V>& lanes) {
  Bounds<decltype(simd::smallest(V{}))> all;
  for (int axis = 0; axis < 3; ++axis)
    all.low[axis] = simd::smallest(lanes.low[axis]), all.high[axis] = simd::largest(lanes.high[axis]);
  return all;
}

template <class A, int kLeafSize>
struct PointTree {
  using V = simd::Vec<A>;
  using Node = Bounds<V>;  // A child in each lane. Absent ones are empty.
  static constexpr int kFan = simd::kLanes<A>;
  static constexpr int kAhead = 32;  // How many points before its turn one is fetched.

  struct Leaf {
    A axes[3][kLeafSize];  // The last leaf is filled up with NaN, which is near to nothing.
    Bits<A> indices[kLeafSize];

    // To the vector of points that starts at `first`.
    MMF_INLINE V squared_distances(int first, const A* point) const {
      const auto step = [&](int axis) { return simd::load(axes[axis] + first) - point[axis]; };
      return squared_length(step(0), step(1), step(2));
    }
  };

  const int64_t size, leaf_count;  // Only finite points count.
  const Buffer<Leaf> leaves;
  std::vector<uint32_t> first_codes;      // Where on the curve each leaf begins.
  std::vector<std::vector<Node>> levels;  // The first has leaves for children, and the last is the root.

  PointTree(const A* points, int64_t count, const Curve<A>& curve)
      : PointTree(points, along(curve, points, count)) {}

  int top() const { return int(levels.size()) - 1; }
  int64_t count_below(int level) const { return level ? levels[level - 1].size() : leaf_count; }

 private:
  PointTree(const A* points, const std::vector<Located>& order)
      : size(order.size()), leaf_count(ceil_div(size, kLeafSize)), leaves(leaf_count) {
    for (int64_t first = 0; first < size; first += kLeafSize) {
      Leaf& leaf = leaves[first / kLeafSize];
      const int filled = lesser<int64_t>(kLeafSize, size - first);
      first_codes.push_back(order[first].key);
      for (int i = 0; i < filled; ++i) {
        __builtin_prefetch(points + int64_t(3) * order[lesser(first + i + kAhead, size - 1)].item);
        const int64_t index = leaf.indices[i] = order[first + i].item;
        for (int axis = 0; axis < 3; ++axis) leaf.axes[axis][i] = points[3 * index + axis];
      }
      for (int i = filled; i < kLeafSize; ++i)
        leaf.axes[0][i] = leaf.axes[1][i] = leaf.axes[2][i] = NAN, leaf.indices[i] = 0;
    }
    add_level(leaf_count, [&](int64_t leaf) {
      const auto& [x, y, z] = leaves[leaf].axes;
      Node lanes = Node::empty();
      for (int i = 0; i < kLeafSize; i += kFan)
        lanes.include(Node::around(simd::load(x + i), simd::load(y + i), simd::load(z + i)));
      return lanes;
    });
    while (levels.back().size() > 1)
      add_level(levels.back().size(), [&](int64_t child) { return levels.back()[child]; });
  }

  template <class LanesOf>
  void add_level(int64_t children, const LanesOf& lanes_of) {
    std::vector<Node> nodes(greater<int64_t>(ceil_div(children, kFan), 1), Node::empty());
    for (int64_t child = 0; child < children; ++child) {
      const Bounds<A> bounds = fold(lanes_of(child));
      Node& node = nodes[child / kFan];
      for (int axis = 0; axis < 3; ++axis)
        node.low[axis][child % kFan] = bounds.low[axis], node.high[axis][child % kFan] = bounds.high[axis];
    }
    levels.push_back(std::move(nodes));
  }
};

}  // namespace mmf
