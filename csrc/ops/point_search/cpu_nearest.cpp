// A vector of queries that are near each other walks the tree together, each lane with its own sorted list.
#include <mmf/threads.h>

#include <algorithm>

#include "cpu_tree.h"

namespace mmf {
namespace {

constexpr int kLeafSize = 16;

template <class A>
class Search {
  using V = simd::Vec<A>;
  using Indices = simd::Vec<simd::Int<A>>;
  static constexpr int kLanes = simd::kLanes<A>;

  struct Found {
    V distance;
    Indices index;
  };

 public:
  Search(const PointTree<A>& tree, int64_t k)
      : tree_(tree), found_(k), seed_leaves_(lesser(ceil_div(k, kLeafSize), tree.leaves)) {}

  void run(const A* queries, const Located* group, int lanes, A* distances, int32_t* indices) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const Located query = group[lesser(lane, lanes - 1)];
      for (int axis = 0; axis < 3; ++axis) query_[axis][lane] = queries[int64_t(3) * query.item + axis];
      const int64_t own_leaf = first_where<int64_t>(0, tree_.leaves - 1, [&](int64_t leaf) {
        return tree_.order[(leaf + 1) * kLeafSize].key > query.key;
      });
      seeds_[lane] = clamp<int64_t>(own_leaf - seed_leaves_ / 2, 0, tree_.leaves - seed_leaves_);
    }
    for (Found& each : found_) each = Found{simd::broadcast(A(INFINITY)), Indices{}};
    // The leaves at a query's place on the curve come first, so that most of the tree is out of reach.
    int64_t leaf = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      for (leaf = greater<int64_t>(leaf, seeds_[lane]); leaf < seeds_[lane] + seed_leaves_; ++leaf)
        scan(leaf);
    }
    walk(tree_.top(), 0);
    for (int lane = 0; lane < lanes; ++lane) {
      int64_t slot = group[lane].item * found_.size();
      for (const Found& each : found_)
        distances[slot] = each.distance[lane], indices[slot++] = each.index[lane];
    }
  }

 private:
  void walk(int level, int64_t node) {
    const auto& boxes = tree_.levels[level][node];
    const int children = lesser<int64_t>(kLanes, tree_.count_below(level) - node * kLanes);
    const auto is_in_reach = [&](int lane) {
      V low[3], high[3];
      for (int axis = 0; axis < 3; ++axis)
        low[axis] = simd::broadcast(boxes.low[axis][lane]),
        high[axis] = simd::broadcast(boxes.high[axis][lane]);
      return simd::bits(squared_distance(query_, low, high) <= found_.back().distance) != 0;
    };
    unsigned near = 0;
    for (int lane = 0; lane < children; ++lane) near |= unsigned(is_in_reach(lane)) << lane;
    simd::for_each_bit(near, [&](int lane) {
      const simd::Int<A> child = node * kLanes + lane;
      if (!is_in_reach(lane)) return;
      if (level) return walk(level - 1, child);
      if (!simd::any((seeds_ <= child) & (child - seeds_ < simd::Int<A>(seed_leaves_)))) scan(child);
    });
  }

  // All distances come first, which leaves no branch to mispredict for each point.
  void scan(int64_t leaf) {
    const int64_t first = leaf * kLeafSize, count = lesser<int64_t>(kLeafSize, tree_.order.size() - first);
    const V reach = found_.back().distance;
    V distances[kLeafSize];
    unsigned near = 0;
    for (int i = 0; i < kLeafSize; ++i) {
      const auto step = [&](int axis) { return query_[axis] - tree_.axes[axis][first + i]; };
      distances[i] = squared_length(step(0), step(1), step(2));
      near |= unsigned(simd::bits(distances[i] <= reach) != 0) << i;
    }
    simd::for_each_bit(near & ((1u << count) - 1), [&](int i) {
      insert(distances[i], simd::broadcast<simd::Int<A>>(tree_.order[first + i].item));
    });
  }

  MMF_INLINE void insert(V distance, Indices index) {
    // Distances are not negative, so their bits sort as they do, and one more puts a tie before its equal.
    const auto goes_before = [&](const Found& other) {
      const Indices theirs = bit_cast<Indices>(other.distance);
      return bit_cast<Indices>(distance) < (index < other.index ? theirs + 1 : theirs);
    };
    Found *slot = found_.data(), *const end = slot + found_.size();
    Found carried = {distance, index};  // In a lane whose place has passed, the entry that was pushed out.
    for (; slot < end; ++slot) {
      const Found old = *slot;
      const auto moves = goes_before(old);
      *slot = {moves ? carried.distance : old.distance, moves ? carried.index : old.index};
      carried = {moves ? old.distance : distance, moves ? old.index : index};
    }
  }

  const PointTree<A>& tree_;
  std::vector<Found> found_;
  const int64_t seed_leaves_;
  V query_[3];
  Indices seeds_;  // The first of each lane's leaves.
};

}  // namespace

void nearest_neighbours(Context&, const In& points, const In& queries, const Out& distances,
                        const Out& indices) {
  if (indices.numel == 0) return;
  dispatch_wide(points.dtype, [&]<class A>(A) {
    constexpr int kLanes = simd::kLanes<A>;
    const int64_t count = points.size[1], asked = queries.size[1], k = indices.size[2];
    const auto search_cloud = [&](int64_t entry) {
      const PointTree<A> tree(points.data<A>() + entry * count * 3, count, kLeafSize);
      const A* own = queries.data<A>() + entry * asked * 3;
      const std::vector<Located> order = along(tree.curve, own, asked);
      A* own_distances = distances.data<A>() + entry * asked * k;
      int32_t* own_indices = indices.data<int32_t>() + entry * asked * k;
      if (int64_t(order.size()) < asked) {
        std::fill_n(own_distances, asked * k, A(INFINITY));
        std::fill_n(own_indices, asked * k, 0);
      }
      parallel_for(ceil_div(order.size(), kLanes), 32, [&](int64_t begin, int64_t end) {
        Search<A> search(tree, k);
        for (int64_t i = begin * kLanes; i < end * kLanes; i += kLanes)
          search.run(own, &order[i], lesser<int64_t>(kLanes, order.size() - i), own_distances, own_indices);
      });
    };
    parallel_for(points.size[0], 1, [&](int64_t begin, int64_t end) {
      for (int64_t entry = begin; entry < end; ++entry) search_cloud(entry);
    });
  });
}

}  // namespace mmf
