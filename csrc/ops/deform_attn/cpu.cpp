// A thread works on one head of one image at a time. It copies that head's values into a pyramid: compact,
// widened, and with zeros around each level, so that the inner loops have no branch and stay in the cache.
//
// Forward, threads share out the queries. Backward, they share out the levels, so that each pixel's gradient
// is summed by one thread in the order of the queries.
#include <mmf/memory.h>
#include <mmf/simd_math.h>
#include <mmf/simd_tail.h>
#include <mmf/threads.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "math.h"

namespace mmf {
namespace {

using simd::Int;
using simd::kLanes;
using simd::Vec;

constexpr int64_t kQueriesAtOnce = 16;
constexpr int64_t kQueriesAhead = 4;  // For prefetching.
constexpr int64_t kSamplesForAThread = 4096;

struct Range {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
};

// Cuts tasks, numbered (image, head, part), at each new head, and calls visit(image, head, parts).
template <class Visit>
void for_each_head(Range tasks, int64_t heads, int64_t parts, const Visit& visit) {
  for (int64_t plane = tasks.begin / parts; plane * parts < tasks.end; ++plane) {
    const int64_t first = plane * parts;
    visit(plane / heads, plane % heads,
          Range{greater<int64_t>(tasks.begin - first, 0), lesser(tasks.end - first, parts)});
  }
}

template <class A>
void check_levels(const Attention<A>& call) {
  int64_t end = 0;
  for (int32_t level = 0; level < call.levels; ++level) {
    const int64_t height = call.shapes[2 * level], width = call.shapes[2 * level + 1];
    require(call.starts[level] == end, "level_start_index[", level, "] must be ", end,
            ", the number of pixels in the levels before it, but is ", call.starts[level]);
    require(call.lies_in_value(level), "spatial_shapes[", level, "] is (", height, ", ", width,
            "), which does not fit the ", call.keys - end, " keys that are left in value");
    end += height * width;
  }
  require(end == call.keys, "spatial_shapes must add up to the ", call.keys, " keys of value, but holds ",
          end, " pixels");
}

// Where the levels lie in a pyramid. Each has a row of zeros above and below, and one zero between rows.
template <class A>
struct Layout {
  static constexpr int64_t kSparePixels = 2;  // Zeros at the start, for the samples that miss their level.

  struct Level {
    int64_t first_key, height, width;
    Range pixels;

    int64_t pitch() const { return width + 1; }
    int64_t row(int64_t y) const { return pixels.begin + (y + 1) * pitch() + 1; }
  };

  std::vector<Level> levels;
  int64_t pixels = kSparePixels;
  // For each sample of a query, with a vector to spare.
  std::vector<A> heights, widths;
  std::vector<Int<A>> origins;

  explicit Layout(const Attention<A>& call) {
    check_levels(call);
    for (int32_t index = 0; index < call.levels; ++index) {
      int64_t height = call.shapes[2 * index], width = call.shapes[2 * index + 1];
      if (height * width == 0) height = width = 0;
      const Level level = {
          call.starts[index], height, width, {pixels, pixels + (height + 2) * (width + 1) + 1}};
      levels.push_back(level);
      pixels = level.pixels.end;
      heights.insert(heights.end(), call.points, A(height));
      widths.insert(widths.end(), call.points, A(width));
      origins.insert(origins.end(), call.points, Int<A>(level.row(0)));
    }
    require(pixels <= INT32_MAX, "with their borders the levels hold ", pixels, " pixels; the limit is ",
            INT32_MAX);
    heights.resize(heights.size() + kLanes<A>), widths.resize(heights.size()), origins.resize(heights.size());
  }
};

template <class T>
MMF_INLINE void prefetch(const T* data, int64_t count) {
  for (int64_t i = 0; i < count; i += kCacheLine / sizeof(T)) __builtin_prefetch(data + i);
}

template <class T>
MMF_INLINE void widen(const T* source, int64_t count, Vec<Acc<T>>* target) {
  for (int64_t i = 0; i < count; i += kLanes<Acc<T>>) *target++ = simd::load_up_to(source + i, count - i);
}

template <class T>
MMF_INLINE void narrow(const Vec<Acc<T>>* source, int64_t count, T* target) {
  for (int64_t i = 0; i < count; i += kLanes<Acc<T>>) simd::store_up_to(target + i, count - i, *source++);
}

// One head of one image. A pixel is `parts` whole vectors.
template <class A>
class Pyramid {
 public:
  using Level = typename Layout<A>::Level;

