// A vector of queries that are near each other walks the tree together, each lane with its own sorted list.
// A query queues the points within its reach, so that an insertion has work in every lane.
#include <mmf/threads.h>

#include "cpu_tree.h"

namespace mmf {
namespace {

constexpr int kLeafSize = 16;

template <class A>
class Search {
  using V = simd::Vec<A>;
  using Indices = simd::Vec<simd::Int<A>>;
  static constexpr int kLanes = simd::kLanes<A>, kLongestQueue = 32;

  struct Found {
    V distance;
    Indices index;
  };

  // Distances are kept as their bits.
  struct alignas(kCacheLine) Queue {
    Bits<A> distances[kLongestQueue + kLeafSize], indices[kLongestQueue + kLeafSize];
  };

 public:
  Search(const PointTree<A, kLeafSize>& tree, int64_t k)
      : tree_(tree), found_(k), seed_leaves_(lesser(ceil_div(3 * k, kLeafSize), tree.leaf_count)) {}

  void run(const A* queries, const Located* group, int lanes, A* distances, int32_t* indices) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const Located query = group[lesser(lane, lanes - 1)];
      for (int axis = 0; axis < 3; ++axis)
        queries_.low[axis][lane] = queries_.high[axis][lane] = queries[int64_t(3) * query.item + axis];
      __builtin_prefetch(distances + query.item * found_.size(), 1);
      __builtin_prefetch(indices + query.item * found_.size(), 1);
      const int64_t own_leaf = first_where<int64_t>(
          0, tree_.leaf_count - 1, [&](int64_t leaf) { return tree_.first_codes[leaf + 1] > query.key; });
      seeds_[lane] = clamp<int64_t>(own_leaf - seed_leaves_ / 2, 0, tree_.leaf_count - seed_leaves_);
    }
    all_queries_ = fold(queries_);
    for (Found& each : found_) each = Found{simd::broadcast(A(INFINITY)), Indices{}};
    // The leaves at a query's place on the curve come first, so that most of the tree is out of reach.
    for (int64_t step = 0; step < seed_leaves_; ++step) {
      for (int lane = 0; lane < kLanes; ++lane) enqueue(lane, seeds_[lane] + step);
      empty_queues();
    }
    walk(tree_.top(), 0);
    empty_queues();
    for (int lane = 0; lane < lanes; ++lane) {
      int64_t slot = group[lane].item * found_.size();
      for (const Found& each : found_)
        distances[slot] = each.distance[lane], indices[slot++] = each.index[lane];
    }
  }

 private:
  const V& reach() const { return found_.back().distance; }

  void walk(int level, int64_t node) {
    const auto& children = tree_.levels[level][node];
    const int count = lesser<int64_t>(kLanes, tree_.count_below(level) - node * kLanes);
    const unsigned near = simd::bits(children.squared_distance(all_queries_) <= simd::largest(reach()));
    simd::for_each_bit(near & ((1u << count) - 1), [&](int place) {
      Bounds<A> bounds;
      for (int axis = 0; axis < 3; ++axis)
        bounds.low[axis] = children.low[axis][place], bounds.high[axis] = children.high[axis][place];
      const unsigned reaching = simd::bits(queries_.squared_distance(bounds) <= reach());
      const simd::Int<A> child = node * kLanes + place;
      if (level) return reaching ? walk(level - 1, child) : void();
      const unsigned seeded = simd::bits((seeds_ <= child) & (child - seeds_ < simd::Int<A>(seed_leaves_)));
      bool is_full = false;
      simd::for_each_bit(reaching & ~seeded,
                         [&](int lane) { is_full |= enqueue(lane, child) >= kLongestQueue; });
      if (is_full) empty_queues();
    });
  }

  // Returns the length of the queue.
  MMF_INLINE int enqueue(int lane, int64_t leaf) {
    const A query[3] = {queries_.low[0][lane], queries_.low[1][lane], queries_.low[2][lane]};
    Queue& queue = queues_[lane];
    int length = lengths_[lane];
    for (int i = 0; i < kLeafSize; i += kLanes) {
      const V distances = tree_.leaves[leaf].squared_distances(i, query);
      const unsigned near = simd::bits(distances <= reach()[lane]);
      simd::compress(queue.distances + length, bit_cast<simd::Vec<Bits<A>>>(distances), near);
      length +=
          simd::compress(queue.indices + length, simd::load_integers(tree_.leaves[leaf].indices + i), near);
    }
    return lengths_[lane] = length;
  }

  void empty_queues() {
    const Indices lengths = simd::load_integers(lengths_);
    const simd::Int<A> longest = simd::largest(lengths);
    for (simd::Int<A> first = 0; first < longest; first += kLanes) {
      V distances[kLanes], indices[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) {
        distances[lane] = bit_cast<V>(simd::load_integers(queues_[lane].distances + first));
        indices[lane] = bit_cast<V>(simd::load_integers(queues_[lane].indices + first));
      }
      simd::transpose(distances), simd::transpose(indices);
      for (int i = 0; i < kLanes && first + i < longest; ++i)
        insert(first + i < lengths ? distances[i] : A(INFINITY), bit_cast<Indices>(indices[i]));
    }
    std::fill_n(lengths_, kLanes, 0);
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

  const PointTree<A, kLeafSize>& tree_;
  std::vector<Found> found_;
  const int64_t seed_leaves_;
  Indices seeds_;  // The first of each lane's leaves.
  Bounds<V> queries_;
  Bounds<A> all_queries_;
  Queue queues_[kLanes] = {};
  simd::Int<A> lengths_[kLanes] = {};
};

}  // namespace

void nearest_neighbours(Context&, const In& points, const In& queries, const Out& distances,
                        const Out& indices) {
  if (indices.numel == 0) return;
  dispatch_wide(points.dtype, [&]<class A>(A) {
    constexpr int kLanes = simd::kLanes<A>;
    const int64_t count = points.size[1], asked = queries.size[1], k = indices.size[2];
    const auto search_cloud = [&](int64_t entry) {
      const A* cloud = points.data<A>() + entry * count * 3;
      const auto curve = Curve<A>::through(cloud, count);
      const PointTree<A, kLeafSize> tree(cloud, count, curve);
      const A* own = queries.data<A>() + entry * asked * 3;
      const std::vector<Located> order = along(curve, own, asked);
      A* own_distances = distances.data<A>() + entry * asked * k;
      int32_t* own_indices = indices.data<int32_t>() + entry * asked * k;
      if (int64_t(order.size()) < asked) {
        std::fill_n(own_distances, asked * k, A(INFINITY));
        std::fill_n(own_indices, asked * k, 0);
      }
      parallel_for(ceil_div(order.size(), kLanes), 32, [&](int64_t begin, int64_t end) {
        Search<A> search(tree, k);
        for (int64_t i = begin * kLanes; i < end * kLanes; i += kLanes) {
          for (int64_t next = i + kLanes; next < lesser<int64_t>(i + 2 * kLanes, order.size()); ++next)
            __builtin_prefetch(own + int64_t(3) * order[next].item);
          search.run(own, &order[i], lesser<int64_t>(kLanes, order.size() - i), own_distances, own_indices);
        }
      });
    };
    parallel_for(points.size[0], 1, [&](int64_t begin, int64_t end) {
      for (int64_t entry = begin; entry < end; ++entry) search_cloud(entry);
    });
  });
}

}  // namespace mmf
