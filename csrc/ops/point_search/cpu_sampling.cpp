// A point's gap is its squared distance to the nearest pick, and every box knows the largest gap within it.
// A new pick visits only the boxes that are nearer to it than that.
#include <mmf/simd_tail.h>
#include <mmf/threads.h>

#include <span>

#include "cpu_tree.h"

namespace mmf {
namespace {

template <class A>
class Sampler {
  using V = simd::Vec<A>;
  using Index = Bits<A>;
  static constexpr int kLanes = simd::kLanes<A>, kLeafSize = 128;

  // The leaves are tier 0, and the tree's level i is tier i + 1.
  struct Tier {
    std::vector<V> largest;     // The largest gap in each member, a parent's to a vector.
    std::vector<Index> listed;  // The members that a walk visits. Lists spare it a branch for each.
    int64_t count = 0;

    std::span<const Index> visited() const { return {listed.data(), size_t(count)}; }
    void set_largest(Index member, A gap) { largest[member / kLanes][member % kLanes] = gap; }
  };

 public:
  Sampler(const A* points, int64_t count)
      : points_(points),
        tree_(points, count, Curve<A>::through(points, count)),
        ties_(count),
        gaps_(tree_.leaf_count * kLeafSize) {
    A* const end = std::fill_n(gaps_.data(), tree_.size, A(kFirstGap));
    std::fill(end, gaps_.data() + tree_.leaf_count * kLeafSize, A(-1));
    for (int tier = 0; tier <= tree_.top() + 1; ++tier) {
      const int64_t members = tree_.count_below(tier), parents = members / kLanes + 1;
      tiers_.push_back({std::vector(parents, simd::broadcast(A(-1))), std::vector<Index>(parents * kLanes)});
      for (int64_t member = 0; member < members; ++member) tiers_.back().set_largest(member, kFirstGap);
    }
    tiers_.back().count = 1;  // Every walk starts at the root.
  }

  int32_t after(int64_t pick) {
    narrow(points_ + 3 * pick);
    const A gap = tiers_.back().largest[0][0];
    return gap > 0 ? ties_.index(least_rank(gap)) : 0;
  }

 private:
  // Lists the children of listed nodes for which chosen(level, node) is true in their lane.
  template <class Chosen>
  MMF_INLINE std::span<const Index> list_leaves(const Chosen& chosen) {
    for (int level = tree_.top(); level >= 0; --level) {
      Index* children = tiers_[level].listed.data();
      int64_t count = 0;
      for (const Index node : tiers_[level + 1].visited())
        count += simd::compress(children + count, simd::lane_numbers<Index>() + node * kLanes,
                                simd::bits(chosen(level, node)));
      tiers_[level].count = count;
    }
    return tiers_[0].visited();
  }

  void narrow(const A* pick) {
    const A position[3] = {pick[0], pick[1], pick[2]};
    const auto place = Bounds<A>::around(pick[0], pick[1], pick[2]);
    const auto is_near = [&](int level, Index node) {
      return tree_.levels[level][node].squared_distance(place) < tiers_[level].largest[node];
    };
    for (const int64_t leaf : list_leaves(is_near)) {
      A* gaps = &gaps_[leaf * kLeafSize];
      V largest = simd::broadcast(A(-1));
      for (int i = 0; i < kLeafSize; i += kLanes) {
        const V narrowed = lesser(tree_.leaves[leaf].squared_distances(i, position), simd::load(gaps + i));
        simd::store(gaps + i, narrowed);
        largest = greater(largest, narrowed);
      }
      tiers_[0].set_largest(leaf, simd::largest(largest));
    }
    for (size_t tier = 1; tier < tiers_.size(); ++tier) {
      for (const Index node : tiers_[tier].visited())
        tiers_[tier].set_largest(node, simd::largest(tiers_[tier - 1].largest[node]));
    }
  }

  // Among the points that have that gap.
  uint32_t least_rank(A gap) {
    uint32_t least = TieOrder::kLast;
    const auto has_gap = [&](int level, Index node) { return tiers_[level].largest[node] == gap; };
    for (const int64_t leaf : list_leaves(has_gap)) {
      Index tied[kLeafSize + kLanes];
      int count = 0;
      for (int i = 0; i < kLeafSize; i += kLanes) {
        count += simd::compress(tied + count, simd::load_integers(tree_.leaves[leaf].indices + i),
                                simd::bits(simd::load(&gaps_[leaf * kLeafSize + i]) == gap));
      }
      for (int i = 0; i < count; ++i) least = lesser(least, ties_.rank(tied[i]));
    }
    return least;
  }

  const A* points_;
  const PointTree<A, kLeafSize> tree_;
  const TieOrder ties_;
  const Buffer<A> gaps_;
  std::vector<Tier> tiers_;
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
