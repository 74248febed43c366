// A hash table, sized by the points, numbers the voxels as they appear.
#include <mmf/memory.h>
#include <mmf/simd.h>
#include <mmf/sort.h>
#include <mmf/threads.h>

#include <algorithm>
#include <bit>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kPointsForAThread = 1 << 14, kAhead = 16;

// Calls take(i, key) for each point, on several threads.
template <class A, class Take>
void for_each_key(const Grid<A> grid, const In& points, const Take& take) {
  constexpr int kLanes = simd::kLanes<A>, kRun = 16 * kLanes;
  const int64_t width = points.size[1];
  const A* rows = points.data<A>();
  parallel_for(points.size[0], kPointsForAThread, [&](int64_t begin, int64_t end) {
    A axes[3][kRun] = {};
    for (int64_t first = begin; first < end; first += kRun) {
      const int run = lesser<int64_t>(kRun, end - first);
      for (int i = 0; i < run; ++i) {
        for (int axis = 0; axis < 3; ++axis) axes[axis][i] = rows[(first + i) * width + axis];
      }
      for (int axis = 0; axis < 3; ++axis) {
        for (int i = 0; i < run; i += kLanes)
          simd::store(axes[axis] + i, grid.position(simd::load(axes[axis] + i), axis));
      }
      for (int i = 0; i < run; ++i) take(first + i, grid.key_of_cell(axes[0][i], axes[1][i], axes[2][i]));
    }
  });
}

// Gives each point that is kept its voxel and its slot there. Whether a voxel is new, or full, cannot be
// predicted, so neither is a branch.
struct Placement {
  struct Voxel {
    uint64_t key;
    int64_t points;  // Dropped ones too.
  };
  struct Kept {
    int32_t point, voxel, slot;
  };

  const Buffer<Voxel> voxels;
  const Buffer<Kept> kept;
  int64_t voxel_count, kept_count;

  Placement(const uint64_t* keys, int64_t count, int64_t most_points, int64_t most_voxels)
      : voxels(lesser(count, most_voxels) + 1), kept(count) {
    const int bits = std::bit_width(uint64_t(3 * lesser(count, most_voxels) + 1));
    std::vector<uint32_t> table(uint64_t(1) << bits, ~0u);
    const auto hash = [&](uint64_t key) { return key * 0x9e3779b97f4a7c15 >> (64 - bits); };
    int64_t next_voxel = 0, next_kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      const auto voxel_at = [&](uint64_t entry) { return lesser<int64_t>(table[entry], next_voxel); };
      if (i + 2 * kAhead < count) {
        __builtin_prefetch(&table[hash(keys[i + 2 * kAhead])]);
        __builtin_prefetch(&voxels[voxel_at(hash(keys[i + kAhead]))]);
      }
      const uint64_t key = keys[i];
      if (key == kOutside) continue;
      voxels[next_voxel] = {key, 0};  // An empty entry leads here, which ends the search.
      uint64_t entry = hash(key);
      while (voxels[voxel_at(entry)].key != key) entry = (entry + 1) & (table.size() - 1);
      const int64_t voxel = voxel_at(entry);
      if (voxel == most_voxels) continue;
      const int32_t slot = voxels[voxel].points++;
      table[entry] = voxel, next_voxel += voxel == next_voxel;
      kept[next_kept] = {int32_t(i), int32_t(voxel), slot}, next_kept += slot < most_points;
    }
    voxel_count = next_voxel, kept_count = next_kept;
  }
};

// The rows of a run lie all over memory.
template <class A>
struct FetchAhead {
  const Runs& runs;
  const A* rows;

  MMF_INLINE void operator()(int64_t place) const {
    if (place + kAhead >= runs.listed) return;
    const A* row = rows + runs.order[place + kAhead] * runs.channels;
    for (int64_t c = 0; c < runs.channels; c += kCacheLine / sizeof(A)) __builtin_prefetch(row + c);
  }
};

}  // namespace

void cells_of_points(Context&, const In& points, const Floats& corner, const Floats& size, const Ints& sides,
                     const Out& cells) {
  dispatch_wide(points.dtype, [&]<class A>(A) {
    const Grid<A> grid(corner, size, sides);
    for_each_key(grid, points, [grid, all = cells.data<int32_t>()](int64_t i, uint64_t key) {
      grid.write_cell(key, all + 3 * i);
    });
  });
}

