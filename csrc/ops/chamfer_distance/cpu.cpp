// A task is a vector of points, which meets every other point of its batch entry.
#include <mmf/simd.h>
#include <mmf/threads.h>

#include "math.h"

namespace mmf {

void nearest_points(Context&, const In& points, const In& others, const Out& nearest) {
  dispatch_points(points, [&]<class A, int kAxes>(A, std::integral_constant<int, kAxes>) {
    constexpr int kLanes = simd::kLanes<A>, kStepsForAThread = 1 << 14;
    const int64_t count = points.size[1], other_count = others.size[1], vectors = ceil_div(count, kLanes);
    const A *all_points = points.data<A>(), *all_others = others.data<A>();
    int32_t* indices = nearest.data<int32_t>();
    parallel_for(points.size[0] * vectors, kStepsForAThread / (other_count + 1),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const int64_t entry = task / vectors, skipped = task % vectors * kLanes,
                                   first = entry * count + skipped;
                     const int64_t lanes = lesser<int64_t>(kLanes, count - skipped);
                     simd::Vec<A> point[kAxes] = {};
                     for (int lane = 0; lane < lanes; ++lane) {
                       for (int axis = 0; axis < kAxes; ++axis)
                         point[axis][lane] = all_points[(first + lane) * kAxes + axis];
                     }
                     const auto found = find_nearest<simd::Vec<simd::Int<A>>>(
                         point, all_others + entry * other_count * kAxes, int32_t(other_count));
                     for (int lane = 0; lane < lanes; ++lane) indices[first + lane] = int32_t(found[lane]);
                   }
                 });
  });
}

}  // namespace mmf
