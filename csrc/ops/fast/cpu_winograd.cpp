// Summing over the channels makes each of the 36 points a matrix product: tiles x channels, times channels x
// filters. Tiles go through in blocks, so that their points never leave the cache.
#include <mmf/memory.h>
#include <mmf/tensor.h>
#include <mmf/threads.h>

#include <algorithm>

#include "winograd.h"

namespace mmf {
namespace {

using namespace minimal_filtering;
using Vector = simd::Vec<float>;

constexpr int kLanes = simd::kLanes<float>;
// A product keeps kRows x kPanel sums in registers.
constexpr int kRows = kLanes == 16 ? 8 : 6, kVectors = 2, kPanel = kVectors * kLanes;
constexpr int64_t kBlock = 48;  // Tiles. A multiple of kRows.

// A matrix for each point. Products read whole groups of rows, so the spare ones need clearing.
class Points {
 public:
  Points(int64_t rows, int64_t columns)
      // The spare line keeps rows and points from sharing a set of the cache.
      : row_stride(columns + (columns > kPanel ? kCacheLine / sizeof(float) : 0)),
        point_stride(ceil_div(rows, kRows) * kRows * row_stride + kCacheLine / sizeof(float)),
        values_(kPoints * point_stride) {}

  void clear() const { std::fill_n(values_.data(), kPoints * point_stride, 0.f); }

  float* at(int point, int64_t row = 0, int64_t column = 0) const {
    return &values_[point * point_stride + row * row_stride + column];
  }
  // For `transform`, over one vector of each point.
  auto reader(int64_t row, int64_t column) const {
    return [first = at(0, row, column), step = point_stride](int y, int x) {
      return simd::load(first + (y * kPatch + x) * step);
    };
  }
  auto writer(int64_t row, int64_t column) const {
    return [first = at(0, row, column), step = point_stride](int y, int x, Vector value) {
      simd::store(first + (y * kPatch + x) * step, value);
    };
  }

  const int64_t row_stride, point_stride;

 private:
  Buffer<float> values_;
};

// The tiles of a batch, numbered row by row and image by image.
struct Tiling {
  int64_t across, down, count;

  explicit Tiling(const Maps<const float>& maps)
      : across(ceil_div(maps.width, kTile)),
        down(ceil_div(maps.height, kTile)),
        count(maps.batch * down * across) {}

  // The pixels of a tile with a `margin` around it. Those beyond the maps' edge are `outside`.
  template <int kMargin, class T>
  auto pixels(const Maps<T>& maps, int64_t tile, T* outside) const {
    constexpr int kSide = kTile + 2 * kMargin;
    const int64_t image = tile / (down * across), top = tile / across % down * kTile,
                  left = tile % across * kTile;
    std::array<std::array<T*, kSide>, kSide> found;
    for (int i = 0; i < kSide; ++i) {
      for (int j = 0; j < kSide; ++j) {
        const int64_t y = top + i - kMargin, x = left + j - kMargin;
        found[i][j] =
            y >= 0 && y < maps.height && x >= 0 && x < maps.width ? maps.at(image, 0, y, x) : outside;
      }
    }
    return found;
  }
};

// Takes a square of pixels to the points. target(channel) gives the writer for a vector of channels.
template <const auto& M, class Pixels, class Target>
MMF_INLINE void to_points(const Pixels& pixels, int64_t channels, const Target& target) {
  for (int64_t c = 0; c < channels; c += kLanes) {
    transform<M>([&](int y, int x) { return simd::load(pixels[y][x] + c); }, target(c));
  }
}

// Bit kPatch * y + x is set if the tile's output (y, x) sees only zeros, as in an image's padding. It must be
// exact, or a norm over each pixel's channels would magnify the rounding errors of its neighbours.
template <class Pixels>
uint64_t blank_outputs(const Pixels& patch, int64_t channels) {
  uint64_t blank = 0;
  for (int point = 0; point < kPoints; ++point) {
    const float* pixel = patch[point / kPatch][point % kPatch];
    int64_t c = 0;
    while (c < channels && !simd::any(simd::load(pixel + c) != 0)) c += kLanes;
    blank |= uint64_t(c == channels) << point;
  }
  blank &= blank >> 1 & blank >> 2;
  return blank & blank >> kPatch & blank >> 2 * kPatch;
}

// sums (kRows x kPanel) = left (kRows x depth) times right (depth x kPanel), or += with kAdds. The rows of
// `sums` and `right` are adjacent.
template <bool kAdds>
MMF_INLINE void multiply(const float* left, int64_t row_step, int64_t depth_step, const float* right,
                         int64_t depth, float* sums) {
  Vector held[kRows][kVectors] = {};
  for (int64_t i = 0; i < depth; ++i, left += depth_step, right += kPanel) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const Vector factor = simd::broadcast(left[r * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        held[r][v] = simd::mul_add(factor, simd::load(right + v * kLanes), held[r][v]);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* target = sums + r * kPanel + v * kLanes;
      simd::store(target, kAdds ? simd::load(target) + held[r][v] : held[r][v]);
    }
  }
}

// A rows x filters matrix for each point, kept as panels of kPanel filters, one below the other.
class Panels {
 public:
  Panels(int64_t rows, int64_t filters)
      : rows_(ceil_div(rows, kRows) * kRows), points_(ceil_div(filters, kPanel) * rows_, kPanel) {
    if (filters % kPanel) clear();  // Products also read the rest of the last panel.
  }

  void clear() const { points_.clear(); }
  float* at(int point, int64_t row, int64_t filter) const { return points_.at(point, below(row, filter)); }
  auto reader(int64_t row, int64_t filter) const {
    return points_.reader(below(row, filter), filter % kPanel);
  }
  auto writer(int64_t row, int64_t filter) const {
    return points_.writer(below(row, filter), filter % kPanel);
  }

