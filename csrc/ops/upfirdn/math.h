// Both ops are a chain of passes, each an upsampling, a filter and a downsampling. A task takes one tile of
// the output through the whole chain, between two small buffers, so no intermediate map is ever whole. A pass
// reads only the taps that meet a sample, and computes only the pixels that are kept.
#pragma once

#include <mmf/tensor.h>

#include "../bias_lrelu/math.h"

namespace mmf {

constexpr int kMaxPasses = 4;  // Two separable filters.
constexpr int kRun = 4;        // Rows that are summed together.

struct Point {
  int x, y;

  MMF_INLINE int64_t area() const { return int64_t(x) * y; }
};

// The first sample that a pixel reads and its tap. The next sample's tap is `up` further on.
struct Window {
  int sample, tap;
};

// Pixel i is the sum over t of filter[t] * upsampled[i * down - pad + t].
struct Axis {
  int taps = 1, up = 1, down = 1, pad = 0;

  // The first sample that a pixel reads. It may lie in the padding.
  MMF_INLINE int first_sample(int pixel) const {
    const int position = pixel * down - pad;
    return position > 0 ? (position + up - 1) / up : position / up;
  }

  // For a tile whose samples start at `origin`.
  MMF_INLINE Window window(int pixel, int origin) const {
    const int sample = first_sample(pixel);
    return {sample - origin, sample * up - (pixel * down - pad)};
  }

  // The most samples that so many neighbouring pixels read.
  int64_t reach(int64_t pixels) const { return ((pixels - 1) * down + taps - 1) / up + 1; }
};

// Rows that lie `up` apart meet the same taps, so a pass goes through them in runs of up to kRun.
struct Run {
  int row, count;
};

template <class A>
struct Pass {
  Axis x, y;
  const A* filter;
  int step;  // From tap to tap in memory: -1 where the filter is turned round.
  A gain;

  MMF_INLINE Point source_of(Point origin) const {
    return {x.first_sample(origin.x), y.first_sample(origin.y)};
  }

  MMF_INLINE int runs(int rows) const { return (rows + y.up * kRun - 1) / (y.up * kRun) * y.up; }

  // One of the last may be empty.
  MMF_INLINE Run run(int index, int rows) const {
    const int row = index / y.up * y.up * kRun + index % y.up;
    return {row, row < rows ? lesser(kRun, (rows - row + y.up - 1) / y.up) : 0};
  }

  // Adds up one column of a run, from a tile of that width. Sums beyond its count repeat the first.
  template <class V, class MulAdd>
  MMF_INLINE void sum(const V* tile, int width, Window across, Window along, int count, V (&sums)[kRun],
                      const MulAdd& mul_add) const {
    int offsets[kRun];
    for (int k = 0; k < kRun; ++k) offsets[k] = k < count ? k * y.down * width : 0;
    int row = along.sample * width + across.sample;
    for (int i = along.tap; i < y.taps; i += y.up, row += width) {
      for (int j = across.tap, at = row; j < x.taps; j += x.up, ++at) {
        const A weight = filter[(i * x.taps + j) * step];
        for (int k = 0; k < kRun; ++k) mul_add(sums[k], weight, tile[at + offsets[k]]);
      }
    }
  }
};

template <class A>
struct Chain {
  Pass<A> passes[kMaxPasses];
  int count = 0;
  const A* bias = nullptr;  // Added to the input, but not to its padding.
  int rectified = -1;       // The pass that `rectifier` follows.
  Rectifier<A> rectifier = {};

  void add(const In& filter, const Ints& up, const Ints& down, const Ints& pads, bool flip, double gain) {
    const Axis x{int(filter.size[filter.dim - 1]), int(up[0]), int(down[0]), int(pads[0])};
    const Axis y{int(filter.size[0]), int(up[1]), int(down[1]), int(pads[2])};
    const A* first = filter.data<A>() + (flip ? 0 : filter.numel - 1);
    const int step = flip ? 1 : -1;
    if (filter.dim == 1) passes[count++] = {x, Axis{}, first, step, 1};
    passes[count++] = {filter.dim == 1 ? Axis{} : x, y, first, step, A(gain)};
  }

  // Where the tile that each pass reads starts, and then the output's.
  MMF_INLINE void trace_back(Point corner, Point (&origins)[kMaxPasses + 1]) const {
    origins[count] = corner;
    for (int i = count - 1; i >= 0; --i) origins[i] = passes[i].source_of(origins[i + 1]);
  }
};

// How the output is cut up. Pass i reads buffer i % 2.
struct Tiling {
  Point sizes[kMaxPasses + 1];  // Of the tile that each pass reads, and then of the output's.
  Point tiles;
  int64_t room[2] = {};  // The pixels in each buffer.

  // Halves the largest tile until the buffers hold at most `budget` pixels. A filter that is too large for
  // that gets a few times what one pixel needs.
  template <class A>
  Tiling(const Chain<A>& chain, const TensorView& output, Point largest, int64_t budget) {
    const int64_t least = measure(chain, {1, 1});
    require(least <= INT32_MAX / 4, "one output pixel needs ", least, " others, which is too many");
    if (least > budget / 2) budget = 4 * least;
    for (Point limit = largest;; (limit.x > 2 * limit.y || limit.y == 1 ? limit.x : limit.y) /= 2) {
      tiles = {int(ceil_div(output.size[3], limit.x)), int(ceil_div(output.size[2], limit.y))};
      const Point even{int(ceil_div(output.size[3], tiles.x)), int(ceil_div(output.size[2], tiles.y))};
      if (measure(chain, even) <= budget) break;
    }
  }

  MMF_INLINE int64_t pixels() const { return room[0] + room[1]; }

  MMF_INLINE Point corner(int64_t tile, Point size) const {
    return {int(tile % tiles.x) * size.x, int(tile / tiles.x) * size.y};
  }

 private:
  template <class A>
  int64_t measure(const Chain<A>& chain, Point tile) {
    sizes[chain.count] = tile;
    room[0] = room[1] = 0;
    for (int i = chain.count - 1; i >= 0; --i) {
      sizes[i] = {int(chain.passes[i].x.reach(sizes[i + 1].x)), int(chain.passes[i].y.reach(sizes[i + 1].y))};
      room[i % 2] = greater(room[i % 2], sizes[i].area());
    }
    return pixels();
  }
};

// Each device defines these.
void run_chain(Context&, const Chain<float>&, const In& input, const Out& output);
void run_chain(Context&, const Chain<double>&, const In& input, const Out& output);

}  // namespace mmf
