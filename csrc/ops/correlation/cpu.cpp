// Vectors lie along the rows. The displaced map is first copied between margins of zeros, with a row's
// channels together, so that the inner loops have no bounds to check.
#include <mmf/memory.h>
#include <mmf/simd_tail.h>
#include <mmf/tensor.h>
#include <mmf/threads.h>

#include <algorithm>

#include "math.h"

namespace mmf {
namespace {

using simd::kLanes;
using simd::Vec;

// Rows that are step_y apart meet the same rows of the second map, so a block of them shares its loads. Its
// sums and operands fill 16 registers.
constexpr int kRows = 4, kColumns = 3;
constexpr int kGradientChannels = 8;
constexpr int64_t kProductsForAThread = 1 << 18;

// Maps as (N, H, C, W), with zeros on both sides of each row, and in the channels that fill the last group.
template <class A>
class PaddedRows {
 public:
  PaddedRows(const Maps<const A>& maps, const Patch& patch, int64_t group)
      : margin_(lesser(patch.reach * patch.step_x, maps.width)),
        pitch_((ceil_div(maps.width, kLanes<A>) + ceil_div(2 * margin_, kLanes<A>)) * kLanes<A>),
        channels_(ceil_div(maps.channels, group) * group),
        height_(maps.height),
        values_(maps.batch * height_ * channels_ * pitch_) {
    const int64_t grain = kProductsForAThread / (channels_ * pitch_ + 1);
    parallel_for(maps.batch * height_, grain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        A* target = &values_[row * channels_ * pitch_];
        std::fill_n(target, channels_ * pitch_, A(0));
        for (int64_t c = 0; c < maps.channels; ++c)
          std::copy_n(maps.at(row / height_, c, row % height_), maps.width, target + c * pitch_ + margin_);
      }
    });
  }

  int64_t pitch() const { return pitch_; }
  const A* at(int64_t n, int64_t y, int64_t x) const {
    return &values_[(n * height_ + y) * channels_ * pitch_ + margin_ + x];
  }
  // A displacement by the whole width already meets nothing but zeros.
  int64_t bounded(int64_t dx) const { return clamp(dx, -margin_, margin_); }

 private:
  int64_t margin_, pitch_, channels_, height_;
  Buffer<A> values_;
};

// `block` is (channels, kRows) vectors of the first map. Each `displaced` has a channel every `pitch`
// elements.
template <class A>
MMF_INLINE void multiply(const Vec<A>* block, const A* const (&displaced)[kColumns], int64_t channels,
                         int64_t pitch, Vec<A> (&sums)[kRows][kColumns]) {
  for (int64_t c = 0; c < channels; ++c) {
    Vec<A> partners[kColumns];
#pragma GCC unroll 4
    for (int k = 0; k < kColumns; ++k) partners[k] = simd::load(displaced[k] + c * pitch);
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
      for (int k = 0; k < kColumns; ++k)
        sums[r][k] = simd::mul_add(block[c * kRows + r], partners[k], sums[r][k]);
    }
  }
}

// Fills the volume's rows top, top + step_y, ... of image n. `blocks` is room for those rows of `first`.
template <class A>
void correlate_rows(const Maps<const A>& first, const PaddedRows<A>& second, const Patch& patch, int64_t n,
                    int64_t top, Vec<A>* blocks, const Maps<A>& volume) {
  const int64_t side = patch.side(), width = first.width, channels = first.channels;
  const int64_t rows = lesser<int64_t>(kRows, ceil_div(first.height - top, patch.step_y));
  for (int64_t c = 0; c < channels; ++c) {
    for (int r = 0; r < kRows; ++r) {
      const A* row = first.at(n, c, top + lesser<int64_t>(r, rows - 1) * patch.step_y);
      for (int64_t x = 0; x < width; x += kLanes<A>)
        blocks[(x / kLanes<A> * channels + c) * kRows + r] = simd::load_up_to(row + x, width - x);
    }
  }
  // The block's row r meets the second map's row `y` at its displacement i - r.
  for (int64_t i = 0; i < side + rows - 1; ++i) {
    const int64_t y = top + patch.dy(i);
    for (int64_t x = 0; x < width; x += kLanes<A>) {
      for (int64_t j = 0; j < side; j += kColumns) {
        Vec<A> sums[kRows][kColumns] = {};
        if (is_within(y, first.height)) {
          const A* displaced[kColumns];
          for (int k = 0; k < kColumns; ++k)
            displaced[k] = second.at(n, y, x + second.bounded(patch.dx(j + k)));
          multiply(blocks + x / kLanes<A> * channels * kRows, displaced, channels, second.pitch(), sums);
        }
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) {
          if (r >= rows || !is_within(i - r, side)) continue;
          A* target = volume.at(n, patch.plane(i - r, j), top + r * patch.step_y, x);
#pragma GCC unroll 4
          for (int k = 0; k < kColumns; ++k) {
            if (j + k < side) simd::store_up_to(target + k * volume.channel_stride, width - x, sums[r][k]);
          }
        }
      }
    }
  }
}

