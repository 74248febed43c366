// A stable sort by voxel brings each voxel's points together, in their order. Counting the points that come
// first in their voxels then numbers the voxels.
#include <mmf/cuda_scan.h>
#include <mmf/cuda_sort.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class A>
struct KeyOfPoint {
  const A* points;
  int64_t width;
  Grid<A> grid;

  __device__ uint64_t operator()(int64_t i) const { return grid.key(points + i * width); }
};

// Where in the sorted keys the run of `key` begins.
__device__ __forceinline__ int64_t run_of(const Sorted& sorted, int64_t count, uint64_t key) {
  return first_where<int64_t>(0, count, [&](int64_t i) { return sorted.keys[i] >= key; });
}

template <class A>
struct IsFirstInVoxel {
  KeyOfPoint<A> key_of;
  Sorted sorted;
  int64_t count;

  __device__ bool operator()(int64_t i) const {
    const uint64_t key = key_of(i);
    return key != kOutside && sorted.items[run_of(sorted, count, key)] == i;
  }
};

template <class A>
__global__ void write_cells(KeyOfPoint<A> cloud, int64_t count, int32_t* cells) {
  const int64_t i = thread_index();
  if (i < count) cloud.grid.write_cell(cloud(i), cells + 3 * i);
}

template <class A>
__global__ void place_points(KeyOfPoint<A> cloud, Sorted sorted, int64_t count, Chosen firsts, int64_t found,
                             int64_t most_points, A* voxels, int32_t* cells, int32_t* counts) {
  const int64_t at = thread_index();
  if (at >= count || sorted.keys[at] == kOutside) return;
  const int64_t run = run_of(sorted, count, sorted.keys[at]), slot = at - run;
  const int64_t voxel = firsts.place(sorted.items[run]);
  if (voxel >= found) return;
  const A* point = cloud.points + sorted.items[at] * cloud.width;
  if (slot == 0) cloud.grid.write_cell(sorted.keys[at], cells + 3 * voxel);
  if (at + 1 == count || sorted.keys[at + 1] != sorted.keys[at])
    counts[voxel] = lesser(slot + 1, most_points);
  for (int64_t c = 0; slot < most_points && c < cloud.width; ++c)
    voxels[(voxel * most_points + slot) * cloud.width + c] = point[c];
}

// The rows that are left out sort last, and count as a run. There is always one such row, past the real ones.
struct KeyOrEnd {
  KeyOfRow key_of;
  int64_t count;

  __device__ uint64_t operator()(int64_t row) const { return row < count ? key_of(row) : kOutside; }
};

struct BeginsRun {
  const uint64_t* keys;

  __device__ bool operator()(int64_t i) const { return i == 0 || keys[i] != keys[i - 1]; }
};

// `sizes` gets the lengths of the order and of the starts.
__global__ void measure_runs(Sorted sorted, int64_t count, Chosen firsts, int64_t* sizes) {
  if (thread_index() == 0) sizes[0] = run_of(sorted, count, kOutside), sizes[1] = *firsts.total;
}

__global__ void write_runs(Sorted sorted, int64_t listed, Chosen firsts, int64_t* order, int64_t* starts) {
  const int64_t i = thread_index();
  if (i < listed) order[i] = sorted.items[i];
  if (i <= listed && firsts.has(i)) starts[firsts.place(i)] = i;
}

template <class A>
__global__ void reduce(Runs runs, int64_t count, const A* features, A* output, int32_t* winners) {
  const int64_t index = thread_index(), c = index % runs.channels;
  if (index < count) runs.reduce(index / runs.channels, c, c + 1, features, output, winners, [](int64_t) {});
}

template <class A>
__global__ void spread(Runs runs, int64_t count, const A* grad, const int32_t* winners, A* grad_features) {
  const int64_t index = thread_index(), c = index % runs.channels;
  if (index < count)
    runs.spread(index / runs.channels, c, c + 1, grad, winners, grad_features, [](int64_t) {});
}

}  // namespace

void cells_of_points(Context& context, const In& points, const Floats& corner, const Floats& size,
                     const Ints& sides, const Out& cells) {
  dispatch_wide(points.dtype, [&](auto zero) {
    using A = decltype(zero);
    const KeyOfPoint<A> cloud = {points.data<A>(), points.size[1], Grid<A>(corner, size, sides)};
    launch_threads(context, write_cells<A>, points.size[0], cloud, points.size[0], cells.data<int32_t>());
  });
}

Outs<3> fill_voxels(Context& context, const In& points, const Floats& corner, const Floats& size,
                    const Ints& sides, int64_t most_points, int64_t most_voxels) {
  return dispatch_wide(points.dtype, [&](auto zero) {
    using A = decltype(zero);
    const int64_t count = points.size[0];
    const KeyOfPoint<A> cloud = {points.data<A>(), points.size[1], Grid<A>(corner, size, sides)};
    const Sorted sorted = sort(context, count, cloud);
    const Chosen firsts = choose(context, count, IsFirstInVoxel<A>{cloud, sorted, count});
    const int64_t found = lesser<int64_t>(read_back(context, firsts.total), most_voxels);
    const Outs<3> outputs = {context.output<A>({found, most_points, cloud.width}),
                             context.output<int32_t>({found, 3}), context.output<int32_t>({found})};
    fill_zero(context, outputs[0].data<A>(), outputs[0].numel);
    launch_threads(context, place_points<A>, count, cloud, sorted, count, firsts, found, most_points,
                   outputs[0].data<A>(), outputs[1].data<int32_t>(), outputs[2].data<int32_t>());
    return outputs;
  });
}

Outs<2> group_rows(Context& context, const In& cells, const In& steps) {
  const int64_t count = cells.size[0] + 1;
  const Sorted sorted = sort(context, count, KeyOrEnd{KeyOfRow(cells, steps), cells.size[0]});
  const Chosen firsts = choose(context, count, BeginsRun{sorted.keys});
  int64_t* measured = context.scratch<int64_t>(2);
  launch_threads(context, measure_runs, 1, sorted, count, firsts, measured);
  const std::vector<int64_t> sizes = read_back(context, measured, 2);
  const Outs<2> outputs = {context.output<int64_t>({sizes[0]}), context.output<int64_t>({sizes[1]})};
  launch_threads(context, write_runs, sizes[0] + 1, sorted, sizes[0], firsts, outputs[0].data<int64_t>(),
                 outputs[1].data<int64_t>());
  return outputs;
}

void reduce_voxels(Context& context, const In& features, const In& order, const In& starts, const Out& output,
                   const Out& winners) {
  dispatch_wide(features.dtype, [&](auto zero) {
    using A = decltype(zero);
    launch_threads(context, reduce<A>, output.numel, Runs(features, order, starts), output.numel,
                   features.data<A>(), output.data<A>(), winners.data<int32_t>());
  });
}

void reduce_voxels_backward(Context& context, const In& grad, const In& order, const In& starts,
                            const In& winners, const Out& grad_features) {
  dispatch_wide(grad.dtype, [&](auto zero) {
    using A = decltype(zero);
    fill_zero(context, grad_features.data<A>(), grad_features.numel);
    launch_threads(context, spread<A>, grad.numel, Runs(grad_features, order, starts), grad.numel,
                   grad.data<A>(), winners.data<int32_t>(), grad_features.data<A>());
  });
}

}  // namespace mmf
