// A task is a tile, which fits the first-level cache.
#include <mmf/memory.h>
#include <mmf/threads.h>

#include <utility>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kGrain = 1 << 15;  // Elements that are worth a thread.

template <class T>
void prepare_to_fill(const Maps<T>& maps) {
  if constexpr (!std::is_const_v<T>) prefer_huge_pages(maps.data, maps.numel() * sizeof(T));
}

// A tile's rows are short and far apart, so the hardware does not see them coming.
template <class T>
MMF_INLINE void prefetch(const T* data, int64_t rows, int64_t row_stride, int64_t columns,
                         int64_t column_stride) {
  if (row_stride < column_stride) std::swap(rows, columns), std::swap(row_stride, column_stride);
  if (column_stride != 1) return;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; j += kCacheLine / sizeof(T))
      __builtin_prefetch(data + i * row_stride + j, 0, 2);
  }
}

constexpr auto copy_tiles = [](const auto& shear) {
  prepare_to_fill(shear.relative), prepare_to_fill(shear.absolute);
  const int64_t rows = shear.tile_rows(), width = shear.relative.width;
  parallel_for(shear.tiles(), ceil_div(kGrain, rows * width), [=](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const auto tile = shear.tile(index);
      if (index + 1 < end) {
        const auto next = shear.tile(index + 1);
        prefetch(next.source, next.source_rows, next.source_i, width, next.source_x);
        prefetch(next.target, rows, next.target_i, width, next.target_x);
      }
      if (shear.runs_along_i()) {
        for (int64_t x = 0; x < width; ++x) {
          for (int64_t i = 0; i < rows; ++i) tile.copy(i, x);
        }
      } else {
        for (int64_t i = 0; i < rows; ++i) {
          for (int64_t x = 0; x < width; ++x) tile.copy(i, x);
        }
      }
    }
  });
};

}  // namespace

void psa_mask(Context&, const In& relative, int64_t mask_height, int64_t mask_width, bool distribute,
              const Out& absolute) {
  dispatch_shear(relative, absolute, mask_height, mask_width, distribute, copy_tiles);
}

void psa_mask_backward(Context&, const In& absolute, int64_t mask_height, int64_t mask_width, bool distribute,
                       const Out& relative) {
  dispatch_shear(relative, absolute, mask_height, mask_width, distribute, copy_tiles);
}

}  // namespace mmf
