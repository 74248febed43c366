// A cloud in the order of its Morton curve, cut into leaves, under boxes that have a vector of children each.
#pragma once

#include <mmf/simd.h>
#include <mmf/sort.h>

#include "math.h"

namespace mmf {

using Located = Keyed<uint32_t>;

// The finite points.
template <class A>
std::vector<Located> along(const Curve<A>& curve, const A* points, int64_t count) {
  std::vector<Located> order(count);
  for (int64_t i = 0; i < count; ++i) order[i] = {curve.code(points + 3 * i), int32_t(i)};
  std::erase_if(order, [&](Located each) { return !is_finite_point(points + int64_t(3) * each.item); });
  radix_sort(order);
  return order;
}

template <class A>
struct PointTree {
  using V = simd::Vec<A>;
  static constexpr int kFan = simd::kLanes<A>;

  // A box in each lane. Those of absent children are empty.
  struct Node {
    V low[3], high[3];
  };

  const int leaf_size;  // A multiple of the lanes.
  const Curve<A> curve;
  const std::vector<Located> order;
  const int64_t leaves;
  std::vector<A> axes[3];                 // The last leaf is filled up with copies of the last point.
  std::vector<std::vector<Node>> levels;  // The first has leaves for children, and the last is the root.

  PointTree(const A* points, int64_t count, int leaf_size)
      : leaf_size(leaf_size),
        curve(Curve<A>::through(points, count)),
        order(along(curve, points, count)),
        leaves(ceil_div(order.size(), leaf_size)) {
    for (auto& axis : axes) axis.resize(leaves * leaf_size);
    for (size_t i = 0; i < axes[0].size(); ++i) {
      const A* point = points + int64_t(3) * order[lesser(i, order.size() - 1)].item;
      for (int axis = 0; axis < 3; ++axis) axes[axis][i] = point[axis];
    }
    add_level(leaves, [&](int64_t leaf, int axis, V& low, V& high) {
      for (int i = 0; i < leaf_size; i += kFan) {
        const V values = simd::load(&axes[axis][leaf * leaf_size + i]);
        low = lesser(low, values), high = greater(high, values);
      }
    });
    while (levels.back().size() > 1) {
      add_level(levels.back().size(), [&](int64_t child, int axis, V& low, V& high) {
        low = levels.back()[child].low[axis], high = levels.back()[child].high[axis];
      });
    }
  }

  int top() const { return int(levels.size()) - 1; }
  int64_t count_below(int level) const { return level ? levels[level - 1].size() : leaves; }

 private:
  template <class Widen>
  void add_level(int64_t children, const Widen& widen) {
    const V far = simd::broadcast(A(INFINITY));
    std::vector<Node> nodes(greater<int64_t>(ceil_div(children, kFan), 1),
                            {{far, far, far}, {-far, -far, -far}});
    for (int64_t child = 0; child < children; ++child) {
      for (int axis = 0; axis < 3; ++axis) {
        V low = far, high = -far;
        widen(child, axis, low, high);
        nodes[child / kFan].low[axis][child % kFan] = simd::smallest(low);
        nodes[child / kFan].high[axis][child % kFan] = simd::largest(high);
      }
    }
    levels.push_back(std::move(nodes));
  }
};

}  // namespace mmf