 private:
  int64_t below(int64_t row, int64_t filter) const { return filter / kPanel * rows_ + row; }

  int64_t rows_;
  Points points_;
};

void transform_filters(const Maps<const float>& weight, const Panels& filters) {
  parallel_for(weight.batch / kLanes, 1, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin * kLanes; k < end * kLanes; k += kLanes) {
      for (int64_t c = 0; c < weight.channels; ++c) {
        const auto gather = [&](int y, int x) {
          Vector taps;
          for (int lane = 0; lane < kLanes; ++lane) taps[lane] = *weight.at(k + lane, c, y, x);
          return taps;
        };
        transform<kFromFilter>(gather, filters.writer(c, k));
      }
    }
  });
}

void require_fitting(const TensorView& maps) {
  require(maps.stride[1] == 1 && maps.size[1] % kLanes == 0,
          "winograd needs whole vectors of adjacent channels");
}

}  // namespace

void winograd(Context&, const In& input, const In& weight, const In& bias, const Out& output) {
  require_fitting(input);
  require_fitting(output);
  const auto source = input.maps<float>();
  const auto target = output.maps<float>();
  const int64_t channels = source.channels, count = target.channels;
  const std::vector<float> zeros(greater(channels, count));
  const float* shifts = bias ? bias.data<float>() : zeros.data();
  prefer_huge_pages(target.data, target.numel() * sizeof(float));
  const Panels filters(channels, count);
  transform_filters(weight.maps<float>(), filters);

  const Tiling tiling(source);
  parallel_for(tiling.count, 2 * kRows, [&](int64_t begin, int64_t end) {
    const Points patches(kBlock, channels), sums(kBlock, kPanel);
    std::vector<float> discarded(count);
    std::array<std::array<float*, kTile>, kTile> tiles[kBlock];
    uint64_t blanks[kBlock];
    patches.clear();
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t size = lesser(kBlock, end - first);
      for (int64_t t = 0; t < size; ++t) {
        const auto patch = tiling.pixels<1>(source, first + t, zeros.data());
        to_points<kFromPatch>(patch, channels, [&](int64_t c) { return patches.writer(t, c); });
        blanks[t] = blank_outputs(patch, channels);
        tiles[t] = tiling.pixels<0>(target, first + t, discarded.data());
      }
      for (int64_t panel = 0; panel < count; panel += kPanel) {
        for (int point = 0; point < kPoints; ++point) {
          for (int64_t t = 0; t < size; t += kRows) {
            multiply<false>(patches.at(point, t), patches.row_stride, 1, filters.at(point, 0, panel),
                            channels, sums.at(point, t));
          }
        }
        for (int64_t t = 0; t < size; ++t) {
          for (int64_t k = panel; k < lesser(panel + kPanel, count); k += kLanes) {
            const Vector shift = simd::load(shifts + k);
            transform<kToTile>(sums.reader(t, k - panel), [&](int y, int x, Vector value) {
              simd::store(tiles[t][y][x] + k, value + shift);
            });
          }
        }
      }
      for (int64_t t = 0; t < size; ++t) {
        for (int y = 0; y < kTile && blanks[t]; ++y) {
          for (int x = 0; x < kTile; ++x) {
            if (blanks[t] >> (kPatch * y + x) & 1) std::copy_n(shifts, count, tiles[t][y][x]);
          }
        }
      }
    }
  });
}

// At each point it is the patches' transpose times the gradient's tiles.
void winograd_weight_gradient(Context&, const In& input, const In& grad, const Out& grad_weight) {
  constexpr int64_t kLongBlock = 2 * kBlock;  // Each block passes over all the sums.
  require_fitting(input);
  require_fitting(grad);
  const auto source = input.maps<float>(), grads = grad.maps<float>();
  const int64_t channels = source.channels, count = grads.channels;
  const std::vector<float> zeros(greater(channels, count));
  const Points patches(kLongBlock, channels + kRows);
  const Panels tiles(kLongBlock, count), sums(channels, count);
  patches.clear();
  sums.clear();

  const Tiling tiling(source);
  for (int64_t first = 0; first < tiling.count; first += kLongBlock) {
    const int64_t size = lesser(kLongBlock, tiling.count - first);
    parallel_for(size, 2 * kRows, [&](int64_t begin, int64_t end) {
      for (int64_t t = begin; t < end; ++t) {
        to_points<kFromPatch>(tiling.pixels<1>(source, first + t, zeros.data()), channels,
                              [&](int64_t c) { return patches.writer(t, c); });
        to_points<kFromTile>(tiling.pixels<0>(grads, first + t, zeros.data()), count,
                             [&](int64_t k) { return tiles.writer(t, k); });
      }
    });
    parallel_for(kPoints, 1, [&](int64_t begin, int64_t end) {
      for (int point = begin; point < end; ++point) {
        for (int64_t panel = 0; panel < count; panel += kPanel) {
          for (int64_t c = 0; c < channels; c += kRows) {
            multiply<true>(patches.at(point, 0, c), 1, patches.row_stride, tiles.at(point, 0, panel), size,
                           sums.at(point, c, panel));
          }
        }
      }
    });
  }

  const auto target = grad_weight.maps<float>();
  parallel_for(count / kLanes, 1, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin * kLanes; k < end * kLanes; k += kLanes) {
      for (int64_t c = 0; c < channels; ++c) {
        transform<kToFilter>(sums.reader(c, k), [&](int y, int x, Vector taps) {
          for (int lane = 0; lane < kLanes; ++lane) *target.at(k + lane, c, y, x) = taps[lane];
        });
      }
    }
  });
}

}  // namespace mmf
