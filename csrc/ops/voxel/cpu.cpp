// A hash table, sized by the points, numbers the voxels as they appear.
#include <mmf/memory.h>
#include <mmf/threads.h>

#include <algorithm>
#include <bit>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kPointsForAThread = 1 << 14, kAhead = 12;

// Gives each point its voxel's number, or -1, and lists each voxel's first point.
std::vector<int32_t> number_voxels(const uint64_t* keys, int64_t count, int64_t most, int32_t* numbers) {
  const int bits = std::bit_width(uint64_t(3 * lesser(count, most) + 1));
  std::vector<int32_t> table(uint64_t(1) << bits, -1), firsts;  // A slot holds a voxel's first point.
  firsts.reserve(lesser(count, most));
  const auto slot_of = [&](uint64_t key) { return key * 0x9e3779b97f4a7c15 >> (64 - bits); };
  for (int64_t i = 0; i < count; ++i) {
    if (i + kAhead < count) __builtin_prefetch(&table[slot_of(keys[i + kAhead])]);
    numbers[i] = -1;
    if (keys[i] == kOutside) continue;
    uint64_t slot = slot_of(keys[i]);
    while (table[slot] >= 0 && keys[table[slot]] != keys[i]) slot = (slot + 1) & (table.size() - 1);
    if (table[slot] >= 0) {
      numbers[i] = numbers[table[slot]];
    } else if (int64_t(firsts.size()) < most) {
      table[slot] = i, numbers[i] = firsts.size();
      firsts.push_back(i);
    }
  }
  return firsts;
}

}  // namespace

void cells_of_points(Context&, const In& points, const Floats& corner, const Floats& size, const Ints& sides,
                     const Out& cells) {
  dispatch_wide(points.dtype, [&]<class A>(A) {
    const Grid<A> grid(corner, size, sides);
    const A* rows = points.data<A>();
    int32_t* all = cells.data<int32_t>();
    parallel_for(points.size[0], kPointsForAThread, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) grid.write_cell_or_none(rows + i * points.size[1], all + 3 * i);
    });
  });
}

Outs<3> fill_voxels(Context& context, const In& points, const Floats& corner, const Floats& size,
                    const Ints& sides, int64_t most_points, int64_t most_voxels) {
  return dispatch_wide(points.dtype, [&]<class A>(A) {
    const Grid<A> grid(corner, size, sides);
    const int64_t count = points.size[0], width = points.size[1], voxel_size = most_points * width;
    const A* rows = points.data<A>();
    const Buffer<uint64_t> keys(count);
    parallel_for(count, kPointsForAThread, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) keys[i] = grid.key(rows + i * width);
    });
    const Buffer<int32_t> numbers(count);
    const std::vector<int32_t> firsts = number_voxels(keys.data(), count, most_voxels, numbers.data());

    const int64_t found = firsts.size();
    const Outs<3> outputs = {context.output<A>({found, most_points, width}),
                             context.output<int32_t>({found, 3}), context.output<int32_t>({found})};
    A* voxels = outputs[0].data<A>();
    int32_t *cells = outputs[1].data<int32_t>(), *counts = outputs[2].data<int32_t>();
    prefer_huge_pages(voxels, found * voxel_size * sizeof(A));
    parallel_for(found, kPointsForAThread, [&](int64_t begin, int64_t end) {
      std::fill(voxels + begin * voxel_size, voxels + end * voxel_size, A(0));
      std::fill(counts + begin, counts + end, 0);
      for (int64_t voxel = begin; voxel < end; ++voxel)
        grid.write_cell(rows + firsts[voxel] * width, cells + 3 * voxel);
      for (int64_t i = firsts[begin]; i < count; ++i) {
        if (i + kAhead < count) __builtin_prefetch(voxels + greater(numbers[i + kAhead], 0) * voxel_size, 1);
        const int64_t voxel = numbers[i];
        if (voxel < begin || voxel >= end || counts[voxel] >= most_points) continue;
        A* target = voxels + voxel * voxel_size + counts[voxel]++ * width;
        // A size that is known here saves the usual x, y, z and intensity a call.
        width == 4 ? memcpy(target, rows + i * 4, 4 * sizeof(A))
                   : memcpy(target, rows + i * width, width * sizeof(A));
      }
    });
    return outputs;
  });
}

void reduce_voxels(Context&, const In& features, const In& order, const In& starts, const Out& output,
                   const Out& winners) {
  dispatch_wide(features.dtype, [&]<class A>(A) {
    const Reduction<A> reduction(features, order, starts, output, winners);
    parallel_for(output.size[0], 1024, [&](int64_t begin, int64_t end) {
      for (int64_t voxel = begin; voxel < end; ++voxel) reduction.run(voxel, 0, reduction.channels);
    });
  });
}

}  // namespace mmf
