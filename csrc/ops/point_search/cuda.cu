// A warp for each centre or query. It reads the cloud 32 points at a time, and a ballot keeps their order.
#include <mmf/cuda_scan.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class A>
__global__ void __launch_bounds__(kBlock)
    fill_balls(const A* __restrict__ points, const A* __restrict__ centres, int64_t balls, Clouds clouds,
               Shell<A> shell, int64_t slots, int32_t* members) {
  const int64_t ball = thread_index() / kWarp, lane = threadIdx.x % kWarp;
  if (ball >= balls) return;
  const Clouds::Span span = clouds.of(ball);
  const A centre[3] = {centres[3 * ball], centres[3 * ball + 1], centres[3 * ball + 2]};
  members += ball * slots;
  int64_t found = 0;
  int32_t first = 0;
  for (int64_t run = span.begin; run < span.end && found < slots; run += kWarp) {
    const bool is_member =
        run + lane < span.end && shell.holds(squared_distance(centre, points + 3 * (run + lane)));
    const unsigned hits = __ballot_sync(kAllLanes, is_member);
    if (!hits) continue;
    if (!found) first = run - span.begin + first_lane(hits);
    const int64_t slot = found + lanes_before(hits);
    if (is_member && slot < slots) members[slot] = run - span.begin + lane;
    found += __popc(hits);
  }
  for (int64_t slot = found + lane; slot < slots; slot += kWarp)
    members[slot] = clouds.filler(slot, found, first);
}

// Moves the farther entries of a sorted list back by one, 32 at a time, and puts the new one before them.
template <class A>
__device__ __forceinline__ void insert(A distance, int32_t index, int64_t k, A* distances, int32_t* indices) {
  for (int64_t end = k; end > 0; end -= kWarp) {
    const int64_t slot = end - 1 - threadIdx.x % kWarp;
    const bool changes = slot >= 0 && distance < distances[slot];
    const bool shifts = slot > 0 && distance < distances[slot - 1];
    const A new_distance = shifts ? distances[slot - 1] : distance;
    const int32_t new_index = shifts ? indices[slot - 1] : index;
    __syncwarp();
    if (changes) distances[slot] = new_distance, indices[slot] = new_index;
    __syncwarp();
  }
}

template <class A>
__global__ void __launch_bounds__(kBlock)
    find_nearest(const A* __restrict__ points, int64_t count, const A* __restrict__ queries, int64_t asked,
                 int64_t batch, int64_t k, A* distances, int32_t* indices) {
  const int64_t row = thread_index() / kWarp, lane = threadIdx.x % kWarp;
  if (row >= batch * asked) return;
  const A query[3] = {queries[3 * row], queries[3 * row + 1], queries[3 * row + 2]};
  points += row / asked * count * 3, distances += row * k, indices += row * k;
  for (int64_t slot = lane; slot < k; slot += kWarp) distances[slot] = INFINITY, indices[slot] = 0;
  __syncwarp();
  A reach = INFINITY;
  for (int64_t run = 0; run < count; run += kWarp) {
    const A distance = run + lane < count ? squared_distance(query, points + 3 * (run + lane)) : A(INFINITY);
    for (unsigned near = __ballot_sync(kAllLanes, distance < reach); near; near &= near - 1) {
      const int source = first_lane(near);
      const A offered = __shfl_sync(kAllLanes, distance, source);
      if (!(offered < reach)) continue;
      insert(offered, int32_t(run + source), k, distances, indices);
      reach = distances[k - 1];
    }
  }
}

}  // namespace

void ball_members(Context& context, const In& points, const In& centres, const In& point_counts,
                  const In& centre_counts, double min_radius, double max_radius, const Out& members) {
  if (members.numel == 0) return;
  dispatch_wide(points.dtype, [&](auto zero) {
    using A = decltype(zero);
    const int64_t slots = members.size[2], balls = members.numel / slots;
    launch_threads(context, fill_balls<A>, balls * kWarp, points.data<A>(), centres.data<A>(), balls,
                   Clouds(points, centres, point_counts, centre_counts), Shell<A>(min_radius, max_radius),
                   slots, members.data<int32_t>());
  });
}

void nearest_neighbours(Context& context, const In& points, const In& queries, const Out& distances,
                        const Out& indices) {
  if (indices.numel == 0) return;
  dispatch_wide(points.dtype, [&](auto zero) {
    using A = decltype(zero);
    const int64_t batch = points.size[0], asked = queries.size[1];
    launch_threads(context, find_nearest<A>, batch * asked * kWarp, points.data<A>(), points.size[1],
                   queries.data<A>(), asked, batch, indices.size[2], distances.data<A>(),
                   indices.data<int32_t>());
  });
}

}  // namespace mmf
