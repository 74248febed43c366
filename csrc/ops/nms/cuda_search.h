// Greedy NMS as a dataflow, with no N x N mask and no sequential pass. A warp looks for its box's leader
// among the better-ranked boxes, and waits only for those that overlap it. Blocks take their ranks from a
// counter as they start, so whatever a warp waits for is already running.
#pragma once

#include <mmf/cuda_sort.h>

#include <numeric>

#include "math.h"

namespace mmf::greedy {

using namespace cuda;

constexpr int64_t kFewestToIndex = 32768;
constexpr int kWarps = kBlock / kWarp;
constexpr int kWideBlock = 1024;
constexpr int32_t kUndecided = -1, kFiltered = -2;

template <class B, class T>
struct Input {
  const B* boxes;
  const T* scores;
  const int64_t* labels;  // Null if there is one class.
  int64_t count;
};

// Boxes in the order in which they are searched.
template <class A>
struct Candidates {
  Box<A>* boxes;
  int64_t* labels;  // Null if there is one class.
  int32_t* ranks;   // Null if that order is the rank order.
};

struct Progress {
  int32_t* leaders;  // By rank.
  int32_t* counters;

  __host__ __device__ int32_t* next_block() const { return counters; }
  __host__ __device__ int32_t* kept_in_chunk(int64_t chunk) const { return counters + 1 + chunk; }
};

template <class T>
struct ByScore {
  const T* scores;
  __device__ uint64_t operator()(int64_t i) const { return rank_key(scores[i]); }
};

// Labels that share a prefix share slabs, which costs time and nothing else.
template <class A>
__device__ uint64_t label_prefix(const Candidates<A>& ranked, int64_t rank) {
  const uint64_t label = ranked.labels ? ranked.labels[rank] : 0;
  return (label ^ label >> 32) << 32;
}

template <class A>
struct ByLabelThenX {
  Candidates<A> ranked;
  __device__ uint64_t operator()(int64_t rank) const {
    return label_prefix(ranked, rank) | centre_key(ranked.boxes[rank].x1, ranked.boxes[rank].x2);
  }
};

template <class A>
struct BySlabThenY {
  const Box<A>* boxes;
  const int32_t* by_x;
  int64_t slab;
  __device__ uint64_t operator()(int64_t i) const {
    return uint64_t(i / slab) << 32 | centre_key(boxes[by_x[i]].y1, boxes[by_x[i]].y2);
  }
};

// Searches every better-ranked box.
template <class A>
struct FullSearch {
  Candidates<A> candidates;

  template <class Visit>
  __device__ void for_each_range(const Candidates<A>&, int32_t rank, const Visit& visit) const {
    visit(0, rank);
  }
};

// Searches the slab index that math.h describes.
template <class A>
struct IndexSearch {
  Candidates<A> candidates;
  const uint64_t *x_keys, *y_keys;
  const int32_t* longest;  // The bits of a float.
  int64_t count, slab;
  Reach reach;

