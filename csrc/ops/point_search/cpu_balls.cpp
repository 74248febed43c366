// The balls go into a hashed grid, and the points stream past it in their order. So each ball meets its
// members by index, and leaves the grid once it is full.
#include <mmf/simd_lists.h>
#include <mmf/threads.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "math.h"

namespace mmf {
namespace {

template <class A>
class BallGrid {
  static constexpr int kLanes = simd::kLanes<A>;

 public:
  // The reach allows for rounding, and for a distance whose square underflows to zero.
  BallGrid(const A* centres, int64_t count, double radius)
      : reach_(clamp(1.001 * std::abs(radius), 1e-18, 1e300)),
        per_unit_(0.499 / reach_),
        shift_(64 - std::bit_width(uint64_t(8 * count))),
        lists_(uint64_t(1) << (64 - shift_)) {
    std::vector<std::pair<uint64_t, int32_t>> places;
    places.reserve(8 * count);
    for (int32_t ball = 0; ball < count; ++ball) {
      const size_t first = places.size();
      for_each_list(centres + int64_t(3) * ball, [&](uint64_t list) {
        for (size_t i = first; i < places.size(); ++i) {
          if (places[i].first == list) return;
        }
        places.emplace_back(list, ball);
        ++lists_[list].size;
      });
    }
    int64_t begin = 0;
    for (List& list : lists_) list.begin = begin, begin += list.size, list.size = 0;
    balls_.resize(places.size() + 16);
    for (auto& axis : axes_) axis.resize(places.size() + kLanes);
    for (const auto& [list, ball] : places) {
      const int64_t at = lists_[list].begin + lists_[list].size++;
      balls_[at] = ball;
      for (int axis = 0; axis < 3; ++axis) axes_[axis][at] = centres[int64_t(3) * ball + axis];
    }
  }

  uint64_t list_of(const A* point) const { return hash(cell(point[0]), cell(point[1]), cell(point[2])); }
  bool has_balls(uint64_t list) const { return lists_[list].size > 0; }

  // Writes the balls of a list that hold the point, and returns their number. It may write a vector past
  // them.
  MMF_INLINE int64_t find(uint64_t which, const A* point, const Shell<A>& shell, int32_t* found) const {
    const List list = lists_[which];
    int64_t count = 0;
    for (int64_t first = list.begin, left = list.size; left > 0; first += kLanes, left -= kLanes) {
      const auto step = [&](int axis) { return simd::load(&axes_[axis][first]) - point[axis]; };
      const unsigned hits = simd::bits(shell.holds(squared_length(step(0), step(1), step(2)))) &
                            ((1u << lesser<int64_t>(left, kLanes)) - 1);
      count += simd::compress(found + count, simd::load_integers(&balls_[first]), hits);
    }
    return count;
  }

  void drop(uint64_t which, int32_t ball) {
    List& list = lists_[which];
    const int64_t at = std::find(&balls_[list.begin], &balls_[list.begin + list.size], ball) - balls_.data();
    if (at == list.begin + list.size) return;
    const int64_t last = list.begin + --list.size;
    balls_[at] = balls_[last];
    for (auto& axis : axes_) axis[at] = axis[last];
  }

 private:
  struct List {
    uint32_t begin = 0, size = 0;
  };

  uint64_t cell(double position) const {
    return int64_t(clamp(position * per_unit_, -0x1p40, 0x1p40) + 0x1p40);
  }
  uint64_t hash(uint64_t x, uint64_t y, uint64_t z) const {
    return (x * 0x9e3779b97f4a7c15 + y * 0xc2b2ae3d27d4eb4f + z * 0x165667b19e3779f9) >> shift_;
  }

  template <class Visit>
  void for_each_list(const A* centre, const Visit& visit) const {
    uint64_t low[3], high[3];
    for (int axis = 0; axis < 3; ++axis)
      low[axis] = cell(centre[axis] - reach_), high[axis] = cell(centre[axis] + reach_);
    for (uint64_t x = low[0]; x <= high[0]; ++x) {
      for (uint64_t y = low[1]; y <= high[1]; ++y) {
        for (uint64_t z = low[2]; z <= high[2]; ++z) visit(hash(x, y, z));
      }
    }
  }

