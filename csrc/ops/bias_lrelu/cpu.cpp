// Goes through stretches whose bias is one number, or with channels last, one number for each element.
#include <mmf/memory.h>
#include <mmf/simd_tail.h>
#include <mmf/tensor.h>
#include <mmf/threads.h>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kGrain = 1 << 15;  // Elements that are worth a thread.

template <class T, class A>
void rectify(const T* grad, const T* input, const A* bias, int64_t channels, int64_t run,
             const Rectifier<A> rectifier, T* output, int64_t begin, int64_t end) {
  const bool is_across_channels = bias && run == 1;
  const int64_t stretch = is_across_channels ? channels : run;
  for (int64_t start = begin, stop; start < end; start = stop) {
    stop = lesser(end, start - start % stretch + stretch);
    const A* first_bias = bias ? bias + start / run % channels : nullptr;
    auto shift = simd::broadcast(bias ? *first_bias : A(0));
    for (int64_t i = start; i < stop; i += simd::kLanes<A>) {
      if (is_across_channels) shift = simd::load_up_to(first_bias + (i - start), stop - i);
      const auto sum = simd::load_up_to(input + i, stop - i) + shift;
      simd::store_up_to(
          output + i, stop - i,
          grad ? rectifier.gradient(simd::load_up_to(grad + i, stop - i), sum) : rectifier(sum));
    }
  }
}

}  // namespace

void bias_lrelu(Context&, const In& grad, const In& input, const In& bias, int64_t run, double slope,
                double gain, double limit, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const T *shares = grad.data<T>(), *source = input.data<T>();
    const Acc<T>* biases = bias.data<Acc<T>>();
    T* target = output.data<T>();
    prefer_huge_pages(target, output.numel * sizeof(T));
    parallel_for(input.numel, kGrain, [&](int64_t begin, int64_t end) {
      rectify(shares, source, biases, bias.numel, run, Rectifier<Acc<T>>::of(slope, gain, limit), target,
              begin, end);
    });
  });
}

}  // namespace mmf
