// A task sweeps a bundle of neighbouring lines, one in each lane, packed as a block of channels would be.
#include <mmf/channel_block.h>
#include <mmf/threads.h>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kGrain = 1 << 15;  // Elements that are worth a thread.

// Calls body(strip_of, first, second): a function from a tensor's data to the bundle in it, and two buffers.
template <class P, class Body>
void for_each_bundle(Lines lines, const Body& body) {
  const bool rows = lines.inner == 1;
  const int64_t side_by_side = rows ? lines.outer : lines.inner,
                bundles = ceil_div(side_by_side, P::kChannels);
  const int64_t grain = ceil_div(kGrain, lines.length * P::kChannels);
  parallel_for(rows ? bundles : lines.outer * bundles, grain, [&](int64_t begin, int64_t end) {
    const Buffer<P> buffers(2 * lines.length);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t first = task % bundles * P::kChannels, line_stride = rows ? lines.length : 1;
      const auto strip_of = [&]<class T>(T* data) {
        return Strip<T>{data + task / bundles * lines.length * lines.inner + first * line_stride,
                        lines.length, lines.inner, lesser<int64_t>(P::kChannels, side_by_side - first),
                        line_stride};
      };
      body(strip_of, buffers.data(), buffers.data() + lines.length);
    }
  });
}

// Calls step(state, position, part) along the bundle, with a State for each part.
template <template <class> class State, class P, class Step>
MMF_INLINE void sweep(int64_t length, bool reverse, const Step& step) {
  State<typename P::Part> states[P::kParts];
  for (int64_t i = 0; i < length; ++i) {
    for (int part = 0; part < P::kParts; ++part) step(states[part], reverse ? length - 1 - i : i, part);
  }
}

}  // namespace

void corner_pool(Context&, const In& input, int64_t dim, bool reverse, const Out& output) {
  const Lines lines(input, dim);
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    using P = Pixel<Acc<T>>;
    const T* source = input.maps<T>().data;
    T* target = output.maps<T>().data;
    prefer_huge_pages(target, output.numel * sizeof(T));
    for_each_bundle<P>(lines, [&](const auto& strip_of, P* values, P*) {
      pack(strip_of(source), values);
      sweep<RunningMax, P>(lines.length, reverse, [=](auto& maximum, int64_t i, int part) {
        values[i].parts[part] = maximum.take(values[i].parts[part]);
      });
      unpack(values, strip_of(target));
    });
  });
}

void corner_pool_backward(Context&, const In& grad, const In& input, int64_t dim, bool reverse,
                          const Out& grad_input) {
  const Lines lines(input, dim);
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    using P = Pixel<Acc<T>>;
    const T *source = input.maps<T>().data, *shares = grad.maps<T>().data;
    T* target = grad_input.maps<T>().data;
    prefer_huge_pages(target, grad_input.numel * sizeof(T));
    for_each_bundle<P>(lines, [&](const auto& strip_of, P* flags, P* sums) {
      pack(strip_of(source), flags);
      pack(strip_of(shares), sums);
      sweep<RunningMax, P>(lines.length, reverse, [=](auto& maximum, int64_t i, int part) {
        flags[i].parts[part] = maximum.mark(flags[i].parts[part]);
      });
      sweep<RunSum, P>(lines.length, !reverse, [=](auto& run, int64_t i, int part) {
        sums[i].parts[part] = run.take(sums[i].parts[part], flags[i].parts[part]);
      });
      unpack(sums, strip_of(target));
    });
  });
}

}  // namespace mmf