  template <class Visit>
  __device__ void for_each_range(const Candidates<A>& ranked, int32_t rank, const Visit& visit) const {
    const Box<A> box = ranked.boxes[rank];
    const float side = bit_cast<float>(*longest);
    const KeyRange x = reach.around(box.x1, box.x2, side).keys(),
                   y = reach.around(box.y1, box.y2, side).keys();
    const uint64_t label = label_prefix(ranked, rank);
    const int64_t slabs = ceil_div(count, slab);
    const auto end_of = [&](int64_t s) { return lesser((s + 1) * slab, count); };
    int64_t s =
        first_where<int64_t>(0, slabs, [&](int64_t i) { return x_keys[end_of(i) - 1] >= (label | x.first); });
    for (; s < slabs && x_keys[s * slab] <= (label | x.last); ++s) {
      // Odd lanes find the end while even lanes find the beginning.
      const uint64_t bound = threadIdx.x % 2 ? uint64_t(y.last) + 1 : y.first;
      const auto found =
          int32_t(first_where(s * slab, end_of(s), [&](int64_t i) { return uint32_t(y_keys[i]) >= bound; }));
      const int32_t begin = __shfl_sync(kAllLanes, found, 0), end = __shfl_sync(kAllLanes, found, 1);
      if (visit(begin, end)) return;
    }
  }
};

template <class B, class T>
__global__ void put_in_rank_order(Input<B, T> input, const int32_t* order, ScoreFilter<Acc<T>> filter,
                                  Candidates<Acc<B>> ranked, Progress progress) {
  const auto [boxes, scores, labels, count] = input;
  const int64_t rank = thread_index();
  if (rank == 0) *progress.next_block() = 0;
  if (rank >= count) return;
  if (rank % kWideBlock == 0) *progress.kept_in_chunk(rank / kWideBlock) = 0;
  const int64_t i = order[rank];
  ranked.boxes[rank] = load_box(boxes + 4 * i);
  if (labels) ranked.labels[rank] = labels[i];
  progress.leaders[rank] = filter.passes(Acc<T>(scores[i])) ? kUndecided : kFiltered;
}

template <class A>
__global__ void put_in_slab_order(Candidates<A> ranked, const int32_t* by_x, const int32_t* by_y,
                                  int64_t count, Candidates<A> placed, int32_t* longest) {
  const int64_t place = thread_index();
  int32_t side = 0;  // Floats that are not negative compare as their bits do.
  if (place < count) {
    const int32_t rank = placed.ranks[place] = by_x[by_y[place]];
    placed.boxes[place] = ranked.boxes[rank];
    if (ranked.labels) placed.labels[place] = ranked.labels[rank];
    side = bit_cast<int32_t>(float(longest_side(ranked.boxes[rank])));
  }
  side = -warp_min(-side);
  if (threadIdx.x % kWarp == 0) atomicMax(longest, side);
}

__device__ inline bool is_suppressed_yet(const volatile int32_t* leaders, int32_t rank) {
  const int32_t leader = leaders[rank];
  return leader != kUndecided && leader != rank;
}

__device__ inline bool turns_out_kept(const volatile int32_t* leaders, int32_t rank) {
  int32_t leader;
  while ((leader = leaders[rank]) == kUndecided) pause_briefly();
  return leader == rank;
}

// Two boxes overlap enough if rule.selects(box, box), and with Rule::kNeedsConfirming, if the costly
// rule.confirms(index, index) too. Unless `best_leader` is set, any such kept box will do as the leader.
template <class A, class Search, class Rule>
__global__ void __launch_bounds__(kBlock)
    find_leaders(Candidates<A> ranked, Search search, int64_t count, Rule rule, const int32_t* order,
                 bool best_leader, Progress progress) {
  constexpr int kInFlight = 4;
  __shared__ int32_t block;
  if (threadIdx.x == 0) block = atomicAdd(progress.next_block(), 1);
  __syncthreads();
  if (int64_t(block) * kWarps + threadIdx.x / kWarp >= count) return;
  const int32_t rank = block * kWarps + threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  volatile int32_t* leaders = progress.leaders;
  if (leaders[rank] == kFiltered) return;

  const Candidates<A>& others = search.candidates;
  const Box<A> box = ranked.boxes[rank];
  const int64_t label = ranked.labels ? ranked.labels[rank] : 0;
  int32_t leader = rank;
  search.for_each_range(ranked, rank, [&](uint32_t begin, uint32_t end) {
    for (uint32_t first = begin; first < end; first += kInFlight * kWarp) {
      Box<A> loaded[kInFlight];
      for (int i = 0; i < kInFlight; ++i) loaded[i] = others.boxes[lesser(first + i * kWarp + lane, end - 1)];
      int32_t found = leader;
      for (int i = 0; i < kInFlight; ++i) {
        const uint32_t place = first + i * kWarp + lane;
        if (!rule.selects(box, loaded[i]) || place >= end) continue;
        if (others.labels && others.labels[place] != label) continue;
        const int32_t other = others.ranks ? others.ranks[place] : int32_t(place);
        if (other >= found) continue;
        if constexpr (Rule::kNeedsConfirming) {
          if (is_suppressed_yet(leaders, other) || !rule.confirms(order[rank], order[other])) continue;
        }
        if (turns_out_kept(leaders, other)) found = other;
      }
      if (!__any_sync(kAllLanes, found != leader)) continue;
      leader = warp_min(found);
      if (!best_leader || !others.ranks) return true;
    }
    return false;
  });
  __syncwarp();
  if (lane != 0) return;
  leaders[rank] = leader;
  if (leader == rank) atomicAdd(progress.kept_in_chunk(rank / kWideBlock), 1);
}

// Ranks the boxes and finds their leaders. Returns the boxes' indices by rank. The rule must pass no pair
// that lies beyond Reach(threshold, offset).
template <class B, class T, class Rule>
const int32_t* suppress(Context& context, const Input<B, T>& input, const Rule& rule, double threshold,
                        double offset, double score_threshold, bool best_leader, Progress& progress) {
  using A = Acc<B>;
  const int64_t count = input.count;
  const auto new_candidates = [&](bool with_ranks) {
    return Candidates<A>{context.scratch<Box<A>>(count),
                         input.labels ? context.scratch<int64_t>(count) : nullptr,
                         with_ranks ? context.scratch<int32_t>(count) : nullptr};
  };
  const int32_t* order = sort(context, count, ByScore<T>{input.scores}).items;
  const Candidates<A> ranked = new_candidates(false);
  progress.leaders = context.scratch<int32_t>(count + 1 + ceil_div(count, kWideBlock));
  progress.counters = progress.leaders + count;
  launch_threads(context, put_in_rank_order<B, T>, count, input, order, ScoreFilter<Acc<T>>(score_threshold),
                 ranked, progress);

  const auto run = [&](auto search) {
    launch_threads(context, find_leaders<A, decltype(search), Rule>, count * kWarp, ranked, search, count,
                   rule, order, best_leader, progress);
    return order;
  };
  if (count < kFewestToIndex || threshold < 0) return run(FullSearch<A>{ranked});

  const int64_t slab = slab_length(count);
  const Sorted by_x = sort(context, count, ByLabelThenX<A>{ranked});
  const Sorted by_y = sort(context, count, BySlabThenY<A>{ranked.boxes, by_x.items, slab});
  const Candidates<A> placed = new_candidates(true);
  int32_t* longest = context.scratch<int32_t>(1);
  fill_zero(context, longest, 1);
  launch_threads(context, put_in_slab_order<A>, count, ranked, by_x.items, by_y.items, count, placed,
                 longest);
  return run(IndexSearch<A>{placed, by_x.keys, by_y.keys, longest, count, slab, Reach(threshold, offset)});
}

// A block writes the kept boxes of one chunk of ranks.
template <class T, class Result>
__global__ void __launch_bounds__(kWideBlock)
    write_kept(Progress progress, const int32_t* order, const T* scores, int64_t count, int64_t rows,
               Result result) {
  __shared__ int32_t in_earlier_chunks[kWarp], in_warp[kWarp];
  const int64_t rank = thread_index();
  const unsigned lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const bool kept = rank < count && progress.leaders[rank] == rank;
  const unsigned kept_lanes = __ballot_sync(kAllLanes, kept);
  int32_t earlier = 0;
  for (unsigned chunk = threadIdx.x; chunk < blockIdx.x; chunk += kWideBlock)
    earlier += *progress.kept_in_chunk(chunk);
  earlier = warp_sum(earlier);
  if (lane == 0) in_earlier_chunks[warp] = earlier, in_warp[warp] = __popc(kept_lanes);
  __syncthreads();
  const int32_t row = warp_sum(in_earlier_chunks[lane] + (lane < warp ? in_warp[lane] : 0)) +
                      __popc(kept_lanes & ((1u << lane) - 1));
  if (kept && row < rows) result.write(row, order[rank], scores[order[rank]]);
}

// Waits for the device.
inline int64_t count_kept(Context& context, const Progress& progress, int64_t count) {
  const auto counts = read_back(context, progress.kept_in_chunk(0), ceil_div(count, kWideBlock));
  return std::accumulate(counts.begin(), counts.end(), int64_t(0));
}

// Calls result.write(row, index, score) for the first `rows` kept boxes.
template <class B, class T, class Result>
void write_first_kept(Context& context, const Progress& progress, const int32_t* order,
                      const Input<B, T>& input, int64_t rows, const Result& result) {
  launch(context, write_kept<T, Result>, ceil_div(input.count, kWideBlock), kWideBlock, progress, order,
         input.scores, input.count, rows, result);
}

}  // namespace mmf::greedy
