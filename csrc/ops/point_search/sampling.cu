// A block for each cloud, whose points lie in buckets along Hilbert's curve. A thread watches the box and
// the largest gap of a bucket, and its warp revisits the bucket only if a new pick is nearer than that.
#include <mmf/cuda_scan.h>
#include <mmf/cuda_sort.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kBucketSize = 4 * kWarp, kMostThreads = 1024;

// A candidate for the next pick. Its gap is its squared distance to the nearest pick so far.
template <class A>
struct Candidate {
  A gap;
  uint32_t rank;

  static __device__ __forceinline__ Candidate none() { return {A(-1), TieOrder::kLast}; }
  __device__ __forceinline__ void meet(Candidate other) {
    if (other.gap > gap || (other.gap == gap && other.rank < rank)) *this = other;
  }
  __device__ __forceinline__ void meet_warp() {
    for (int step = kWarp / 2; step > 0; step /= 2)
      meet({__shfl_xor_sync(kAllLanes, gap, step), __shfl_xor_sync(kAllLanes, rank, step)});
  }
};

// Rounds alternate between two arrays, so that one barrier a round is enough.
template <class A>
__device__ __forceinline__ int32_t elect(Candidate<A> own, const TieOrder& ties, int64_t round) {
  __shared__ Candidate<A> of_warps[2][kWarp];
  const unsigned lane = threadIdx.x % kWarp;
  own.meet_warp();
  if (lane == 0) of_warps[round % 2][threadIdx.x / kWarp] = own;
  __syncthreads();
  own = lane < blockDim.x / kWarp ? of_warps[round % 2][lane] : Candidate<A>::none();
  own.meet_warp();
  return own.gap > 0 ? ties.index(own.rank) : 0;
}

template <class A>
struct alignas(16) Point {
  A position[3], gap;
};

template <class A>
struct Bucket {
  Bounds<A> bounds;
  Candidate<A> best;
};

template <class A>
__global__ void fit_curves(const A* points, int64_t batch, int64_t count, Curve<A>* curves) {
  const int64_t entry = thread_index();
  if (entry < batch) curves[entry] = Curve<A>::through(points + entry * count * 3, count);
}

template <class A>
struct PlaceOnCurve {
  const A* points;
  const Curve<A>* curves;
  int64_t count;

  __device__ uint64_t operator()(int64_t i) const {
    return uint64_t(i / count) << 32 | curves[i / count].code(points + 3 * i);
  }
};

