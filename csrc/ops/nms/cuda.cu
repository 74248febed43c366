// NMS of axis-aligned boxes: greedy on the dataflow of cuda_search.h, and soft.
#include "cuda_search.h"

namespace mmf {
namespace {

using namespace greedy;

template <class A>
struct BoxRule {
  static constexpr bool kNeedsConfirming = false;
  A threshold, offset;

  __device__ bool selects(const Box<A>& a, const Box<A>& b) const { return iou(a, b, offset) > threshold; }
};

struct ByLabel {
  const int64_t* labels;
  __device__ uint64_t operator()(int64_t i) const { return labels ? labels[i] : 0; }
};

__global__ void write_matches(const int32_t* order, const int32_t* leaders, int64_t count, int64_t* order_out,
                              int64_t* leaders_out) {
  const int64_t rank = thread_index();
  if (rank < count) order_out[rank] = order[rank], leaders_out[rank] = leaders[rank];
}

// A box that Soft-NMS might pick next.
template <class A>
struct Pick {
  A score;
  int32_t place;  // Negative for none.

  __device__ void consider(const Pick& other) {
    if (other.place < 0) return;
    if (place < 0 || other.score > score || (other.score == score && other.place < place)) *this = other;
  }

  __device__ void agree_in_warp() {
    for (int step = kWarp / 2; step > 0; step /= 2) {
      consider({__shfl_xor_sync(kAllLanes, score, step), __shfl_xor_sync(kAllLanes, place, step)});
    }
  }
};

// Soft-NMS picks one box after another, so a class gets one block. A box that is dropped gets the score NaN.
template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    decay_scores(const T* boxes, const T* scores, Sorted classes, int64_t count, Decay<A> decay, A min_score,
                 A offset, Box<A>* placed, A* pending, A* decayed) {
  __shared__ Pick<A> picks[2][kWarps];
  const int64_t begin = blockIdx.x;
  const uint64_t label = classes.keys[begin];
  if (begin > 0 && classes.keys[begin - 1] == label) return;
  const int64_t end = first_where(begin, count, [&](int64_t i) { return classes.keys[i] != label; });

  Pick<A> pick = {0, -1};
  for (int64_t place = begin + threadIdx.x; place < end; place += kBlock) {
    const int64_t i = classes.items[place];
    placed[place] = load_box(boxes + 4 * i);
    pending[place] = A(scores[i]);
    decayed[i] = A(NAN);
    if (pending[place] >= min_score) pick.consider({pending[place], int32_t(place)});
  }
  for (int turn = 0;; turn ^= 1) {  // Two sets of picks save a barrier.
    pick.agree_in_warp();
    if (threadIdx.x % kWarp == 0) picks[turn][threadIdx.x / kWarp] = pick;
    __syncthreads();
    for (const Pick<A>& other : picks[turn]) pick.consider(other);
    if (pick.place < 0) return;
    const int32_t picked = pick.place;
    const Box<A> box = placed[picked];
    pick.place = -1;
    for (int64_t place = begin + threadIdx.x; place < end; place += kBlock) {
      const A score = pending[place];
      if (!(score >= min_score)) continue;
      if (place == picked) decayed[classes.items[place]] = score;
      const A next = pending[place] =
          place == picked ? A(NAN) : score * decay(iou(box, placed[place], offset));
      if (next >= min_score) pick.consider({next, int32_t(place)});
    }
  }
}

// Those that were dropped come last in `order`.
template <class A>
__global__ void count_survivors(const A* decayed, const int32_t* order, int64_t count, int32_t* rows) {
  *rows = int32_t(
      first_where<int64_t>(0, count, [&](int64_t r) { return decayed[order[r]] != decayed[order[r]]; }));
}

template <class T>
__global__ void write_decayed(const Acc<T>* decayed, const int32_t* order, int64_t rows,
                              Detections<T> result) {
  if (const int64_t rank = thread_index(); rank < rows)
    result.write(rank, order[rank], T(decayed[order[rank]]));
}

}  // namespace

Outs<2> nms(Context& context, const In& boxes, const In& scores, const In& labels, double iou_threshold,
            int64_t offset, double score_threshold, int64_t limit) {
  return dispatch(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    if (scores.numel == 0) return new_detections<T>(context, 0);
    const Input<T, T> input = {boxes.data<T>(), scores.data<T>(), labels.data<int64_t>(), scores.numel};
    const BoxRule<Acc<T>> rule = {Acc<T>(iou_threshold), Acc<T>(offset)};
    Progress progress;
    const int32_t* order =
        suppress(context, input, rule, rule.threshold, rule.offset, score_threshold, false, progress);
    const int64_t rows = lesser(count_kept(context, progress, input.count), limit);
    const Outs<2> outputs = new_detections<T>(context, rows);
    write_first_kept(context, progress, order, input, rows, Detections<T>(boxes, outputs));
    return outputs;
  });
}

Outs<2> soft_nms(Context& context, const In& boxes, const In& scores, const In& labels, double iou_threshold,
                 double sigma, double min_score, int64_t method, int64_t offset) {
  const int64_t count = scores.numel;
  return dispatch(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    if (count == 0) return new_detections<T>(context, 0);
    const Sorted classes = sort(context, count, ByLabel{labels.data<int64_t>()});
    A* decayed = context.scratch<A>(count);
    launch(context, decay_scores<T>, labels ? count : 1, kBlock, boxes.data<T>(), scores.data<T>(), classes,
           count, Decay<A>{method, A(iou_threshold), A(sigma)}, A(min_score), A(offset),
           context.scratch<Box<A>>(count), context.scratch<A>(count), decayed);
    const int32_t* order = sort(context, count, ByScore<A>{decayed}).items;
    int32_t* survivors = context.scratch<int32_t>(1);
    launch(context, count_survivors<A>, 1, 1, decayed, order, count, survivors);
    const int64_t rows = read_back(context, survivors);
    const Outs<2> outputs = new_detections<T>(context, rows);
    launch_threads(context, write_decayed<T>, rows, decayed, order, rows, Detections<T>(boxes, outputs));
    return outputs;
  });
}

void nms_match(Context& context, const In& boxes, const In& scores, double iou_threshold, const Out& order,
               const Out& leaders) {
  dispatch(boxes.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Input<T, T> input = {boxes.data<T>(), scores.data<T>(), nullptr, scores.numel};
    const BoxRule<Acc<T>> rule = {inclusive<Acc<T>>(iou_threshold), 0};
    Progress progress;
    const int32_t* ranked = suppress(context, input, rule, rule.threshold, 0, 0, true, progress);
    launch_threads(context, write_matches, scores.numel, ranked, progress.leaders, scores.numel,
                   order.data<int64_t>(), leaders.data<int64_t>());
  });
}

}  // namespace mmf
