// A task is a tile of the table's columns, whose sums stay in the cache. For each tap, the pairs that exist
// are listed, and multiplied a few rows at a time in registers, straight from where the inputs lie.
#include <mmf/memory.h>
#include <mmf/simd_lists.h>
#include <mmf/simd_tail.h>
#include <mmf/threads.h>

#include <algorithm>

#include "table.h"

namespace mmf {
namespace {

constexpr int kTile = 256, kMostRows = 8;
constexpr int kAhead = 16;  // How many pairs before its turn a row is fetched.
constexpr bool kHas32Registers = simd::kVectorBytes == 64;

// The input rows that one tap reads in one tile, and the places in the tile that read them.
struct Pairs {
  const uint32_t *inputs, *places;
  int count;
};

// All the taps' pairs in one list, so that fetching ahead carries on from one tap into the next.
class TilePairs {
 public:
  explicit TilePairs(const Table& table)
      : table_(table),
        starts_(table.taps + 1),
        inputs_(table.taps * (lesser<int64_t>(kTile, table.columns) + kMostRows) + 2 * kAhead),
        places_(inputs_.size()) {}

  // Spare pairs, which lead to the place past the tile, make each tap's count a multiple of `rows`.
  void list(int64_t first, int columns, int rows) {
    constexpr int kLanes = simd::kLanes<uint32_t>;
    const uint32_t limit = table_.inputs;
    uint32_t *inputs = inputs_.data(), *places = places_.data();
    int64_t count = 0;
    for (int64_t tap = 0; tap < table_.taps; ++tap) {
      const auto* entries = reinterpret_cast<const uint32_t*>(table_.entries + tap * table_.columns + first);
      int i = 0;
      for (; i + kLanes <= columns; i += kLanes) {
        __builtin_prefetch(entries + i + kTile, 0, 2);
        const auto some = simd::load_integers(entries + i);
        const unsigned exist = simd::bits(some < limit);
        simd::compress(places + count, simd::lane_numbers<uint32_t>() + i, exist);
        count += simd::compress(inputs + count, some, exist);
      }
      for (; i < columns; ++i) inputs[count] = entries[i], places[count] = i, count += entries[i] < limit;
      std::fill_n(inputs + count, kMostRows, 0);
      std::fill_n(places + count, kMostRows, kTile);
      starts_[tap + 1] = count = ceil_div(count, rows) * rows;
    }
  }

  Pairs of(int64_t tap) const {
    return {&inputs_[starts_[tap]], &places_[starts_[tap]], int(starts_[tap + 1] - starts_[tap])};
  }

 private:
  const Table& table_;
  std::vector<int64_t> starts_;
  std::vector<uint32_t> inputs_, places_;
};

// Calls body(vectors), with how many vectors of output channels a patch should hold as a constant.
template <class A, class Body>
void dispatch_patch(int64_t channels, const Body& body) {
  const int64_t vectors = ceil_div(channels, simd::kLanes<A>);
  if constexpr (kHas32Registers) {
    if (vectors % 4 == 0) return body(std::integral_constant<int, 4>{});
  }
  vectors % 2 ? body(std::integral_constant<int, 1>{}) : body(std::integral_constant<int, 2>{});
}

// Rows that are filled up with zeros to `width`.
template <class A>
void copy_padded(const A* source, int64_t rows, int64_t channels, int64_t width, A* target) {
  for (int64_t row = 0; row < rows; ++row)
    std::fill_n(std::copy_n(source + row * channels, channels, target + row * width), width - channels, A(0));
}

template <class A>
MMF_INLINE void prefetch_row(const A* row, int64_t channels) {
  for (int64_t c = 0; c < channels; c += kCacheLine / sizeof(A)) __builtin_prefetch(row + c);
}

// sums[places] += features[inputs] @ panel, for kVectors vectors of the output channels.
template <class A, int kVectors>
struct Product {
  static constexpr int kLanes = simd::kLanes<A>;
  static constexpr int kRows = kVectors == 1 || (kVectors == 2 && kHas32Registers) ? 8 : 6;
  static constexpr int kLastRows = kRows == 8 ? 4 : 2;  // The pairs come in multiples of this.

  const A *features, *panel;
  int64_t depth, width;
  A* sums;

  [[gnu::noinline]] void add(const Pairs pairs) const {
    const Product own = *this;
    int first = 0;
    for (; first + kRows <= pairs.count; first += kRows)
      own.add_patch<kRows>(pairs.inputs + first, pairs.places + first);
    for (; first < pairs.count; first += kLastRows)
      own.add_patch<kLastRows>(pairs.inputs + first, pairs.places + first);
  }

