// A task is a band of rows, for one group of one image. It reorders the band's masks once and then walks the
// blocks of channels. Subpixels go four at a time, so that each load of a tap feeds four sums.
#include <mmf/channel_block.h>
#include <mmf/simd_math.h>
#include <mmf/threads.h>

#include <algorithm>
#include <array>
#include <vector>

#include "math.h"

namespace mmf {
namespace {

constexpr int kQuad = 4;
constexpr int64_t kBandRows = 8;
constexpr int64_t kScatterBandRows = 20;  // Taller, as it also reads the gradient of the rows around it.
constexpr int64_t kDotBlocks = 8;         // Blocks of channels whose products share one sum across lanes.

struct Band {
  int64_t image, group, top, bottom;

  // The channels of `maps` that belong to this group, as a batch of one.
  template <class T>
  Maps<T> part_of(Maps<T> maps, const CarafeShape& shape) const {
    maps.channels /= shape.groups;
    maps.data = maps.at(image, group * maps.channels);
    return maps;
  }
};

// Gives each thread a worker from make_worker(), and calls that with each of its bands.
template <class MakeWorker>
void for_each_band(const CarafeShape& shape, int64_t rows, const MakeWorker& make_worker) {
  const int64_t bands = ceil_div(shape.height, rows);
  parallel_for(shape.batch * shape.groups * bands, 1, [&](int64_t begin, int64_t end) {
    auto worker = make_worker();
    for (int64_t task = begin; task < end; ++task) {
      const int64_t top = task % bands * shape.height / bands,
                    bottom = (task % bands + 1) * shape.height / bands;
      worker(Band{task / bands / shape.groups, task / bands % shape.groups, top, bottom});
    }
  });
}

int64_t quads_of(const CarafeShape& shape) { return ceil_div(int64_t(shape.scale) * shape.scale, kQuad); }

// A band's masks, ordered by row, column, quad, tap and subpixel. Padding makes the taps even in number.
template <class A>
struct Weights {
  CarafeShape shape;
  int64_t quad_size, pixel_size;
  std::vector<A> values;

  Weights(const CarafeShape& shape, int64_t rows)
      : shape(shape),
        quad_size((shape.taps() + 1) * kQuad),
        pixel_size(quads_of(shape) * quad_size),
        values(lesser(rows, shape.height) * shape.width * pixel_size) {}

  A* at(int64_t row, int64_t quad) { return &values[row * shape.width * pixel_size + quad * quad_size]; }

  // Copies rows [top, bottom): from the masks if M is const, else into them.
  template <class M>
  void copy(const Maps<M>& masks, int64_t top, int64_t bottom) {
    const int64_t scale = shape.scale, step = scale * masks.column_stride;
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t tap = 0; tap < shape.taps(); ++tap) {
        for (int64_t i = 0; i < scale * scale; ++i) {
          M* mask = masks.at(0, tap, y * scale + i / scale, i % scale);
          A* value = at(y - top, i / kQuad) + tap * kQuad + i % kQuad;
          for (int64_t x = 0; x < shape.width; ++x) {
            if constexpr (std::is_const_v<M>) {
              value[x * pixel_size] = mask[x * step];
            } else {
              mask[x * step] = value[x * pixel_size];
            }
          }
        }
      }
    }
  }
};

// One block of channels of a band, with the margin that its taps reach.
template <class P>
struct Window {
  CarafeShape shape;
  int64_t pitch;
  std::vector<P> pixels;
  std::vector<int64_t> taps;  // Offsets from a pixel's first tap, padded as the weights are.

  Window(const CarafeShape& shape, int64_t rows)
      : shape(shape),
        pitch(shape.width + shape.side - 1),
        pixels((lesser(rows, shape.height) + shape.side - 1) * pitch),
        taps(shape.taps() + 1) {
    for (int tap = 0; tap < shape.taps(); ++tap) taps[tap] = tap / shape.side * pitch + tap % shape.side;
  }

  P* row(int64_t index) { return &pixels[index * pitch]; }