  const int64_t parts;

  Pyramid(int64_t pixels, int64_t channels) : parts(ceil_div(channels, kLanes<A>)), vectors_(pixels * parts) {
    clear({0, lesser(pixels, Layout<A>::kSparePixels)});
  }

  Vec<A>* operator[](int64_t pixel) const { return &vectors_[pixel * parts]; }

  void clear(Range pixels) const { std::fill((*this)[pixels.begin], (*this)[pixels.end], Vec<A>{}); }

  // `keys` points at this head of the image's first key.
  template <class T>
  void load(const Level& level, const T* keys, int64_t channels, int64_t key_stride) const {
    clear({level.pixels.begin, level.row(0)});
    const T* key = keys + level.first_key * key_stride;
    for (int64_t y = 0; y < level.height; ++y) {
      const int64_t row = level.row(y);
      for (int64_t x = 0; x < level.width; ++x, key += key_stride) {
        prefetch(key + kKeysAhead * key_stride, channels);
        widen(key, channels, (*this)[row + x]);
      }
      clear({row + level.width, row + level.pitch()});
    }
    clear({level.row(level.height), level.pixels.end});
  }

  template <class T>
  void store(const Level& level, T* keys, int64_t channels, int64_t key_stride) const {
    T* key = keys + level.first_key * key_stride;
    for (int64_t y = 0; y < level.height; ++y) {
      const int64_t row = level.row(y);
      for (int64_t x = 0; x < level.width; ++x, key += key_stride) {
        prefetch(key + kKeysAhead * key_stride, channels);
        narrow((*this)[row + x], channels, key);
      }
    }
  }

 private:
  static constexpr int64_t kKeysAhead = 16;  // The hardware does not follow so wide a stride.
  Buffer<Vec<A>> vectors_;
};

// A vector of samples. Those that miss their level lie on the spare pixels and weigh nothing.
template <class A>
struct Samples {
  struct Axis {
    Vec<A> low_weight, high_weight;
  };

