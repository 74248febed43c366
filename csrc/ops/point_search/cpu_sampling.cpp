// A point's gap is its squared distance to the nearest pick, and every box knows the largest gap within it.
// A new pick visits only the boxes that are nearer to it than that.
#include <mmf/simd_tail.h>
#include <mmf/threads.h>

#include <algorithm>

#include "cpu_tree.h"

namespace mmf {
namespace {

template <class A>
class Sampler {
  using V = simd::Vec<A>;
  static constexpr int kLanes = simd::kLanes<A>, kLeafSize = 128;

 public:
  Sampler(const A* points, int64_t count)
      : points_(points), tree_(points, count, kLeafSize), ties_(count), gaps_(tree_.leaves * kLeafSize, -1) {
    std::fill_n(gaps_.begin(), tree_.order.size(), A(kFirstGap));
    for (int level = 0; level <= tree_.top(); ++level) {
      largest_.emplace_back(tree_.levels[level].size() * kLanes, -1);
      std::fill_n(largest_.back().begin(), tree_.count_below(level), A(kFirstGap));
    }
  }

  int32_t after(int64_t pick) {
    for (int axis = 0; axis < 3; ++axis) pick_[axis] = simd::broadcast(points_[3 * pick + axis]);
    const A gap = narrow(tree_.top(), 0);
    return gap > 0 ? ties_.index(least_rank(tree_.top(), 0, gap)) : 0;
  }

 private:
  A narrow(int level, int64_t node) {
    const auto& boxes = tree_.levels[level][node];
    A* largest = &largest_[level][node * kLanes];
    simd::for_each_bit(simd::bits(squared_distance(pick_, boxes.low, boxes.high) < simd::load(largest)),
                       [&](int lane) {
                         const int64_t child = node * kLanes + lane;
                         largest[lane] = level ? narrow(level - 1, child) : narrow_leaf(child);
                       });
    return simd::largest(simd::load(largest));
  }

  MMF_INLINE A narrow_leaf(int64_t leaf) {
    V largest = simd::broadcast(A(-1));
    for (int64_t i = leaf * kLeafSize; i < (leaf + 1) * kLeafSize; i += kLanes) {
      const auto step = [&](int axis) { return simd::load(&tree_.axes[axis][i]) - pick_[axis]; };
      const V gaps = lesser(squared_length(step(0), step(1), step(2)), simd::load(&gaps_[i]));
      simd::store(&gaps_[i], gaps);
      largest = greater(largest, gaps);
    }
    return simd::largest(largest);
  }

  // Among the points below a node that have that gap.
  uint32_t least_rank(int level, int64_t node, A gap) const {
    uint32_t least = TieOrder::kLast;
    simd::for_each_bit(simd::bits(simd::load(&largest_[level][node * kLanes]) == gap), [&](int lane) {
      const int64_t child = node * kLanes + lane;
      least = lesser(least, level ? least_rank(level - 1, child, gap) : least_rank_in_leaf(child, gap));
    });
    return least;
  }

  uint32_t least_rank_in_leaf(int64_t leaf, A gap) const {
    uint32_t least = TieOrder::kLast;
    for (int64_t first = leaf * kLeafSize; first < (leaf + 1) * kLeafSize; first += 64) {
      uint64_t tied = 0;
      for (int i = 0; i < 64; i += kLanes)
        tied |= uint64_t(simd::bits(simd::load(&gaps_[first + i]) == gap)) << i;
      for (; tied; tied &= tied - 1)
        least = lesser(least, ties_.rank(tree_.order[first + __builtin_ctzll(tied)].item));
    }
    return least;
  }

  const A* points_;
  const PointTree<A> tree_;
  const TieOrder ties_;
  std::vector<A> gaps_;
  std::vector<std::vector<A>> largest_;  // For each child of each node, level by level.
  V pick_[3];
};

template <class A>
class MatrixSampler {
  static constexpr int kLanes = simd::kLanes<A>;

 public:
  MatrixSampler(const A* distances, int64_t count)
      : distances_(distances), count_(count), ties_(count), gaps_(ceil_div(count, kLanes) * kLanes, -1) {
    for (int64_t i = 0; i < count; ++i) gaps_[i] = is_finite(distances[i * count + i]) ? A(kFirstGap) : -1;
  }

  int32_t after(int64_t pick) {
    auto largest = simd::broadcast(A(-1));
    for (int64_t i = 0; i < count_; i += kLanes) {
      const auto gaps =
          lesser(simd::load_up_to(distances_ + pick * count_ + i, count_ - i), simd::load(&gaps_[i]));
      simd::store(&gaps_[i], gaps);
      largest = greater(largest, gaps);
    }
    const A gap = simd::largest(largest);
    if (gap <= 0) return 0;
    uint32_t least = TieOrder::kLast;
    for (int64_t i = 0; i < count_; i += kLanes) {
      simd::for_each_bit(simd::bits(simd::load(&gaps_[i]) == gap),
                         [&](int lane) { least = lesser(least, ties_.rank(i + lane)); });
    }
    return ties_.index(least);
  }

 private:
  const A* distances_;
  const int64_t count_;
  const TieOrder ties_;
  std::vector<A> gaps_;
};

}  // namespace

void furthest_points(Context&, const In& points, bool by_distance, const Out& picks) {
  if (picks.numel == 0) return;
  dispatch_wide(points.dtype, [&]<class A>(A) {
    const int64_t count = points.size[1], wanted = picks.size[1];
    parallel_for(picks.size[0], 1, [&](int64_t begin, int64_t end) {
      for (int64_t entry = begin; entry < end; ++entry) {
        const A* cloud = points.data<A>() + entry * count * points.size[2];
        int32_t* own = picks.data<int32_t>() + entry * wanted;
        const auto sample = [&](auto&& sampler) {
          own[0] = 0;
          for (int64_t i = 1; i < wanted; ++i) own[i] = sampler.after(own[i - 1]);
        };
        by_distance ? sample(MatrixSampler<A>(cloud, count)) : sample(Sampler<A>(cloud, count));
      }
    });
  });
}

}  // namespace mmf