Outs<3> fill_voxels(Context& context, const In& points, const Floats& corner, const Floats& size,
                    const Ints& sides, int64_t most_points, int64_t most_voxels) {
  return dispatch_wide(points.dtype, [&]<class A>(A) {
    const Grid<A> grid(corner, size, sides);
    const int64_t count = points.size[0], width = points.size[1], voxel_size = most_points * width;
    const Buffer<uint64_t> keys(count);
    for_each_key(grid, points, [all = keys.data()](int64_t i, uint64_t key) { all[i] = key; });
    const Placement placed(keys.data(), count, most_points, most_voxels);

    const int64_t found = placed.voxel_count;
    const Outs<3> outputs = {context.output<A>({found, most_points, width}),
                             context.output<int32_t>({found, 3}), context.output<int32_t>({found})};
    const A* rows = points.data<A>();
    A* voxels = outputs[0].data<A>();
    int32_t *cells = outputs[1].data<int32_t>(), *counts = outputs[2].data<int32_t>();
    prefer_huge_pages(voxels, found * voxel_size * sizeof(A));
    parallel_for(found, kPointsForAThread, [&](int64_t begin, int64_t end) {
      std::fill(voxels + begin * voxel_size, voxels + end * voxel_size, A(0));
      for (int64_t voxel = begin; voxel < end; ++voxel) {
        grid.write_cell(placed.voxels[voxel].key, cells + 3 * voxel);
        counts[voxel] = lesser(placed.voxels[voxel].points, most_points);
      }
    });
    parallel_for(placed.kept_count, kPointsForAThread, [&](int64_t begin, int64_t end) {
      const auto target = [=, kept = placed.kept.data()](int64_t i) {
        return voxels + kept[i].voxel * voxel_size + kept[i].slot * width;
      };
      for (int64_t i = begin; i < end; ++i) {
        if (i + kAhead < end) __builtin_prefetch(target(i + kAhead), 1);
        const A* point = rows + placed.kept[i].point * width;
        // A size that is known here saves the usual x, y, z and intensity a call.
        width == 4 ? memcpy(target(i), point, 4 * sizeof(A)) : memcpy(target(i), point, width * sizeof(A));
      }
    });
    return outputs;
  });
}

Outs<2> group_rows(Context& context, const In& cells, const In& steps) {
  const KeyOfRow key_of(cells, steps);
  std::vector<Keyed<uint64_t>> entries(cells.size[0]);
  parallel_for(entries.size(), kPointsForAThread, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) entries[row] = {key_of(row), int32_t(row)};
  });
  std::erase_if(entries, [](const auto& entry) { return entry.key == kOutside; });
  radix_sort(entries);
  const int64_t listed = entries.size();
  const auto begins_run = [&](int64_t i) { return i == 0 || entries[i].key != entries[i - 1].key; };
  int64_t runs = 0;
  for (int64_t i = 0; i < listed; ++i) runs += begins_run(i);
  const Outs<2> outputs = {context.output<int64_t>({listed}), context.output<int64_t>({runs + 1})};
  int64_t *order = outputs[0].data<int64_t>(), *start = outputs[1].data<int64_t>();
  for (int64_t i = 0; i < listed; ++i) order[i] = entries[i].item, *start = i, start += begins_run(i);
  *start = listed;
  return outputs;
}

void reduce_voxels(Context&, const In& features, const In& order, const In& starts, const Out& output,
                   const Out& winners) {
  dispatch_wide(features.dtype, [&]<class A>(A) {
    const Runs runs(features, order, starts);
    const A* rows = features.data<A>();
    A* reduced = output.data<A>();
    int32_t* chosen = winners.data<int32_t>();
    prefer_huge_pages(reduced, output.numel * sizeof(A));
    parallel_for(output.size[0], 1024, [&](int64_t begin, int64_t end) {
      for (int64_t voxel = begin; voxel < end; ++voxel)
        runs.reduce(voxel, 0, runs.channels, rows, reduced, chosen, FetchAhead<A>{runs, rows});
    });
  });
}

void reduce_voxels_backward(Context&, const In& grad, const In& order, const In& starts, const In& winners,
                            const Out& grad_features) {
  dispatch_wide(grad.dtype, [&]<class A>(A) {
    const Runs runs(grad_features, order, starts);
    const A* grads = grad.data<A>();
    const int32_t* chosen = winners.data<int32_t>();
    A* rows = grad_features.data<A>();
    prefer_huge_pages(rows, grad_features.numel * sizeof(A));
    parallel_for(grad_features.numel, 1 << 18,
                 [&](int64_t begin, int64_t end) { std::fill(rows + begin, rows + end, A(0)); });
    parallel_for(grad.size[0], 1024, [&](int64_t begin, int64_t end) {
      for (int64_t voxel = begin; voxel < end; ++voxel)
        runs.spread(voxel, 0, runs.channels, grads, chosen, rows, FetchAhead<A>{runs, rows});
    });
  });
}

}  // namespace mmf