  template <class T>
  void load(const Maps<const T>& features, int64_t channel, const Band& band) {
    for (int64_t y = band.top - shape.radius(); y < band.bottom + shape.radius(); ++y) {
      P* target = row(y - band.top + shape.radius()) + shape.radius();
      if (shape.holds(y, 0)) {
        pack(row_strip<P>(features, 0, channel, y, 0, shape.width), target);
      } else {
        std::fill_n(target, shape.width, P{});
      }
    }
  }
};

// The subpixels of one row of pixels, for one block of channels. Spare rows fill up the last quad.
template <class P>
struct Subpixels {
  int64_t scale, pitch;
  std::vector<P> pixels;

  explicit Subpixels(const CarafeShape& shape)
      : scale(shape.scale),
        pitch(shape.width * scale),
        pixels(ceil_div(quads_of(shape) * kQuad, scale) * pitch) {}

  // Where a quad's subpixels lie for the first pixel; each further pixel moves them by `scale`.
  std::array<int64_t, kQuad> offsets(int64_t quad) const {
    std::array<int64_t, kQuad> found;
    for (int64_t i = 0; i < kQuad; ++i)
      found[i] = (quad * kQuad + i) / scale * pitch + (quad * kQuad + i) % scale;
    return found;
  }

  template <class T>
  void load(const Maps<const T>& maps, int64_t channel, int64_t y) {
    for (int64_t i = 0; i < scale; ++i) {
      pack(row_strip<P>(maps, 0, channel, y * scale + i, 0, pitch), &pixels[i * pitch]);
    }
  }

  template <class T>
  void store(const Maps<T>& maps, int64_t channel, int64_t y) const {
    for (int64_t i = 0; i < scale; ++i) {
      unpack(&pixels[i * pitch], row_strip<P>(maps, 0, channel, y * scale + i, 0, pitch));
    }
  }
};

// The three inner loops each take one row. They depend on the accumulation type alone.

template <class A, class P>
void gather_row(Window<P>& window, Weights<A>& weights, int64_t row, Subpixels<P>& output) {
  const CarafeShape shape = window.shape;
  const int64_t* taps = window.taps.data();
  for (int64_t quad = 0; quad < quads_of(shape); ++quad) {
    const auto offsets = output.offsets(quad);
    for (int64_t x = 0; x < shape.width; ++x) {
      const P* corner = window.row(row) + x;
      const A* weight = weights.at(row, quad) + x * weights.pixel_size;
      typename P::Part sums[kQuad][P::kParts] = {};
      for (int64_t tap = 0; tap < shape.taps(); ++tap, weight += kQuad) {
        for (int part = 0; part < P::kParts; ++part) {
          const auto value = corner[taps[tap]].parts[part];
          for (int i = 0; i < kQuad; ++i) {
            sums[i][part] = simd::mul_add(simd::broadcast(weight[i]), value, sums[i][part]);
          }
        }
      }
      for (int i = 0; i < kQuad; ++i) {
        P& target = output.pixels[x * shape.scale + offsets[i]];
        for (int part = 0; part < P::kParts; ++part) target.parts[part] = sums[i][part];
      }
    }
  }
}

