// One box at a time meets a vector of others. A task is a tile of pairs, whose columns stay in the cache.
#include <mmf/memory.h>
#include <mmf/simd.h>
#include <mmf/threads.h>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kTileRows = 128, kTileColumns = 1024;
constexpr int64_t kGrain = 1 << 14;  // Pairs that are worth a thread.

template <class A>
using Boxes = Box<simd::Vec<A>>;

template <class A>
Boxes<A> broadcast(const Box<A>& box) {
  return {simd::broadcast(box.x1), simd::broadcast(box.y1), simd::broadcast(box.x2), simd::broadcast(box.y2)};
}

// Up to a vector of boxes. The last one fills the spare lanes.
template <class A>
MMF_INLINE Boxes<A> load_boxes(const A* corners, int64_t count) {
  Boxes<A> boxes = {};
  for (int lane = 0; lane < simd::kLanes<A>; ++lane) {
    const A* box = corners + 4 * lesser<int64_t>(lane, count - 1);
    boxes.x1[lane] = box[0], boxes.y1[lane] = box[1], boxes.x2[lane] = box[2], boxes.y2[lane] = box[3];
  }
  return boxes;
}

template <class A>
void load_list(const A* corners, int64_t count, Boxes<A>* vectors) {
  for (int64_t i = 0; i < count; i += simd::kLanes<A>) *vectors++ = load_boxes(corners + 4 * i, count - i);
}

template <class T>
MMF_INLINE void store_up_to(T* target, int64_t count, simd::Vec<Acc<T>> values) {
  if (count >= simd::kLanes<Acc<T>>) return simd::store(target, values);
  for (int lane = 0; lane < count; ++lane) target[lane] = T(values[lane]);
}

template <class T, class A>
void overlap_aligned(const A* first, const A* second, int64_t count, bool over_first, A offset, T* output) {
  constexpr int kLanes = simd::kLanes<A>;
  parallel_for(ceil_div(count, kLanes), kGrain / kLanes, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin * kLanes; i < end * kLanes; i += kLanes) {
      const auto a = load_boxes(first + 4 * i, count - i), b = load_boxes(second + 4 * i, count - i);
      store_up_to(output + i, count - i, overlap(a, b, over_first, simd::broadcast(offset)));
    }
  });
}

template <class T, class A>
void overlap_all(const A* first, const A* second, int64_t rows, int64_t columns, bool over_first, A offset,
                 T* output) {
  constexpr int kLanes = simd::kLanes<A>;
  prefer_huge_pages(output, rows * columns * sizeof(T));
  const int64_t across = ceil_div(columns, kTileColumns), tiles = across * ceil_div(rows, kTileRows);
  parallel_for(tiles, rows * columns > kGrain ? 1 : tiles, [=](int64_t begin, int64_t end) {
    Boxes<A> others[kTileColumns / kLanes];
    const auto offsets = simd::broadcast(offset);
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t top = tile / across * kTileRows, left = tile % across * kTileColumns;
      const int64_t width = lesser(kTileColumns, columns - left);
      load_list(second + 4 * left, width, others);
      for (int64_t i = top; i < lesser(top + kTileRows, rows); ++i) {
        const Boxes<A> box = broadcast(load_box(first + 4 * i));
        T* row = output + i * columns + left;
        for (int64_t j = 0; j < width; j += kLanes) {
          store_up_to(row + j, width - j, overlap(box, others[j / kLanes], over_first, offsets));
        }
      }
    }
  });
}

// Most pairs are apart, so vectors find the few that are not.
template <class T, class A>
void backward(const OverlapGradient<T> gradient, A* result) {
  constexpr int kLanes = simd::kLanes<A>;
  const int64_t searched = gradient.aligned ? 0 : gradient.other_count;
  const Buffer<Boxes<A>> others(ceil_div(searched, kLanes));
  load_list(gradient.others, searched, others.data());
  parallel_for(gradient.own_count, ceil_div(kGrain, searched + 1), [&](int64_t begin, int64_t end) {
    const auto offsets = simd::broadcast(gradient.offset);
    for (int64_t i = begin; i < end; ++i) {
      const Box<A> box = load_box(gradient.own + 4 * i);
      const Boxes<A> copies = broadcast(box);
      Box<A> sum = {};
      if (gradient.aligned) gradient.add(box, i, i, sum);
      for (int64_t j = 0; j < searched; j += kLanes) {
        const auto meets = intersection(copies, others[j / kLanes], offsets) > 0;
        if (!simd::any(meets)) continue;
        unsigned lanes = 0;
        for (int lane = 0; lane < kLanes; ++lane) lanes |= meets[lane] & 1 << lane;
        for (; lanes; lanes &= lanes - 1) {
          if (const int64_t other = j + __builtin_ctz(lanes); other < searched)
            gradient.add(box, i, other, sum);
        }
      }
      store_box(result + 4 * i, sum);
    }
  });
}

}  // namespace

void bbox_overlaps(Context&, const In& first, const In& second, bool over_first, int64_t offset,
                   const Out& output) {
  dispatch(output.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const A *a = first.data<A>(), *b = second.data<A>();
    if (output.dim == 1) return overlap_aligned(a, b, output.numel, over_first, A(offset), output.data<T>());
    overlap_all(a, b, first.size[0], second.size[0], over_first, A(offset), output.data<T>());
  });
}

void bbox_overlaps_backward(Context&, const In& grad, const In& first, const In& second, bool over_first,
                            int64_t offset, bool of_first, const Out& result) {
  dispatch(grad.dtype, [&](auto zero) {
    using T = decltype(zero);
    backward(OverlapGradient<T>(grad, first, second, over_first, offset, of_first), result.data<Acc<T>>());
  });
}

}  // namespace mmf
