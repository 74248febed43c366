#include <mmf/memory.h>
#include <mmf/simd.h>
#include <mmf/tensor.h>
#include <mmf/threads.h>

namespace mmf {
namespace {

constexpr int kLanes = simd::kLanes<float>;
constexpr int64_t kBlock = 64;  // Both sides of a block stay in the first cache.

// Transposes the `height` x `width` corner of a matrix of `rows` x `columns`.
MMF_INLINE void transpose_square(const float* source, float* target, int64_t height, int64_t width,
                                 int64_t rows, int64_t columns) {
  if (height >= kLanes && width >= kLanes) {
    simd::Vec<float> square[kLanes];
    for (int i = 0; i < kLanes; ++i) square[i] = simd::load(source + i * columns);
    simd::transpose(square);
    for (int i = 0; i < kLanes; ++i) simd::store(target + i * rows, square[i]);
    return;
  }
  for (int64_t y = 0; y < lesser<int64_t>(height, kLanes); ++y) {
    for (int64_t x = 0; x < lesser<int64_t>(width, kLanes); ++x)
      target[x * rows + y] = source[y * columns + x];
  }
}

}  // namespace

void transpose(Context&, const In& input, const Out& output) {
  constexpr int64_t kBlocksForAThread = 16;
  const float* source = input.data<float>();
  float* target = output.data<float>();
  prefer_huge_pages(target, output.numel * sizeof(float));
  const int64_t rows = input.size[1], columns = input.size[2];
  const int64_t down = ceil_div(rows, kBlock), across = ceil_div(columns, kBlock);
  parallel_for(input.size[0] * down * across, kBlocksForAThread, [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t start = block / (down * across) * rows * columns;
      const int64_t top = block / across % down * kBlock, left = block % across * kBlock;
      for (int64_t x = left; x < lesser(left + kBlock, columns); x += kLanes) {
        for (int64_t y = top; y < lesser(top + kBlock, rows); y += kLanes) {
          transpose_square(source + start + y * columns + x, target + start + x * rows + y, rows - y,
                           columns - x, rows, columns);
        }
      }
    }
  });
}

}  // namespace mmf
