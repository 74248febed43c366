// A stable sort of indices on the device, in two or three short launches for thousands of keys.
#pragma once

#include <mmf/cuda.h>

#include <utility>

namespace mmf::cuda {

struct Sorted {
  uint64_t* keys;  // Ascending.
  int32_t* items;  // Where each key came from.
};

namespace detail {

constexpr int kWays = 8;

// A key's place among its block's is the number of keys that come before it.
template <class KeyOf>
__global__ void __launch_bounds__(kBlock) sort_runs(KeyOf key_of, int64_t count, Sorted runs) {
  __shared__ uint64_t keys[kBlock];
  const int64_t item = thread_index();
  const uint64_t key = keys[threadIdx.x] = item < count ? key_of(item) : ~uint64_t(0);
  __syncthreads();
  if (item >= count) return;
  int before = 0;
#pragma unroll 16
  for (unsigned i = 0; i < kBlock; ++i) before += i < threadIdx.x ? keys[i] <= key : keys[i] < key;
  const int64_t place = item - threadIdx.x + before;
  runs.keys[place] = key;
  runs.items[place] = int32_t(item);
}

// Merges kWays runs at a time. Each key has a lane for each run, which counts that run's keys before it.
static __global__ void __launch_bounds__(kBlock)
    merge_runs(Sorted runs, int64_t count, int run_bits, Sorted merged) {
  const int64_t position = lesser(thread_index() / kWays, count - 1);
  const int64_t own_run = position >> run_bits, first_run = own_run / kWays * kWays;
  const int64_t run = first_run + threadIdx.x % kWays;
  const int64_t begin = run << run_bits, end = lesser((run + 1) << run_bits, count);
  const uint64_t key = runs.keys[position];
  const int64_t stop = run == own_run ? position : first_where(begin, end, [&](int64_t i) {
    return run < own_run ? runs.keys[i] > key : runs.keys[i] >= key;
  });
  const int64_t place = (first_run << run_bits) + warp_sum(int32_t(stop - begin), kWays);
  if (run == own_run && thread_index() / kWays < count) {
    merged.keys[place] = key;
    merged.items[place] = runs.items[position];
  }
}

}  // namespace detail

// Sorts 0 ... count - 1 by key_of(i), a device function that returns a uint64_t.
template <class KeyOf>
Sorted sort(Context& context, int64_t count, const KeyOf& key_of) {
  uint64_t* keys = context.scratch<uint64_t>(3 * count);
  int32_t* items = reinterpret_cast<int32_t*>(keys + 2 * count);
  Sorted runs = {keys, items}, spare = {keys + count, items + count};
  launch_threads(context, detail::sort_runs<KeyOf>, count, key_of, count, runs);
  static_assert(kBlock == 1 << 8 && detail::kWays == 1 << 3);
  for (int run_bits = 8; int64_t(1) << run_bits < count; run_bits += 3) {
    launch_threads(context, detail::merge_runs, count * detail::kWays, runs, count, run_bits, spare);
    std::swap(runs, spare);
  }
  return runs;
}

}  // namespace mmf::cuda
