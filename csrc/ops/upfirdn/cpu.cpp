// A tile holds a block of channels, so every factor, filter and layout is the same loop over whole vectors.
// Where it suits, cpu_doubling.h is faster.
#include <mmf/channel_block.h>
#include <mmf/threads.h>

#include <algorithm>

#include "cpu_doubling.h"

namespace mmf {
namespace {

// The part of a tile that lies in the maps, for the block of planes that starts at (n, channel).
template <class T>
struct Place {
  const Maps<T>& maps;
  int64_t n, channel;
  Point origin, size;

  int begin() const { return std::clamp(-origin.x, 0, size.x); }
  int end() const { return int(std::clamp<int64_t>(maps.width - origin.x, 0, size.x)); }
  bool has(int row) const { return begin() < end() && origin.y + row >= 0 && origin.y + row < maps.height; }
  Strip<T> strip(int row) const {
    using P = Pixel<Acc<std::remove_const_t<T>>>;
    return row_strip<P>(maps, n, channel, origin.y + row, origin.x + begin(), origin.x + end());
  }
};

template <class T, class P>
void read_tile(const Place<const T>& place, const Acc<T>* biases, P* tile) {
  P bias{};
  if (biases) memcpy(&bias, biases, sizeof bias);
  for (int row = 0; row < place.size.y; ++row, tile += place.size.x) {
    const int begin = place.has(row) ? place.begin() : 0, end = place.has(row) ? place.end() : 0;
    std::fill(tile, tile + begin, P{});
    std::fill(tile + end, tile + place.size.x, P{});
    if (begin < end) pack(place.strip(row), tile + begin);
    for (int x = begin; biases && x < end; ++x) tile[x].add(1, bias);
  }
}

// One pass over one tile, whose columns' windows it keeps.
template <class A>
class TilePass {
 public:
  using P = Pixel<A>;

  void aim(const Chain<A>& chain, int index, const Point* origins, const Point* sizes) {
    pass_ = chain.passes[index];
    rectifier_ = index == chain.rectified ? &chain.rectifier : nullptr;
    source_width_ = sizes[index].x, source_top_ = origins[index].y, top_ = origins[index + 1].y;
    columns_.resize(sizes[index + 1].x);
    for (int x = 0; x < sizes[index + 1].x; ++x)
      columns_[x] = pass_.x.window(origins[index + 1].x + x, origins[index].x);
  }

  // Row k of the run goes to target + k * pitch.
  [[gnu::noinline]] void compute(const P* source, Run run, P* target, int64_t pitch) const {
    const Pass<A> pass = pass_;
    const Window along = pass.y.window(top_ + run.row, source_top_);
    for (const Window across : columns_) {
      P sums[kRun] = {};
      pass.sum(source, source_width_, across, along, run.count, sums,
               [](P& sum, A weight, const P& pixel) { sum.add(weight, pixel); });
#pragma GCC unroll 4
      for (int k = 0; k < kRun; ++k) {
        for (int part = 0; part < P::kParts && k < run.count; ++part) {
          const auto value = sums[k].parts[part] * pass.gain;
          target[k * pitch].parts[part] = rectifier_ ? (*rectifier_)(value) : value;
        }
      }
      ++target;
    }
  }

 private:
  Pass<A> pass_;
  const Rectifier<A>* rectifier_;
  int source_width_, source_top_, top_;
  std::vector<Window> columns_;
};

// A thread's buffers. The last pass leaves one run at a time in `rows_`, from where it goes to the output.
template <class A>
class BlockWorker {
 public:
  using P = Pixel<A>;
  static constexpr int kChannels = P::kChannels;
  static constexpr Point kLargestTile{128, 32};
  static constexpr int64_t kBudget = 8 << 10;  // Pixels: half a megabyte, to stay in the L2 cache.
  static constexpr int64_t kGrain = 1 << 11;   // Pixels that are worth a thread.