  const double reach_, per_unit_;
  const int shift_;
  std::vector<List> lists_;
  std::vector<int32_t> balls_;
  std::vector<A> axes_[3];
};

// Returns how many members each ball has.
template <class A>
std::vector<int64_t> fill_balls(const A* points, int64_t count, const A* centres, int64_t balls,
                                const Shell<A>& shell, double radius, int64_t slots, int32_t* members) {
  constexpr int kRun = 256, kHitsAtOnce = 1024;
  BallGrid<A> grid(centres, balls, radius);
  std::vector<int64_t> found(balls);
  std::vector<int32_t> hit_balls(kHitsAtOnce + balls + 16);
  std::vector<uint8_t> hit_points(hit_balls.size());  // Within the run.
  for (int64_t first = 0; first < count; first += kRun) {
    const int run = lesser<int64_t>(kRun, count - first);
    uint64_t lists[kRun];
    int near[kRun], kept = 0;
    for (int i = 0; i < run; ++i) lists[i] = grid.list_of(points + 3 * (first + i));
    for (int i = 0; i < run; ++i) near[kept] = i, kept += grid.has_balls(lists[i]);
    // Hits are listed before they are handed out, since a loop over each point's would be mispredicted.
    for (int next = 0; next < kept;) {
      int64_t hits = 0;
      for (; next < kept && hits < kHitsAtOnce; ++next) {
        const int own = near[next];
        const int64_t end = hits + grid.find(lists[own], points + 3 * (first + own), shell, &hit_balls[hits]);
        memset(&hit_points[hits], own, 16);
        if (end - hits > 16) memset(&hit_points[hits], own, end - hits);
        hits = end;
      }
      for (int64_t i = 0; i < hits; ++i) {
        const int32_t ball = hit_balls[i];
        if (found[ball] < slots) {
          members[ball * slots + found[ball]++] = first + hit_points[i];
        } else {
          grid.drop(lists[hit_points[i]], ball);
        }
      }
    }
  }
  return found;
}

void check_counts(const char* name, const In& counts, int64_t rows) {
  const int32_t *begin = counts.data<int32_t>(), *end = begin + counts.numel;
  const int64_t sum = std::accumulate(begin, end, int64_t(0));
  require(!counts || (sum == rows && std::all_of(begin, end, [](int32_t count) { return count >= 0; })), name,
          " must be counts that add up to ", rows, ", but they add up to ", sum, " or one is negative");
}

}  // namespace

void ball_members(Context&, const In& points, const In& centres, const In& point_counts,
                  const In& centre_counts, double min_radius, double max_radius, const Out& members) {
  check_counts("xyz_batch_cnt", point_counts, points.size[1]);
  check_counts("center_xyz_batch_cnt", centre_counts, centres.size[1]);
  if (members.numel == 0) return;
  dispatch_wide(points.dtype, [&]<class A>(A) {
    constexpr int64_t kMostBalls = 1 << 24;  // So that 32 bits count a grid's entries.
    const Clouds clouds(points, centres, point_counts, centre_counts);
    const int64_t slots = members.size[2];
    parallel_for(members.numel / slots, 1024, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const Clouds::Span span = clouds.of(begin);
        const int64_t balls = lesser(lesser(span.centres_end, end) - begin, kMostBalls);
        int32_t* own = members.data<int32_t>() + begin * slots;
        const auto found = fill_balls(points.data<A>() + 3 * span.begin, span.end - span.begin,
                                      centres.data<A>() + 3 * begin, balls, Shell<A>(min_radius, max_radius),
                                      max_radius, slots, own);
        for (int64_t ball = 0; ball < balls; ++ball, own += slots) {
          const int32_t first = found[ball] ? own[0] : 0;
          for (int64_t slot = found[ball]; slot < slots; ++slot)
            own[slot] = clouds.filler(slot, found[ball], first);
        }
        begin += balls;
      }
    });
  });
}

}  // namespace mmf
