// Doubling under a 4 x 4 filter, as StyleGAN2 does forwards and backwards. A pixel has only four taps, so
// writing it is most of the work. A tile therefore holds one plane, whose rows go straight to the output.
#pragma once

#include <mmf/memory.h>
#include <mmf/simd_lists.h>
#include <mmf/simd_tail.h>

#include <algorithm>

#include "math.h"

namespace mmf {

template <class A>
class DoublingWorker {
  using V = simd::Vec<A>;
  static constexpr int kLanes = simd::kLanes<A>, kStep = 2 * kLanes, kRowsAhead = 6;

 public:
  static constexpr int kChannels = 1;
  static constexpr Point kLargestTile{512, 64};
  static constexpr int64_t kBudget = 6 << 10, kGrain = 1 << 15;

  static bool suits(const Chain<A>& chain, const In& input, const Out& output) {
    const auto doubles = [](const Axis& axis) { return axis.taps == 4 && axis.up == 2 && axis.down == 1; };
    return chain.count == 1 && doubles(chain.passes[0].x) && doubles(chain.passes[0].y) &&
           input.stride[3] == 1 && output.stride[3] == 1 && input.size[3] >= kLanes;
  }

  // The last vector of a row reads past it.
  DoublingWorker(const Chain<A>& chain, const Tiling& tiling)
      : pass_(chain.passes[0]),
        read_(tiling.sizes[0]),
        written_(tiling.sizes[1]),
        tile_(read_.area() + 2 * kLanes) {}

  // A chain of one pass has no bias.
  template <class T>
  void run(const Maps<const T>& input, const Maps<T>& output, int64_t n, int64_t channel, Point corner,
           const A*) {
    const Point origin = pass_.source_of(corner);
    read_tile(input, input.at(n, channel), origin);
    const int width = lesser<int64_t>(written_.x, output.width - corner.x);
    const int height = lesser<int64_t>(written_.y, output.height - corner.y);
    T* const target = output.at(n, channel, corner.y, corner.x);
    const int whole = width / kStep * kStep, last = greater(width - kStep, 0);
    write(origin, corner, {whole, height}, target, output.row_stride);
    if (whole < width)  // The last columns overlap those before.
      write(origin, {corner.x + last, corner.y}, {width - last, height}, target + last, output.row_stride);
  }

 private:
  // Every second pixel of two rows that read the same samples. The upper one starts at tap 1, and the lower
  // at 0.
  class Phase {
   public:
    Phase(const Pass<A>& pass, Window across) : first_(across.sample) {
      for (int i = 0; i < 8; ++i)
        weights_[i / 2][i % 2] = simd::broadcast(pass.filter[(across.tap + 2 * i) * pass.step]);
    }

    MMF_INLINE void sum(const A* samples, int pitch, V (&sums)[2]) const {
      sums[0] = sums[1] = V{};
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const V values = simd::load(samples + first_ + i / 2 * pitch + i % 2);
        for (int row = 0; row < 2; ++row)
          sums[row] = simd::mul_add(weights_[1 - row + i / 2 * 2][i % 2], values, sums[row]);
      }
    }

   private:
    int first_;
    V weights_[4][2];
  };

  template <class T>
  [[gnu::noinline]] void write(Point origin, Point corner, Point size, T* target, int64_t pitch) const {
    const Phase even(pass_, pass_.x.window(corner.x, origin.x)),
        odd(pass_, pass_.x.window(corner.x + 1, origin.x));
    const auto lanes = simd::lane_numbers<Bits<A>>(), in_turns = lanes / 2 + lanes % 2 * kLanes;
    const A gain = pass_.gain, *samples = tile_.data();
    const int source_pitch = read_.x;
    for (int y = pass_.y.window(corner.y, origin.y).tap - 1; y < size.y; y += 2, samples += source_pitch) {
      for (int x = 0; x < size.x; x += kStep) {
        // The processor does not foresee two rows that are written in turns.
        for (int row = y + kRowsAhead; row < y + kRowsAhead + 2; ++row) {
          for (int i = 0; i < kStep; i += kCacheLine / sizeof(T))
            __builtin_prefetch(target + row * pitch + x + i, 1);
        }
        V evens[2], odds[2];
        even.sum(samples + x / 2, source_pitch, evens), odd.sum(samples + x / 2, source_pitch, odds);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
          const int row = y + i / 2, first = x + i % 2 * kLanes;
          const V pixels =
              simd::shuffle(gain * evens[i / 2], gain * odds[i / 2], in_turns + i % 2 * kLanes / 2);
          if (row >= 0 && row < size.y)
            simd::store_up_to(target + row * pitch + first, size.x - first, pixels);
        }
      }
    }
  }

  template <class T>
  void read_tile(const Maps<const T>& maps, const T* plane, Point origin) {
    const int begin = clamp(-origin.x, 0, read_.x),
              end = clamp<int64_t>(maps.width - origin.x, begin, read_.x);
    std::fill(tile_.begin(), tile_.end(), A(0));
    for (int row = greater(-origin.y, 0);
         begin < end && row < lesser<int64_t>(read_.y, maps.height - origin.y); ++row) {
      const int64_t first = (origin.y + row) * maps.row_stride + origin.x;
      std::copy(plane + (first + begin), plane + (first + end), &tile_[row * read_.x + begin]);
    }
  }

  const Pass<A> pass_;
  const Point read_, written_;
  std::vector<A> tile_;
};

}  // namespace mmf