// Fills row y of image n's gradient. `weights` is room for a row of every plane, and `offsets` for a number
// each.
template <class A>
void differentiate_row(const Maps<const A>& grad, const PaddedRows<A>& other, const Patch& patch,
                       bool of_second, int64_t n, int64_t y, A* weights, int64_t* offsets,
                       const Maps<A>& grad_map) {
  const int64_t width = grad.width, length = ceil_div(width, kLanes<A>) * kLanes<A>, pitch = other.pitch();
  const A* origin = other.at(n, y, 0);
  int64_t count = 0;
  for (int64_t i = 0; i < patch.side(); ++i) {
    const int64_t partner_y = y + patch.dy(i);
    if (!is_within(partner_y, grad.height)) continue;
    for (int64_t j = 0; j < patch.side(); ++j) {
      const int64_t dx = patch.dx(j), begin = greater<int64_t>(-dx, 0), end = lesser(width - dx, width);
      if (begin >= end) continue;
      const A* source = grad.at(n, patch.plane(i, j, of_second), of_second ? partner_y : y);
      A* row = weights + count * length;
      std::fill_n(row, length, A(0));
      std::copy_n(source + begin + (of_second ? dx : 0), end - begin, row + begin);
      offsets[count++] = other.at(n, partner_y, dx) - origin;
    }
  }
  for (int64_t c = 0; c < grad_map.channels; c += kGradientChannels) {
    for (int64_t x = 0; x < width; x += kLanes<A>) {
      Vec<A> sums[kGradientChannels] = {};
      for (int64_t d = 0; d < count; ++d) {
        const Vec<A> weight = simd::load(weights + d * length + x);
        const A* partners = origin + offsets[d] + c * pitch + x;
#pragma GCC unroll 8
        for (int k = 0; k < kGradientChannels; ++k)
          sums[k] = simd::mul_add(weight, simd::load(partners + k * pitch), sums[k]);
      }
#pragma GCC unroll 8
      for (int k = 0; k < kGradientChannels; ++k) {
        if (c + k < grad_map.channels) simd::store_up_to(grad_map.at(n, c + k, y, x), width - x, sums[k]);
      }
    }
  }
}

// How many rows are worth waking a thread for.
int64_t row_grain(const In& map, const Patch& patch) {
  return kProductsForAThread / (map.size[1] * map.size[3] * patch.side() * patch.side() + 1);
}

}  // namespace

void correlation(Context&, const In& first, const In& second, int64_t reach, int64_t step_y, int64_t step_x,
                 const Out& volume) {
  dispatch_wide(first.dtype, [&]<class A>(A) {
    const Patch patch = {reach, step_y, step_x};
    const auto maps = first.maps<A>();
    const auto target = volume.maps<A>();
    const PaddedRows<A> padded(second.maps<A>(), patch, 1);
    prefer_huge_pages(target.data, target.numel() * sizeof(A));
    const int64_t tops = ceil_div(maps.height, kRows * step_y) * step_y;  // In each image.
    parallel_for(maps.batch * tops, row_grain(first, patch) / kRows, [&](int64_t begin, int64_t end) {
      const Buffer<Vec<A>> blocks(ceil_div(maps.width, kLanes<A>) * maps.channels * kRows);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t top = task % tops / step_y * kRows * step_y + task % step_y;
        if (top < maps.height) correlate_rows(maps, padded, patch, task / tops, top, blocks.data(), target);
      }
    });
  });
}

void correlation_backward(Context&, const In& grad, const In& other, int64_t reach, int64_t step_y,
                          int64_t step_x, bool of_second, const Out& grad_map) {
  dispatch_wide(grad.dtype, [&]<class A>(A) {
    const Patch patch = {reach, step_y, step_x};
    const auto planes = grad.maps<A>();
    const auto target = grad_map.maps<A>();
    const PaddedRows<A> padded(other.maps<A>(), patch, kGradientChannels);
    parallel_for(target.batch * target.height, row_grain(other, patch), [&](int64_t begin, int64_t end) {
      const Buffer<A> weights(planes.channels * (planes.width + kLanes<A>));
      const Buffer<int64_t> offsets(planes.channels);
      for (int64_t row = begin; row < end; ++row) {
        differentiate_row(planes, padded, patch, of_second, row / target.height, row % target.height,
                          weights.data(), offsets.data(), target);
      }
    });
  });
}

}  // namespace mmf
