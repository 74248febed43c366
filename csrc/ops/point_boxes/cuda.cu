// Where order matters, a warp takes a box, and meets the points 32 at a time.
#include <mmf/cuda_scan.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class A>
struct Clouds {
  const A *columns, *boxes;
  int64_t points, box_count, all_boxes;

  Clouds(const In& columns, const In& boxes)
      : columns(columns.data<A>()),
        boxes(boxes.data<A>()),
        points(columns.size[2]),
        box_count(boxes.size[1]),
        all_boxes(boxes.numel / 7) {}

  __device__ __forceinline__ bool is_inside(const UprightBox<A>& box, int64_t entry, int64_t point) const {
    const A* at = columns + entry * 3 * points + point;
    return point < points && box.holds(at[0], at[points], at[2 * points]);
  }

  // The whole warp calls visit(point, cell, before) for each point in the box, and counts it in its cell.
  template <class Visit>
  __device__ __forceinline__ void for_each_in_cells(int64_t number, const Cells& cells, int32_t* counts,
                                                    const Visit& visit) const {
    const UprightBox<A> box(boxes + 7 * number);
    const int lane = threadIdx.x % kWarp;
    for (int64_t run = 0; run < points; run += kWarp) {
      for (unsigned hits = __ballot_sync(kAllLanes, is_inside(box, 0, run + lane)); hits; hits &= hits - 1) {
        const int64_t point = run + first_lane(hits);
        const A* at = columns + point;
        const int64_t cell = cells.of(box, number, at[0], at[points], at[2 * points]);
        const int32_t before = __shfl_sync(kAllLanes, lane == 0 ? counts[cell] : 0, 0);
        if (visit(point, cell, before) && lane == 0) counts[cell] = before + 1;
      }
    }
  }
};

template <class A>
__global__ void test_pairs(Clouds<A> clouds, int64_t count, int32_t* output) {
  const int64_t index = thread_index();
  if (index >= count) return;
  const int64_t row = index / clouds.box_count, entry = row / clouds.points;
  const UprightBox<A> box(clouds.boxes + 7 * (entry * clouds.box_count + index % clouds.box_count));
  output[index] = clouds.is_inside(box, entry, row % clouds.points);
}

template <class A>
__global__ void find_first_boxes(Clouds<A> clouds, int64_t count, int32_t* output) {
  const int64_t row = thread_index();
  if (row >= count) return;
  const int64_t entry = row / clouds.points, point = row % clouds.points;
  const A* boxes = clouds.boxes + 7 * entry * clouds.box_count;
  int32_t box = 0;
  while (box < clouds.box_count && !clouds.is_inside(UprightBox<A>(boxes + int64_t(7) * box), entry, point))
    ++box;
  output[row] = box < clouds.box_count ? box : -1;
}

template <class A>
__global__ void list_members(Clouds<A> clouds, int64_t slots, int32_t* members) {
  const int64_t number = thread_index() / kWarp, lane = threadIdx.x % kWarp;
  if (number >= clouds.all_boxes) return;
  const UprightBox<A> box(clouds.boxes + 7 * number);
  members += number * slots;
  int64_t found = 0;
  for (int64_t run = 0; run < clouds.points && found < slots; run += kWarp) {
    const bool is_member = clouds.is_inside(box, number / clouds.box_count, run + lane);
    const unsigned hits = __ballot_sync(kAllLanes, is_member);
    if (is_member && found + lanes_before(hits) < slots) members[found + lanes_before(hits)] = run + lane;
    found += __popc(hits);
  }
  __syncwarp();
  for (int64_t slot = found + lane; slot < slots; slot += kWarp)
    members[slot] = found ? members[slot % found] : -1;
}

template <class A>
__global__ void pool_boxes(Clouds<A> clouds, Cells cells, const A* __restrict__ features, int64_t most,
                           A* output, int32_t* counts, int32_t* winners) {
  clouds.for_each_in_cells(blockIdx.x, cells, counts, [&](int64_t point, int64_t cell, int32_t before) {
    for (int64_t c = threadIdx.x; before < most && c < cells.channels; c += kWarp)
      pool(features[point * cells.channels + c], point, before, cell * cells.channels + c, output, winners);
    return before < most;
  });
}

template <class A>
__global__ void spread_boxes(Clouds<A> clouds, Cells cells, const A* __restrict__ grad, const int32_t* counts,
                             const int32_t* winners, int32_t* seen, A* grad_features) {
  clouds.for_each_in_cells(blockIdx.x, cells, seen, [&](int64_t point, int64_t cell, int32_t before) {
    for (int64_t c = threadIdx.x; before < counts[cell] && c < cells.channels; c += kWarp) {
      atomicAdd(grad_features + point * cells.channels + c,
                share(grad, point, counts[cell], cell * cells.channels + c, winners));
    }
    return true;
  });
}

}  // namespace

void boxes_of_points(Context& context, const In& columns, const In& boxes, const Out& output) {
  dispatch_wide(columns.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, output.dim == 3 ? test_pairs<A> : find_first_boxes<A>, output.numel,
                   Clouds<A>(columns, boxes), output.numel, output.data<int32_t>());
  });
}

void points_of_boxes(Context& context, const In& columns, const In& boxes, const Out& members) {
  dispatch_wide(columns.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch(context, list_members<A>, boxes.numel / 7, kWarp, Clouds<A>(columns, boxes), members.size[2],
           members.data<int32_t>());
  });
}

void pool_cells(Context& context, const In& columns, const In& boxes, const In& features, int64_t most,
                const Out& output, const Out& counts, const Out& winners) {
  dispatch_wide(columns.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch(context, pool_boxes<A>, boxes.size[1], kWarp, Clouds<A>(columns, boxes), Cells(output),
           features.data<A>(), most, output.data<A>(), counts.data<int32_t>(), winners.data<int32_t>());
  });
}

void pool_cells_backward(Context& context, const In& columns, const In& boxes, const In& grad,
                         const In& counts, const In& winners, const Out& grad_features) {
  dispatch_wide(columns.dtype, [&](auto zero) {
    using A = decltype(zero);
    int32_t* seen = context.scratch<int32_t>(counts.numel);
    fill_zero(context, seen, counts.numel);
    launch(context, spread_boxes<A>, boxes.size[1], kWarp, Clouds<A>(columns, boxes), Cells(grad),
           grad.data<A>(), counts.data<int32_t>(), winners.data<int32_t>(), seen, grad_features.data<A>());
  });
}

}  // namespace mmf
