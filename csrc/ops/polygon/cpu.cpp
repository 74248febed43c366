// A row's bounds meet a vector of columns' at a time. The few pairs that pass wait in a queue, so that every
// lane of the core has work.
#include <mmf/memory.h>

#include <algorithm>

#include "cpu_lanes.h"

namespace mmf {
namespace {

constexpr int kLanes = simd::kLanes<float>;
constexpr int64_t kStrip = 1024;  // Columns whose bounds stay in the first-level cache.
constexpr int64_t kPairsForThreads = 4096;

template <int N, class Measure>
class PairQueue {
 public:
  PairQueue(const Polygon<N>* first, const Polygon<4>* second, Measure measure, const Rows& output)
      : first_(first), second_(second), measure_(measure), output_(output) {}

  void add(int64_t row, int64_t column) { pairs_[count_++] = {row, column}; }

  // Afterwards there is room for a strip.
  void make_room() {
    if (count_ > kCapacity - kStrip) flush();
  }

  void flush() {
    for (int done = 0; done < count_; done += kPairLanes) {
      const auto pair = [&](int lane) { return pairs_[lesser(done + lane, count_ - 1)]; };
      const auto values = measure_(gather<N>([&](int lane) -> auto& { return first_[pair(lane).row]; }),
                                   gather<4>([&](int lane) -> auto& { return second_[pair(lane).column]; }));
      for (int lane = 0; lane < kPairLanes; ++lane)
        output_.set(pair(lane).row * output_.length + pair(lane).column, values[lane]);
    }
    count_ = 0;
  }

 private:
  static constexpr int kCapacity = kStrip + 64;
  struct Pair {
    int64_t row, column;
  };

  const Polygon<N>* first_;
  const Polygon<4>* second_;
  Measure measure_;
  Rows output_;
  Pair pairs_[kCapacity];
  int count_ = 0;
};

template <int N, class Measure>
void fill_pairs(Context&, const PolygonList<N>& first, const PolygonList<4>& second, Measure measure,
                const Rows& output) {
  const int64_t rows = output.count, columns = output.length, strips = ceil_div(columns, kStrip);
  const Buffer<Box<simd::Vec<float>>> groups(ceil_div(columns, kLanes));
  for (int64_t i = 0; i < ceil_div(columns, kLanes) * kLanes; ++i) {
    const Box<float> box = i < columns ? second.boxes[i] : Box<float>{NAN, NAN, NAN, NAN};
    auto& [x1, y1, x2, y2] = groups[i / kLanes];
    x1[i % kLanes] = box.x1, y1[i % kLanes] = box.y1, x2[i % kLanes] = box.x2, y2[i % kLanes] = box.y2;
  }

  prefer_huge_pages(output.bytes(0), output.bytes(rows * columns) - output.bytes(0));
  parallel_for(strips * rows, kPairsForThreads / lesser(columns, kStrip), [&](int64_t begin, int64_t end) {
    PairQueue<N, Measure> queue(first.polygons, second.polygons, measure, output);
    for (int64_t task = begin, row = begin % rows, left = begin / rows * kStrip; task < end; ++task) {
      const int64_t right = lesser(left + kStrip, columns);
      std::fill(output.bytes(row * columns + left), output.bytes(row * columns + right), 0);
      const Box<float> box = first.boxes[row];
      for (int64_t column = left; column < right; column += kLanes)
        for_each_set(meet(box, groups[column / kLanes]), [&](int lane) { queue.add(row, column + lane); });
      queue.make_room();
      if (++row == rows) row = 0, left += kStrip;
    }
    queue.flush();
  });
}

}  // namespace
}  // namespace mmf

#include "kernels.h"
