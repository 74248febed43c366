// Greedy NMS on the index of nms/, over the polygons' bounds. Only a kept polygon meets others, and only
// those still waiting whose bounds touch its own go through the core.
#include <algorithm>
#include <optional>

#include "../nms/cpu_search.h"
#include "cpu_lanes.h"

namespace mmf {
namespace {

using namespace greedy;

// Marks which of one class's `items`, in rank order, are kept.
void suppress(const PolygonList<4>& list, const int32_t* items, int64_t count, const Threshold& threshold,
              char* kept) {
  constexpr int kLanes = simd::kLanes<float>;
  constexpr int32_t kDone = -1;
  if (threshold.value < 0) count = lesser<int64_t>(count, 1);  // Even those apart are suppressed.

  std::vector<Box<float>> boxes(count);
  for (int64_t rank = 0; rank < count; ++rank) boxes[rank] = list.boxes[items[rank]];
  Indices places = first_indices(count), near;
  std::optional<CentreIndex> index;
  if (count >= kFewestToIndex) index.emplace(boxes, Reach(threshold.for_bounds(list.rows.length), 0), places);
  Columns<float, int32_t> waiting(count, kDone);  // The value is the item.
  for (int64_t rank = 0; rank < count; ++rank) waiting.set(places[rank], boxes[rank], items[rank]);

  for (int64_t rank = 0; rank < count; ++rank) {
    if (waiting.value(places[rank]) == kDone) continue;
    waiting.set_value(places[rank], kDone);
    kept[items[rank]] = true;

    near.clear();
    const auto search = [&](int64_t begin, int64_t end) {
      const Box<float> box = boxes[rank];
      for (int64_t g = begin / kLanes; g < ceil_div(end, kLanes); ++g) {
        const auto& group = waiting.group(g);
        for_each_set(meet(box, group.boxes) & (group.values != kDone),
                     [&](int lane) { near.push_back(g * kLanes + lane); });
      }
    };
    index ? index->for_each_near(rank, search) : search(rank + 1, count);

    const auto own = gather<4>([&](int) -> auto& { return list.polygons[items[rank]]; });
    for (size_t done = 0; done < near.size(); done += kPairLanes) {
      const auto place = [&](int lane) { return near[lesser(done + lane, near.size() - 1)]; };
      const auto overlaps = iou(own, gather<4>([&](int lane) -> auto& {
                                  // Ranges may share a group, so a place can come again after it is done.
                                  const int32_t item = waiting.value(place(lane));
                                  return list.polygons[item == kDone ? items[rank] : item];
                                }));
      for (int lane = 0; lane < kPairLanes; ++lane) {
        if (threshold.is_exceeded_by(overlaps[lane])) waiting.set_value(place(lane), kDone);
      }
    }
  }
}

}  // namespace

Out nms_polygons(Context& context, const In& boxes, const In& scores, const In& labels,
                 double iou_threshold) {
  const PolygonList<4> list(context, boxes);
  for_each_row(context, scores.numel, list);
  const int64_t* label = labels.data<int64_t>();
  const Indices order = by_falling_score(scores.data<double>(), scores.numel, ScoreFilter<double>(0));
  const Threshold threshold(iou_threshold, boxes.dtype);

  // A flat polygon suppresses nothing, so many in one place would all meet each other in vain.
  std::vector<char> kept(order.size());
  Indices contenders = order;
  std::erase_if(contenders, [&](int32_t item) {
    return kept[item] = threshold.value >= 0 && is_flat(list.polygons[item]);
  });

  const auto label_of = [&](int32_t item) { return label[item]; };
  for_each_class(std::move(contenders), label, label_of, [&](const int32_t* items, int64_t count) {
    suppress(list, items, count, threshold, kept.data());
  });
  const Out keep = context.output<int64_t>({std::count(kept.begin(), kept.end(), true)});
  std::copy_if(order.begin(), order.end(), keep.data<int64_t>(), [&](int32_t item) { return kept[item]; });
  return keep;
}

}  // namespace mmf
