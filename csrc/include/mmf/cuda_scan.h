// Compaction on the device: where each of the chosen items goes, in their order.
#pragma once

#include <mmf/cuda.h>

namespace mmf::cuda {

// How many of the lanes below this one are in `ballot`.
__device__ __forceinline__ int lanes_before(unsigned ballot) {
  return __popc(ballot & ((1u << threadIdx.x % kWarp) - 1));
}

__device__ __forceinline__ int first_lane(unsigned ballot) { return __popc(~ballot & (ballot - 1)); }

// A bit for each item, and for each warp of items the number of chosen ones before it.
struct Chosen {
  unsigned* ballots;
  int32_t* starts;
  int32_t* total;

  __device__ __forceinline__ bool has(int64_t item) const {
    return ballots[item / kWarp] >> item % kWarp & 1;
  }
  __device__ __forceinline__ int32_t place(int64_t item) const {
    return starts[item / kWarp] + __popc(ballots[item / kWarp] & ((1u << item % kWarp) - 1));
  }
};

namespace detail {

template <class Predicate>
__global__ void __launch_bounds__(kBlock) vote(Predicate is_chosen, int64_t count, Chosen chosen) {
  const int64_t item = thread_index();
  const unsigned ballot = __ballot_sync(kAllLanes, item < count && is_chosen(item));
  if (item < count && item % kWarp == 0) chosen.ballots[item / kWarp] = ballot;
}

// One block, in which each thread takes a run of the ballots.
static __global__ void __launch_bounds__(kBlock) count_votes(int64_t ballots, Chosen chosen) {
  __shared__ int32_t sums[kBlock];
  const int64_t run = ceil_div(ballots, kBlock), begin = threadIdx.x * run,
                end = lesser(begin + run, ballots);
  int32_t own = 0, before = 0;
  for (int64_t i = begin; i < end; ++i) own += __popc(chosen.ballots[i]);
  sums[threadIdx.x] = own;
  __syncthreads();
  for (unsigned i = 0; i < threadIdx.x; ++i) before += sums[i];
  if (threadIdx.x == kBlock - 1) *chosen.total = before + own;
  for (int64_t i = begin; i < end; ++i) {
    chosen.starts[i] = before;
    before += __popc(chosen.ballots[i]);
  }
}

}  // namespace detail

// Asks is_chosen(i), a device function, of 0 ... count - 1.
template <class Predicate>
Chosen choose(Context& context, int64_t count, const Predicate& is_chosen) {
  const int64_t ballots = ceil_div(count, kWarp);
  int32_t* memory = context.scratch<int32_t>(2 * ballots + 1);
  const Chosen chosen = {reinterpret_cast<unsigned*>(memory), memory + ballots, memory + 2 * ballots};
  launch_threads(context, detail::vote<Predicate>, count, is_chosen, count, chosen);
  launch(context, detail::count_votes, 1, kBlock, ballots, chosen);
  return chosen;
}

}  // namespace mmf::cuda
