// A thread for each point. A warp's lanes mostly share their batch entry, so one load serves them all.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class A, int kAxes>
__global__ void search(const A* __restrict__ points, int64_t batch, int64_t count,
                       const A* __restrict__ others, int32_t other_count, int32_t* nearest) {
  const int64_t index = thread_index();
  if (index >= batch * count) return;
  A point[kAxes];
  for (int axis = 0; axis < kAxes; ++axis) point[axis] = points[index * kAxes + axis];
  nearest[index] = find_nearest<int32_t>(point, others + index / count * other_count * kAxes, other_count);
}

}  // namespace

void nearest_points(Context& context, const In& points, const In& others, const Out& nearest) {
  dispatch_points(points, [&](auto zero, auto axes) {
    using A = decltype(zero);
    launch_threads(context, search<A, decltype(axes)::value>, nearest.numel, points.data<A>(), points.size[0],
                   points.size[1], others.data<A>(), int32_t(others.size[1]), nearest.data<int32_t>());
  });
}

}  // namespace mmf