  Vec<Int<A>> top, bottom;  // The pixels of the two left corners.
  Vec<A> corner_weights[4];
  Axis y, x;
  Vec<A> weight;
};

// Elements kFirst, kFirst + 2 and so on, of `low` followed by `high`.
template <int kFirst, class V, size_t... kLane>
MMF_INLINE V every_other(V low, V high, std::index_sequence<kLane...>) {
  constexpr size_t kCount = sizeof...(kLane);
  return V{(2 * kLane < kCount ? low : high)[(2 * kLane + kFirst) % kCount]...};
}

// a[kFirst], b[kFirst], a[kFirst + 1], b[kFirst + 1] and so on.
template <int kFirst, class V, size_t... kLane>
MMF_INLINE V interleaved(V a, V b, std::index_sequence<kLane...>) {
  return V{(kLane % 2 ? b : a)[kFirst + kLane / 2]...};
}

// Finds the corners of a range of one slot's samples, by lerp_padded's rule.
template <class A>
MMF_INLINE void locate(const Attention<A>& call, const Layout<A>& layout, int64_t slot, Range range,
                       Samples<A>* samples) {
  using V = Vec<A>;
  using Indices = Vec<Int<A>>;
  constexpr A kNowhere = NAN;  // For the lanes past the range.
  constexpr auto kEachLane = std::make_index_sequence<kLanes<A>>();

  for (int64_t i = range.begin; i < range.end; i += kLanes<A>, ++samples) {
    const int64_t first = slot * call.samples() + i, left = range.end - i;
    const V low = simd::load_up_to(call.locations + 2 * first, 2 * left, kNowhere);
    const V high = simd::load_up_to(call.locations + 2 * first + kLanes<A>, 2 * left - kLanes<A>, kNowhere);
    const V height = simd::load(&layout.heights[i]), width = simd::load(&layout.widths[i]);
    const V x = pixel_position(every_other<0>(low, high, kEachLane), width);
    const V y = pixel_position(every_other<1>(low, high, kEachLane), height);
    const Indices inside = (y > -1) & (y < height) & (x > -1) & (x < width);

    const auto split = [&](V position, typename Samples<A>::Axis& axis) {
      position = inside ? position : V{};
      const Indices floor = __builtin_convertvector(position, Indices) + (position < 0);  // True is -1.
      axis.high_weight = position - __builtin_convertvector(floor, V);
      axis.low_weight = 1 - axis.high_weight;
      return floor;
    };
    Indices origin;
    memcpy(&origin, &layout.origins[i], sizeof origin);
    const Indices pitch = __builtin_convertvector(width, Indices) + 1;
    const Indices top = origin + split(y, samples->y) * pitch + split(x, samples->x);
    samples->top = top & inside, samples->bottom = (top + pitch) & inside;
    samples->weight = inside ? simd::load_up_to(call.weights + first, left) : V{};
    weigh_corners(samples->y, samples->x, samples->weight, samples->corner_weights);
  }
}

// Calls visit(first part, number of parts as a constant) on runs that are few enough to stay in registers.
template <class Visit>
MMF_INLINE void for_each_run(int64_t parts, const Visit& visit) {
  int64_t part = 0;
  for (; part + 4 <= parts; part += 4) visit(part, std::integral_constant<int, 4>());
  if (parts & 2) visit(part, std::integral_constant<int, 2>());
  if (parts & 1) visit(parts - 1, std::integral_constant<int, 1>());
}

// Calls visit(corner, its share of the run) for one sample. `run` lies in the pyramid's first pixel.
template <class A, class Visit>
MMF_INLINE void for_each_corner(Vec<A>* run, int64_t parts, const Samples<A>& samples, int64_t lane,
                                const Visit& visit) {
  Vec<A>* top = run + samples.top[lane] * parts;
  Vec<A>* bottom = run + samples.bottom[lane] * parts;
  visit(0, top), visit(2, bottom), visit(1, top + parts), visit(3, bottom + parts);
}

// The weighted sum of `count` samples.
template <class A>
void gather(const Pyramid<A>& values, const Samples<A>* samples, int64_t count, Vec<A>* sum) {
  const int64_t parts = values.parts;
  for_each_run(parts, [&](int64_t part, auto size) {
    constexpr int kSize = size;
    Vec<A> rows[2][kSize] = {};  // Two sums, or each addition would wait for the one before.
    const Samples<A>* group = samples;
    for (int64_t left = count; left > 0; left -= kLanes<A>, ++group) {
      for (int64_t lane = 0, lanes = lesser<int64_t>(left, kLanes<A>); lane < lanes; ++lane) {
        for_each_corner(values[0] + part, parts, *group, lane, [&](int corner, const Vec<A>* pixel) {
          const Vec<A> weight = simd::broadcast(group->corner_weights[corner][lane]);
          for (int i = 0; i < kSize; ++i)
            rows[corner / 2][i] = simd::mul_add(weight, pixel[i], rows[corner / 2][i]);
        });
      }
    }
    for (int i = 0; i < kSize; ++i) sum[part + i] = rows[0][i] + rows[1][i];
  });
}

template <class A>
MMF_INLINE void scatter(const Vec<A>* grad, const Samples<A>& samples, int64_t lanes,
                        const Pyramid<A>& sums) {
  const int64_t parts = sums.parts;
  for_each_run(parts, [&](int64_t part, auto size) {
    constexpr int kSize = size;
    Vec<A>*run = sums[0] + part, held[kSize];
    for (int i = 0; i < kSize; ++i) held[i] = grad[part + i];
    for (int64_t lane = 0; lane < lanes; ++lane) {
      for_each_corner(run, parts, samples, lane, [&](int corner, Vec<A>* sum) {
        const Vec<A> weight = simd::broadcast(samples.corner_weights[corner][lane]);
        for (int i = 0; i < kSize; ++i) sum[i] = simd::mul_add(weight, held[i], sum[i]);
      });
    }
  });
}

// Interpolates the dot product of `grad` with the values.
template <class A>
MMF_INLINE Interpolated<Vec<A>> correlate(const Vec<A>* grad, const Samples<A>& samples,
                                          const Pyramid<A>& values) {
  const int64_t parts = values.parts;
  Vec<A> dots[4] = {};
  for_each_run(parts, [&](int64_t part, auto size) {
    constexpr int kSize = size;
    Vec<A> held[kSize], products[4][kLanes<A>];
    for (int i = 0; i < kSize; ++i) held[i] = grad[part + i];
    for (int64_t lane = 0; lane < kLanes<A>; ++lane) {
      for_each_corner(values[0] + part, parts, samples, lane, [&](int corner, const Vec<A>* pixel) {
        Vec<A> sum = held[0] * pixel[0];
        for (int i = 1; i < kSize; ++i) sum = simd::mul_add(held[i], pixel[i], sum);
        products[corner][lane] = sum;
      });
    }
    for (int corner = 0; corner < 4; ++corner) dots[corner] += simd::sum_each(products[corner]);
  });
  return interpolate(samples.y, samples.x, dots);
}

// Calls visit(slot, its located samples) for some queries of one head, in order.
template <class A, class Visit>
MMF_INLINE void for_each_query(const Attention<A>& call, const Layout<A>& layout, int64_t image, int64_t head,
                               Range queries, Range samples, const Visit& visit) {
  const int64_t vectors = ceil_div(samples.size(), kLanes<A>);
  const Buffer<Samples<A>> located(kQueriesAtOnce * vectors);
  for (int64_t first = queries.begin; first < queries.end; first += kQueriesAtOnce) {
    const int64_t count = lesser(kQueriesAtOnce, queries.end - first);
    for (int64_t i = 0; i < count; ++i) {
      locate(call, layout, call.slot(image, first + i, head), samples, located.data() + i * vectors);
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t next =
          call.slot(image, first + i + kQueriesAtOnce, head) * call.samples() + samples.begin;
      prefetch(call.locations + 2 * next, 2 * samples.size());
      prefetch(call.weights + next, samples.size());
      visit(call.slot(image, first + i, head), located.data() + i * vectors);
    }
  }
}

template <class T, class A>
void forward(const Attention<A>& call, const T* value, T* output) {
  const Layout<A> layout(call);
  const int64_t channels = call.channels, stride = call.heads * channels;
  prefer_huge_pages(output, call.batch * call.queries * stride * sizeof(T));
  // A thread should have more to sample than to copy, unless it has a head to itself.
  const int64_t grain = greater(kSamplesForAThread / greater(call.samples(), 1),
                                lesser(call.queries, call.keys / greater(call.samples(), 1)));
  parallel_for(call.batch * call.heads * call.queries, grain, [&](int64_t begin, int64_t end) {
    const Pyramid<A> values(layout.pixels, channels);
    const Buffer<Vec<A>> sum(values.parts);
    for_each_head({begin, end}, call.heads, call.queries, [&](int64_t image, int64_t head, Range queries) {
      for (const auto& level : layout.levels) {
        values.load(level, value + call.value_offset(image, 0, head), channels, stride);
      }
      for_each_query(call, layout, image, head, queries, {0, call.samples()},
                     [&](int64_t slot, auto* samples) {
                       prefetch(output + slot * channels + kQueriesAhead * stride, channels);
                       gather(values, samples, call.samples(), sum.data());
                       narrow(sum.data(), channels, output + slot * channels);
                     });
    });
  });
}

// Writes the gradients of the locations and weights for a range of one slot's samples.
template <class A>
void differentiate_samples(const Layout<A>& layout, const Pyramid<A>& values, const Vec<A>* grad,
                           const Samples<A>* samples, Range range, A* grad_locations, A* grad_weights) {
  constexpr auto kEachLane = std::make_index_sequence<kLanes<A>>();
  for (int64_t i = range.begin; i < range.end; i += kLanes<A>, ++samples) {
    const int64_t lanes = lesser<int64_t>(range.end - i, kLanes<A>);
    const auto dot = correlate(grad, *samples, values);
    const auto inside = samples->top != 0;
    const Vec<A> x = inside ? dot.x_slope * samples->weight * simd::load(&layout.widths[i]) : Vec<A>{};
    const Vec<A> y = inside ? dot.y_slope * samples->weight * simd::load(&layout.heights[i]) : Vec<A>{};
    simd::store_up_to(grad_weights + i, lanes, inside ? dot.value : Vec<A>{});
    simd::store_up_to(grad_locations + 2 * i, 2 * lanes, interleaved<0>(x, y, kEachLane));
    simd::store_up_to(grad_locations + 2 * i + kLanes<A>, 2 * lanes - kLanes<A>,
                      interleaved<kLanes<A> / 2>(x, y, kEachLane));
  }
}

template <class T, class A>
void backward(const Attention<A>& call, const T* grad, const T* value, T* grad_value, A* grad_locations,
              A* grad_weights) {
  const Layout<A> layout(call);
  const int64_t channels = call.channels, stride = call.heads * channels;
  const int64_t grain = kSamplesForAThread / (call.queries * call.points + call.keys + 1);
  parallel_for(call.batch * call.heads * call.levels, grain, [&](int64_t begin, int64_t end) {
    const Pyramid<A> values(grad_weights ? layout.pixels : 0, channels);
    const Pyramid<A> sums(grad_value ? layout.pixels : 0, channels);
    const Buffer<Vec<A>> widened(values.parts);
    for_each_head({begin, end}, call.heads, call.levels, [&](int64_t image, int64_t head, Range levels) {
      const int64_t offset = call.value_offset(image, 0, head);
      for (int64_t i = levels.begin; i < levels.end; ++i) {
        if (grad_weights) values.load(layout.levels[i], value + offset, channels, stride);
        if (grad_value) sums.clear(layout.levels[i].pixels);
      }
      const Range range = {levels.begin * call.points, levels.end * call.points};
      for_each_query(call, layout, image, head, {0, call.queries}, range, [&](int64_t slot, auto* samples) {
        const int64_t ahead = slot + kQueriesAhead * call.heads;
        prefetch(grad + ahead * channels, channels);
        widen(grad + slot * channels, channels, widened.data());
        if (grad_weights) {
          prefetch(grad_locations + 2 * (ahead * call.samples() + range.begin), 2 * range.size());
          prefetch(grad_weights + ahead * call.samples() + range.begin, range.size());
          differentiate_samples(layout, values, widened.data(), samples, range,
                                grad_locations + 2 * slot * call.samples(),
                                grad_weights + slot * call.samples());
        }
        for (int64_t left = range.size(); grad_value && left > 0; left -= kLanes<A>) {
          scatter(widened.data(), *samples++, lesser<int64_t>(left, kLanes<A>), sums);
        }
      });
      for (int64_t i = levels.begin; grad_value && i < levels.end; ++i) {
        sums.store(layout.levels[i], grad_value + offset, channels, stride);
      }
    });
  });
}

}  // namespace

void deform_attn(Context&, const In& value, const In& shapes, const In& starts, const In& locations,
                 const In& weights, const Out& output) {
  dispatch(value.dtype, [&](auto zero) {
    using T = decltype(zero);
    const auto call = describe_attention<Acc<T>>(value, shapes, starts, locations, weights);
    forward(call, value.data<T>(), output.data<T>());
  });
}

void deform_attn_backward(Context&, const In& grad, const In& value, const In& shapes, const In& starts,
                          const In& locations, const In& weights, const Out& grad_value,
                          const Out& grad_locations, const Out& grad_weights) {
  dispatch(value.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    prefer_huge_pages(grad_value.pointer, grad_value.numel * sizeof(T));
    prefer_huge_pages(grad_locations.pointer, grad_locations.numel * sizeof(A));
    prefer_huge_pages(grad_weights.pointer, grad_weights.numel * sizeof(A));
    backward(describe_attention<A>(value, shapes, starts, locations, weights), grad.data<T>(),
             value.data<T>(), grad_value.data<T>(), grad_locations.data<A>(), grad_weights.data<A>());
  });
}

}  // namespace mmf