  template <int kCount>
  MMF_INLINE void add_patch(const uint32_t* inputs, const uint32_t* places) const {
    simd::Vec<A> patch[kCount][kVectors] = {};
    const A* rows[kCount];
#pragma GCC unroll 8
    for (int r = 0; r < kCount; ++r) {
      rows[r] = features + inputs[r] * depth;
      prefetch_row(features + inputs[r + kAhead] * depth, depth);
    }
    const A* weights = panel;
#pragma GCC unroll 2
    for (int64_t c = 0; c < depth; ++c, weights += kVectors * kLanes) {
#pragma GCC unroll 8
      for (int r = 0; r < kCount; ++r) {
        const auto factor = simd::broadcast(rows[r][c]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          patch[r][v] = simd::mul_add(factor, simd::load(weights + v * kLanes), patch[r][v]);
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kCount; ++r) {
      A* target = sums + places[r] * width;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        simd::store(target + v * kLanes, simd::load(target + v * kLanes) + patch[r][v]);
    }
  }
};

// sums += features[inputs].T @ grads[places], for kVectors vectors of the output channels.
template <class A, int kVectors>
__attribute__((noinline)) void correlate_pairs(const Pairs& pairs, const A* features, int64_t depth,
                                               const A* grads, int64_t width, A* sums) {
  constexpr int kLanes = simd::kLanes<A>, kRows = kVectors == 1 || (kVectors == 2 && kHas32Registers) ? 8 : 4;
  for (int64_t c = 0; c < depth; c += kRows) {
    simd::Vec<A> patch[kRows][kVectors] = {};
    for (int i = 0; i < pairs.count; ++i) {
      const A *row = features + pairs.inputs[i] * depth + c, *grad = grads + pairs.places[i] * width;
      __builtin_prefetch(features + pairs.inputs[i + kAhead] * depth + c);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          patch[r][v] = simd::mul_add(simd::broadcast(row[r]), simd::load(grad + v * kLanes), patch[r][v]);
      }
    }
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      A* target = sums + (c + i / kVectors) * width + i % kVectors * kLanes;
      simd::store(target, simd::load(target) + patch[i / kVectors][i % kVectors]);
    }
  }
}

}  // namespace

void convolve_sites(Context&, const In& features, const In& weight, const In& entries, const In& rows,
                    const Out& output) {
  const Table table(entries, rows, features.size[0]);
  const int64_t depth = weight.size[1], channels = weight.size[2];
  dispatch_wide(features.dtype, [&]<class A>(A) {
    dispatch_patch<A>(channels, [&]<int kVectors>(std::integral_constant<int, kVectors>) {
      constexpr int kLanes = simd::kLanes<A>, kPanel = kVectors * kLanes;
      const int64_t width = ceil_div(channels, kPanel) * kPanel;
      const A *inputs = features.data<A>(), *weights = weight.data<A>();
      A* outputs = output.data<A>();
      const Buffer<A> panels(table.taps * depth * width);
      for (int64_t row = 0; row < table.taps * depth; ++row) {
        for (int64_t c = 0; c < width; c += kLanes) {
          A* target = &panels[(row / depth * width + c / kPanel * kPanel) * depth + row % depth * kPanel +
                              c % kPanel];
          simd::store(target, simd::load_up_to(weights + row * channels + c, channels - c));
        }
      }
      prefer_huge_pages(outputs, output.numel * sizeof(A));
      parallel_for(ceil_div(table.columns, kTile), 4, [&](int64_t begin, int64_t end) {
        const Buffer<A> sums((kTile + 1) * width);
        std::fill_n(sums.data(), (kTile + 1) * width, A(0));
        TilePairs pairs(table);
        for (int64_t first = begin * kTile; first < end * kTile; first += kTile) {
          const int columns = lesser<int64_t>(kTile, table.columns - first);
          pairs.list(first, columns, Product<A, kVectors>::kLastRows);
          for (int64_t tap = 0; tap < table.taps; ++tap) {
            for (int64_t c = 0; c < width; c += kPanel)
              Product<A, kVectors>{inputs, &panels[(tap * width + c) * depth], depth, width, &sums[c]}.add(
                  pairs.of(tap));
          }
          for (int i = 0; i < columns; ++i) {
            const int64_t row = table.output(first + i);
            if (i + kAhead < columns)
              prefetch_row(outputs + table.output(first + i + kAhead) * channels, channels);
            for (int64_t c = 0; c < width; c += kLanes) {
              if (row >= 0 && c < channels)
                simd::store_up_to(outputs + row * channels + c, channels - c,
                                  simd::load(&sums[i * width + c]));
              simd::store(&sums[i * width + c], simd::Vec<A>{});
            }
          }
        }
      });
    });
  });
}

// The tiles are dealt into a fixed number of slabs, each with its own sum, so threads cannot change the
// result.
void weight_gradient_of_sites(Context&, const In& features, const In& grad, const In& entries, const In& rows,
                              const Out& grad_weight) {
  const Table table(entries, rows, features.size[0]);
  const int64_t given_depth = features.size[1], channels = grad.size[1];
  const int64_t tiles = ceil_div(table.columns, kTile), slabs = clamp<int64_t>(tiles / 8, 1, 16);
  dispatch_wide(features.dtype, [&]<class A>(A) {
    dispatch_patch<A>(channels, [&]<int kVectors>(std::integral_constant<int, kVectors>) {
      constexpr int kPanel = kVectors * simd::kLanes<A>;
      const int64_t width = ceil_div(channels, kPanel) * kPanel,
                    depth = ceil_div(given_depth, kMostRows) * kMostRows;
      const int64_t slab_size = table.taps * depth * width;
      const A *inputs = features.data<A>(), *all_grads = grad.data<A>();
      const Buffer<A> padded(depth == given_depth ? 0 : table.inputs * depth), sums(slabs * slab_size);
      if (depth != given_depth)
        copy_padded(inputs, table.inputs, given_depth, depth, padded.data()), inputs = padded.data();
      parallel_for(slabs, 1, [&](int64_t begin, int64_t end) {
        const Buffer<A> grads(kTile * width);
        TilePairs listed(table);
        std::fill(&sums[begin * slab_size], sums.data() + end * slab_size, A(0));
        for (int64_t slab = begin; slab < end; ++slab) {
          for (int64_t tile = tiles * slab / slabs; tile < tiles * (slab + 1) / slabs; ++tile) {
            const int64_t first = tile * kTile, columns = lesser<int64_t>(kTile, table.columns - first);
            for (int i = 0; i < columns; ++i) {
              const int64_t row = table.output(first + i);
              if (i + kAhead < columns)
                prefetch_row(all_grads + table.output(first + i + kAhead) * channels, channels);
              for (int64_t c = 0; c < width; c += simd::kLanes<A>) {
                const int64_t left = row < 0 ? 0 : channels - c;
                simd::store(&grads[i * width + c],
                            simd::load_up_to(all_grads + greater<int64_t>(row, 0) * channels + c, left));
              }
            }
            listed.list(first, columns, 1);
            for (int64_t tap = 0; tap < table.taps; ++tap) {
              const Pairs pairs = listed.of(tap);
              for (int64_t c = 0; pairs.count && c < width; c += kPanel) {
                correlate_pairs<A, kVectors>(pairs, inputs, depth, &grads[c], width,
                                             &sums[slab * slab_size + tap * depth * width + c]);
              }
            }
          }
        }
      });
      for (int64_t slab = 1; slab < slabs; ++slab) {
        for (int64_t i = 0; i < slab_size; ++i) sums[i] += sums[slab * slab_size + i];
      }
      for (int64_t row = 0; row < table.taps * given_depth; ++row) {
        std::copy_n(&sums[(row / given_depth * depth + row % given_depth) * width], channels,
                    grad_weight.data<A>() + row * channels);
      }
    });
  });
}

void pool_sites(Context&, const In& features, const In& entries, const In& rows, const Out& output) {
  const Table table(entries, rows, features.size[0]);
  const int64_t channels = features.size[1];
  dispatch_wide(features.dtype, [&]<class A>(A) {
    const A* inputs = features.data<A>();
    A* pooled = output.data<A>();
    parallel_for(table.columns, 1024, [&](int64_t begin, int64_t end) {
      for (int64_t column = begin; column < end; ++column)
        table.pool(column, channels, 0, channels, inputs, pooled);
    });
  });
}

void pool_sites_backward(Context&, const In& features, const In& output, const In& grad, const In& entries,
                         const In& rows, const Out& grad_features) {
  const Table table(entries, rows, output.size[0]);
  const int64_t channels = features.size[1];
  dispatch_wide(features.dtype, [&]<class A>(A) {
    const A *inputs = features.data<A>(), *pooled = output.data<A>(), *grads = grad.data<A>();
    A* sums = grad_features.data<A>();
    parallel_for(table.columns, 1024, [&](int64_t begin, int64_t end) {
      for (int64_t column = begin; column < end; ++column)
        table.unpool(column, channels, 0, channels, inputs, pooled, grads, sums);
    });
  });
}

}  // namespace mmf