// Adds to taps [first_tap, last_tap), whose corner is in row `sum_row`. That may be above the window.
template <class A, class P>
void scatter_row(const Subpixels<P>& grad, Weights<A>& weights, int64_t row, int64_t first_tap,
                 int64_t last_tap, Window<P>& sums, int64_t sum_row) {
  const CarafeShape shape = sums.shape;
  const int64_t* taps = sums.taps.data();
  P* pixels = sums.pixels.data();
  for (int64_t quad = 0; quad < quads_of(shape); ++quad) {
    const auto offsets = grad.offsets(quad);
    for (int64_t x = 0; x < shape.width; ++x) {
      const A* weight = weights.at(row, quad) + x * weights.pixel_size;
      const int64_t corner = sum_row * sums.pitch + x;
      typename P::Part shares[kQuad][P::kParts];
      for (int i = 0; i < kQuad; ++i) {
        const P& source = grad.pixels[x * shape.scale + offsets[i]];
        for (int part = 0; part < P::kParts; ++part) shares[i][part] = source.parts[part];
      }
      for (int64_t tap = first_tap; tap < last_tap; ++tap) {
        typename P::Part factors[kQuad];
        for (int i = 0; i < kQuad; ++i) factors[i] = simd::broadcast(weight[tap * kQuad + i]);
        P& target = pixels[corner + taps[tap]];
        for (int part = 0; part < P::kParts; ++part) {
          auto sum = target.parts[part];
          for (int i = 0; i < kQuad; ++i) sum = simd::mul_add(factors[i], shares[i][part], sum);
          target.parts[part] = sum;
        }
      }
    }
  }
}

// Adds the products of taps and subpixels over some blocks of channels, two taps at a time.
template <class A, class P>
void dot_row(std::vector<Window<P>>& windows, const std::vector<Subpixels<P>>& grads, int64_t blocks,
             int64_t row, Weights<A>& sums) {
  constexpr int kLanes = simd::kLanes<A>;
  const CarafeShape shape = sums.shape;
  const int64_t* taps = windows[0].taps.data();
  for (int64_t quad = 0; quad < quads_of(shape); ++quad) {
    const auto offsets = grads[0].offsets(quad);
    for (int64_t x = 0; x < shape.width; ++x) {
      const P* corners[kDotBlocks];
      P shares[kDotBlocks][kQuad];
      for (int64_t block = 0; block < blocks; ++block) {
        corners[block] = windows[block].row(row) + x;
        for (int i = 0; i < kQuad; ++i) {
          const P& source = grads[block].pixels[x * shape.scale + offsets[i]];
          for (int part = 0; part < P::kParts; ++part) shares[block][i].parts[part] = source.parts[part];
        }
      }
      A* sum = sums.at(row, quad) + x * sums.pixel_size;
      for (int64_t tap = 0; tap < shape.taps(); tap += 2) {
        simd::Vec<A> products[2 * kQuad] = {};
        for (int64_t block = 0; block < blocks; ++block) {
          for (int part = 0; part < P::kParts; ++part) {
            for (int i = 0; i < 2 * kQuad; ++i) {
              products[i] = simd::mul_add(corners[block][taps[tap + i / kQuad]].parts[part],
                                          shares[block][i % kQuad].parts[part], products[i]);
            }
          }
        }
        constexpr int kAtOnce = std::min(kLanes, 2 * kQuad);
        for (int first = 0; first < 2 * kQuad; first += kAtOnce, sum += kAtOnce) {
          simd::Vec<A> square[kLanes] = {};
          for (int i = 0; i < kAtOnce; ++i) square[i] = products[first + i];
          const auto totals = simd::sum_each(square);
          for (int i = 0; i < kAtOnce; ++i) sum[i] += totals[i];
        }
      }
    }
  }
}

template <class T, class A = Acc<T>, class P = Pixel<A>>
void forward(const CarafeShape& shape, const Maps<const T>& features, const Maps<const A>& masks,
             const Maps<T>& output) {
  prefer_huge_pages(output.data, output.numel() * sizeof(T));
  for_each_band(shape, kBandRows, [&] {
    return [&, weights = Weights<A>(shape, kBandRows), window = Window<P>(shape, kBandRows),
            subpixels = Subpixels<P>(shape)](const Band& band) mutable {
      weights.copy(band.part_of(masks, shape), band.top, band.bottom);
      for (int64_t channel = 0; channel < shape.group_channels; channel += P::kChannels) {
        window.load(band.part_of(features, shape), channel, band);
        for (int64_t y = band.top; y < band.bottom; ++y) {
          gather_row(window, weights, y - band.top, subpixels);
          subpixels.store(band.part_of(output, shape), channel, y);
        }
      }
    };
  });
}