template <class A>
__global__ void __launch_bounds__(kMostThreads)
    sample(const A* __restrict__ points, int64_t count, const int32_t* __restrict__ order, Point<A>* sorted,
           Bucket<A>* buckets, int64_t wanted, int32_t* picks) {
  const int64_t first = blockIdx.x * count, bucket_count = ceil_div(count, kBucketSize);
  const int lane = threadIdx.x % kWarp, warps = blockDim.x / kWarp, warp = threadIdx.x / kWarp;
  const TieOrder ties(count);
  order += first, sorted += first, buckets += blockIdx.x * bucket_count, picks += blockIdx.x * wanted;

  // Neighbouring buckets go to different warps. Each point and each bucket is only ever one thread's.
  for (int64_t bucket = warp; bucket < bucket_count; bucket += warps) {
    Bucket<A> own = {Bounds<A>::empty(), Candidate<A>::none()};
    for (int64_t i = bucket * kBucketSize + lane; i < lesser((bucket + 1) * kBucketSize, count); i += kWarp) {
      const A* point = points + int64_t(3) * order[i];
      const bool counts = is_finite_point(point);
      sorted[i] = {{point[0], point[1], point[2]}, counts ? A(kFirstGap) : A(-1)};
      if (!counts) continue;
      own.best.meet({A(kFirstGap), ties.rank(order[i] - first)});
      own.bounds.include(Bounds<A>::around(point[0], point[1], point[2]));
    }
    for (int axis = 0; axis < 3; ++axis) {
      own.bounds.low[axis] = warp_min(own.bounds.low[axis]);
      own.bounds.high[axis] = -warp_min(-own.bounds.high[axis]);
    }
    own.best.meet_warp();
    if (lane == bucket / warps % kWarp) buckets[bucket] = own;
  }

  int32_t pick = 0;
  for (int64_t round = 0; round < wanted; ++round) {
    if (threadIdx.x == 0) picks[round] = pick;
    const A* picked = points + 3 * (first + pick);
    const A position[3] = {picked[0], picked[1], picked[2]};
    const auto place = Bounds<A>::around(position[0], position[1], position[2]);
    Candidate<A> best = Candidate<A>::none();
    for (int64_t run = warp; run < bucket_count; run += blockDim.x) {
      const int64_t watched = run + lane * warps;
      Bucket<A> own = {{}, Candidate<A>::none()};
      if (watched < bucket_count) own = buckets[watched];
      unsigned near = __ballot_sync(kAllLanes, own.bounds.squared_distance(place) < own.best.gap);
      for (; near; near &= near - 1) {
        const int64_t bucket = run + first_lane(near) * warps;
        Candidate<A> inside = Candidate<A>::none();
#pragma unroll
        for (int step = 0; step < kBucketSize; step += kWarp) {
          const int64_t i = bucket * kBucketSize + step + lane;
          if (i >= count) continue;
          const Point<A> point = sorted[i];
          sorted[i].gap = lesser(squared_distance(point.position, position), point.gap);
          inside.meet({sorted[i].gap, ties.rank(order[i] - first)});
        }
        inside.meet_warp();
        if (bucket == watched) buckets[bucket].best = own.best = inside;
      }
      best.meet(own.best);
    }
    pick = elect(best, ties, round);
  }
}

template <class A>
__global__ void __launch_bounds__(kMostThreads)
    sample_by_distance(const A* __restrict__ distances, int64_t count, A* gaps, int64_t wanted,
                       int32_t* picks) {
  const TieOrder ties(count);
  distances += blockIdx.x * count * count, gaps += blockIdx.x * count, picks += blockIdx.x * wanted;
  for (int64_t i = threadIdx.x; i < count; i += blockDim.x)
    gaps[i] = is_finite(distances[i * count + i]) ? A(kFirstGap) : A(-1);
  int32_t pick = 0;
  for (int64_t round = 0; round < wanted; ++round) {
    if (threadIdx.x == 0) picks[round] = pick;
    Candidate<A> best = Candidate<A>::none();
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
      gaps[i] = lesser(distances[pick * count + i], gaps[i]);
      best.meet({gaps[i], ties.rank(i)});
    }
    pick = elect(best, ties, round);
  }
}

}  // namespace

void furthest_points(Context& context, const In& points, bool by_distance, const Out& picks) {
  if (picks.numel == 0) return;
  dispatch_wide(points.dtype, [&](auto zero) {
    using A = decltype(zero);
    const int64_t batch = points.size[0], count = points.size[1], buckets = ceil_div(count, kBucketSize);
    const int threads = lesser<int64_t>(buckets * kWarp, kMostThreads);
    if (by_distance) {
      return launch(context, sample_by_distance<A>, batch, threads, points.data<A>(), count,
                    context.scratch<A>(batch * count), picks.size[1], picks.data<int32_t>());
    }
    Curve<A>* curves = context.scratch<Curve<A>>(batch);
    launch_threads(context, fit_curves<A>, batch, points.data<A>(), batch, count, curves);
    const Sorted order = sort(context, batch * count, PlaceOnCurve<A>{points.data<A>(), curves, count});
    launch(context, sample<A>, batch, threads, points.data<A>(), count, order.items,
           context.scratch<Point<A>>(batch * count), context.scratch<Bucket<A>>(batch * buckets),
           picks.size[1], picks.data<int32_t>());
  });
}

}  // namespace mmf