  BlockWorker(const Chain<A>& chain, const Tiling& tiling)
      : chain_(chain),
        tiling_(tiling),
        buffers_(tiling.pixels()),
        rows_(kRun * tiling.sizes[chain.count].x) {}

  template <class T>
  void run(const Maps<const T>& input, const Maps<T>& maps, int64_t n, int64_t channel, Point corner,
           const A* bias) {
    const Place<T> output{maps, n, channel, corner, tiling_.sizes[chain_.count]};
    Point origins[kMaxPasses + 1];
    chain_.trace_back(corner, origins);
    P *source = buffers_.data(), *target = source + tiling_.room[0];
    read_tile(Place<const T>{input, n, channel, origins[0], tiling_.sizes[0]}, bias, source);
    for (int i = 0; i < chain_.count; ++i, std::swap(source, target)) {
      const Pass<A>& pass = chain_.passes[i];
      const Point size = tiling_.sizes[i + 1];
      pass_.aim(chain_, i, origins, tiling_.sizes);
      for (int index = 0; index < pass.runs(size.y); ++index) {
        const Run run = pass.run(index, size.y);
        if (run.count == 0) continue;
        if (i + 1 < chain_.count) {
          pass_.compute(source, run, target + run.row * size.x, int64_t(pass.y.up) * size.x);
          continue;
        }
        pass_.compute(source, run, rows_.data(), size.x);
        for (int k = 0, row = run.row; k < run.count && output.has(row); ++k, row += pass.y.up)
          unpack(rows_.data() + k * size.x, output.strip(row));
      }
    }
  }

 private:
  const Chain<A>& chain_;
  const Tiling& tiling_;
  Buffer<P> buffers_, rows_;
  TilePass<A> pass_;
};

template <class T>
bool has_even_planes(const Maps<T>& maps) {
  return maps.batch_stride == maps.channels * maps.channel_stride;
}

template <class Worker, class T>
void run_tiles(const Chain<Acc<T>>& chain, const In& input, const Out& output) {
  Maps<const T> source = input.maps<T>();
  Maps<T> target = output.maps<T>();
  if (has_even_planes(source) && has_even_planes(target)) {  // Then a block can span images, and be full.
    source.channels = target.channels = source.batch * source.channels;
    source.batch = target.batch = 1;
  }
  prefer_huge_pages(target.data, output.numel * sizeof(T));
  const Tiling tiling(chain, output, Worker::kLargestTile, Worker::kBudget);
  const Point size = tiling.sizes[chain.count];
  const int64_t tiles = tiling.tiles.area(), blocks = ceil_div(source.channels, Worker::kChannels);
  const int64_t grain = ceil_div(Worker::kGrain, tiling.pixels() + size.area());
  parallel_for(source.batch * blocks * tiles, grain, [&](int64_t begin, int64_t end) {
    Worker worker(chain, tiling);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t n = task / tiles / blocks, channel = task / tiles % blocks * Worker::kChannels;
      Acc<T> bias[Worker::kChannels];
      for (int c = 0; chain.bias && c < Worker::kChannels; ++c)
        bias[c] = chain.bias[(channel + c) % input.size[1]];
      worker.run(source, target, n, channel, tiling.corner(task % tiles, size), chain.bias ? bias : nullptr);
    }
  });
}

template <class T>
void run_suited(const Chain<Acc<T>>& chain, const In& input, const Out& output) {
  using Doubling = DoublingWorker<Acc<T>>;
  Doubling::suits(chain, input, output) ? run_tiles<Doubling, T>(chain, input, output)
                                        : run_tiles<BlockWorker<Acc<T>>, T>(chain, input, output);
}

}  // namespace

void run_chain(Context&, const Chain<float>& chain, const In& input, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_same_v<Acc<T>, float>) run_suited<T>(chain, input, output);
  });
}

void run_chain(Context&, const Chain<double>& chain, const In& input, const Out& output) {
  run_suited<double>(chain, input, output);
}

}  // namespace mmf
