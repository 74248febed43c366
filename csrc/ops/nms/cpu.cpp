// Boxes lie in columns, so that a kept box meets a vector of others at a time.
#include <algorithm>
#include <utility>

#include "cpu_search.h"

namespace mmf {
namespace {

using namespace greedy;

template <class A>
Box<Vec<A>> in_every_lane(const Box<A>& box) {
  return {broadcast(box.x1), broadcast(box.y1), broadcast(box.x2), broadcast(box.y2)};
}

// The leader of each of `boxes`, which are in rank order. Once `limit` are kept, the rest may have none.
template <class A>
Indices find_leaders(const std::vector<Box<A>>& boxes, A threshold, A offset, int64_t limit) {
  using Rank = simd::Int<A>;
  constexpr int kLanes = simd::kLanes<A>;
  constexpr Rank kNone = INT32_MAX;
  const int64_t count = boxes.size();

  Columns<A, Rank> columns(count, kNone);
  Indices places = first_indices(count);
  const auto suppress = [&](const auto& for_each_range) {
    for (int64_t rank = 0; rank < count; ++rank) columns.set(places[rank], boxes[rank], kNone);
    for (int64_t rank = 0; rank < count && limit > 0; ++rank) {
      if (columns.value(places[rank]) != kNone) continue;
      --limit;
      columns.set_value(places[rank], rank);
      for_each_range(rank, [&](int64_t begin, int64_t end) {
        const Box<Vec<A>> kept = in_every_lane(boxes[rank]);
        const Vec<A> offsets = broadcast(offset), thresholds = broadcast(threshold);
        const Vec<Rank> leader = broadcast<Rank>(rank), none = broadcast(kNone);
        for (auto *group = &columns.group(begin / kLanes), *last = &columns.group(ceil_div(end, kLanes));
             group < last; ++group) {
          group->values =
              lesser(group->values, iou(kept, group->boxes, offsets) > thresholds ? leader : none);
        }
      });
    }
  };

  if (lesser(count, limit) < kFewestToIndex || threshold < 0) {
    suppress([&](int64_t rank, const auto& visit) { visit(rank + 1, count); });
  } else {
    const CentreIndex index(boxes, Reach(threshold, offset), places);
    suppress([&](int64_t rank, const auto& visit) { index.for_each_near(rank, visit); });
  }
  for (int32_t& place : places) place = columns.value(place);
  return places;
}

template <class T, class IndexOf>
std::vector<Box<Acc<T>>> gather_boxes(const T* boxes, int64_t count, const IndexOf& index_of) {
  std::vector<Box<Acc<T>>> gathered(count);
  for (int64_t i = 0; i < count; ++i) gathered[i] = load_box(boxes + 4 * int64_t(index_of(i)));
  return gathered;
}

// Soft-NMS within one class. A box that is dropped gets the score NaN.
template <class A>
void decay_scores(const std::vector<Box<A>>& boxes, std::vector<A>& scores, const Decay<A>& decay,
                  A min_score, A offset) {
  constexpr int kLanes = simd::kLanes<A>;
  constexpr A kGone = std::numeric_limits<A>::quiet_NaN();
  const Vec<A> harmless = broadcast(decay.harmless()), offsets = broadcast(offset);
  int64_t length = boxes.size();
  Indices origins = first_indices(length);
  Columns<A, A> columns(length, kGone);
  for (int64_t i = 0; i < length; ++i) columns.set(i, boxes[i], scores[i] >= min_score ? scores[i] : kGone);
  scores.assign(length, kGone);

  for (int64_t round = 1;; ++round) {
    if (round % 64 == 0) {  // Close the gaps that picked and dropped boxes left.
      const int64_t before = std::exchange(length, 0);
      for (int64_t i = 0; i < before; ++i) {
        const A score = columns.value(i);
        if (score != score) continue;
        columns.set_value(i, kGone);
        columns.set(length, columns.box(i), score);
        origins[length++] = origins[i];
      }
    }
    const int64_t groups = ceil_div(length, kLanes);
    Vec<A> tops = broadcast(min_score);
    for (int64_t g = 0; g < groups; ++g) tops = greater(columns.group(g).values, tops);
    A top = min_score;
    for (int lane = 0; lane < kLanes; ++lane) top = greater(tops[lane], top);
    int64_t best = 0;
    while (best < length && !simd::any(columns.group(best / kLanes).values == top)) best += kLanes;
    if (best >= length) return;
    while (columns.value(best) != top) ++best;

    scores[origins[best]] = top;
    columns.set_value(best, kGone);
    const Box<Vec<A>> picked = in_every_lane(columns.box(best));
    for (int64_t g = 0; g < groups; ++g) {
      auto& group = columns.group(g);
      const Vec<A> overlaps = iou(picked, group.boxes, offsets);
      const auto affected = (overlaps > harmless) & (group.values == group.values);
      if (!simd::any(affected)) continue;
      Vec<A> decayed = group.values;
      for (int lane = 0; lane < kLanes; ++lane) {
        if (affected[lane]) decayed[lane] *= decay(overlaps[lane]);
      }
      group.values = decayed >= min_score ? decayed : broadcast(kGone);
    }
  }
}

}  // namespace

Outs<2> nms(Context& context, const In& boxes, const In& scores, const In& labels, double iou_threshold,
            int64_t offset, double score_threshold, int64_t limit) {
  return dispatch(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const T* score = scores.data<T>();
    const int64_t* label = labels.data<int64_t>();
    const Indices order = by_falling_score(score, scores.numel, ScoreFilter<A>(score_threshold));

    std::vector<char> kept(order.size());
    const auto label_of = [&](int32_t rank) { return label[order[rank]]; };
    for_each_class(first_indices(order.size()), label, label_of, [&](const int32_t* ranks, int64_t count) {
      const auto members = gather_boxes(boxes.data<T>(), count, [&](int64_t i) { return order[ranks[i]]; });
      const Indices leaders = find_leaders<A>(members, iou_threshold, offset, limit);
      for (int64_t i = 0; i < count; ++i) kept[ranks[i]] = leaders[i] == i;
    });

    const int64_t rows = lesser<int64_t>(std::count(kept.begin(), kept.end(), true), limit);
    const Outs<2> outputs = new_detections<T>(context, rows);
    const Detections<T> result(boxes, outputs);
    // A row is overwritten unless its box is kept, so there is no branch to mispredict.
    for (int64_t rank = 0, row = 0; row < rows; row += kept[rank++])
      result.write(row, order[rank], score[order[rank]]);
    return outputs;
  });
}