template <class T, class A = Acc<T>, class P = Pixel<A>>
void features_gradient(const CarafeShape& shape, const Maps<const T>& grad, const Maps<const A>& masks,
                       const Maps<T>& result) {
  prefer_huge_pages(result.data, result.numel() * sizeof(T));
  const int64_t side = shape.side, radius = shape.radius();
  for_each_band(shape, kScatterBandRows, [&] {
    return [&, weights = Weights<A>(shape, kScatterBandRows + 2 * radius),
            sums = Window<P>(shape, kScatterBandRows),
            subpixels = Subpixels<P>(shape)](const Band& band) mutable {
      const int64_t top = greater<int64_t>(band.top - radius, 0),
                    bottom = lesser(band.bottom + radius, shape.height);
      weights.copy(band.part_of(masks, shape), top, bottom);
      for (int64_t channel = 0; channel < shape.group_channels; channel += P::kChannels) {
        std::fill_n(sums.row(0), (band.bottom - band.top) * sums.pitch, P{});
        for (int64_t y = top; y < bottom; ++y) {
          const int64_t corner = y - radius - band.top;
          const int64_t first = greater<int64_t>(-corner, 0),
                        last = lesser(band.bottom - band.top - corner, side);
          subpixels.load(band.part_of(grad, shape), channel, y);
          scatter_row(subpixels, weights, y - top, first * side, last * side, sums, corner);
        }
        for (int64_t y = band.top; y < band.bottom; ++y) {
          unpack(sums.row(y - band.top) + radius,
                 row_strip<P>(band.part_of(result, shape), 0, channel, y, 0, shape.width));
        }
      }
    };
  });
}

template <class T, class A = Acc<T>, class P = Pixel<A>>
void masks_gradient(const CarafeShape& shape, const Maps<const T>& grad, const Maps<const T>& features,
                    const Maps<A>& result) {
  prefer_huge_pages(result.data, result.numel() * sizeof(A));
  const int64_t all_blocks = ceil_div(shape.group_channels, P::kChannels),
                held = lesser(all_blocks, kDotBlocks);
  for_each_band(shape, kBandRows, [&] {
    return [&, sums = Weights<A>(shape, kBandRows), windows = std::vector(held, Window<P>(shape, kBandRows)),
            grads = std::vector(held, Subpixels<P>(shape))](const Band& band) mutable {
      std::fill(sums.values.begin(), sums.values.end(), A(0));
      for (int64_t first = 0; first < all_blocks; first += held) {
        const int64_t blocks = lesser(all_blocks - first, held);
        for (int64_t i = 0; i < blocks; ++i) {
          windows[i].load(band.part_of(features, shape), (first + i) * P::kChannels, band);
        }
        for (int64_t y = band.top; y < band.bottom; ++y) {
          for (int64_t i = 0; i < blocks; ++i) {
            grads[i].load(band.part_of(grad, shape), (first + i) * P::kChannels, y);
          }
          dot_row(windows, grads, blocks, y - band.top, sums);
        }
      }
      sums.copy(band.part_of(result, shape), band.top, band.bottom);
    };
  });
}

}  // namespace

void carafe(Context&, const In& features, const In& masks, int64_t side, const Out& output) {
  dispatch(features.dtype, [&](auto zero) {
    using T = decltype(zero);
    forward({features, masks, side}, features.maps<T>(), masks.maps<Acc<T>>(), output.maps<T>());
  });
}

void carafe_backward(Context&, const In& grad, const In& features, const In& masks, int64_t side,
                     const Out& grad_features, const Out& grad_masks) {
  const CarafeShape shape(features, masks, side);
  dispatch(features.dtype, [&](auto zero) {
    using T = decltype(zero);
    if (grad_features)
      features_gradient(shape, grad.maps<T>(), masks.maps<Acc<T>>(), grad_features.maps<T>());
    if (grad_masks) masks_gradient(shape, grad.maps<T>(), features.maps<T>(), grad_masks.maps<Acc<T>>());
  });
}

}  // namespace mmf