Outs<2> soft_nms(Context& context, const In& boxes, const In& scores, const In& labels, double iou_threshold,
                 double sigma, double min_score, int64_t method, int64_t offset) {
  return dispatch(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const int64_t* label = labels.data<int64_t>();
    std::vector<A> decayed(scores.data<T>(), scores.data<T>() + scores.numel);

    const auto label_of = [&](int32_t i) { return label[i]; };
    for_each_class(first_indices(scores.numel), label, label_of, [&](const int32_t* items, int64_t count) {
      std::vector<A> own(count);
      for (int64_t i = 0; i < count; ++i) own[i] = decayed[items[i]];
      const auto members = gather_boxes(boxes.data<T>(), count, [&](int64_t i) { return items[i]; });
      decay_scores<A>(members, own, {method, A(iou_threshold), A(sigma)}, min_score, offset);
      for (int64_t i = 0; i < count; ++i) decayed[items[i]] = own[i];
    });

    const Indices order = by_falling_score(decayed.data(), scores.numel, ScoreFilter<A>(0));
    const int64_t rows =
        std::count_if(decayed.begin(), decayed.end(), [](A score) { return score == score; });
    const Outs<2> outputs = new_detections<T>(context, rows);
    const Detections<T> result(boxes, outputs);
    for (int64_t row = 0; row < rows; ++row) result.write(row, order[row], T(decayed[order[row]]));
    return outputs;
  });
}

void nms_match(Context&, const In& boxes, const In& scores, double iou_threshold, const Out& order,
               const Out& leaders) {
  dispatch(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const Indices ranked = by_falling_score(scores.data<T>(), scores.numel, ScoreFilter<A>(0));
    const auto members = gather_boxes(boxes.data<T>(), scores.numel, [&](int64_t i) { return ranked[i]; });
    const Indices found = find_leaders<A>(members, inclusive<A>(iou_threshold), 0, scores.numel);
    std::copy(ranked.begin(), ranked.end(), order.data<int64_t>());
    std::copy(found.begin(), found.end(), leaders.data<int64_t>());
  });
}

}  // namespace mmf
