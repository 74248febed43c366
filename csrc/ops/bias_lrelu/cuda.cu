// A thread takes 16 bytes where the sizes and addresses allow it, and else one element.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

template <class T, int N>
__global__ void rectify(const T* grad, const T* input, const Acc<T>* bias, int64_t channels, int64_t run,
                        int64_t count, Rectifier<Acc<T>> rectifier, T* output) {
  const int64_t first = thread_index() * N;
  if (first >= count) return;
  auto values = load<N>(input + first);
  if (bias) {
    const int64_t channel = first / run % channels;
    for (int i = 0; i < N; ++i) values[i] += bias[run == 1 ? channel + i : channel];
  }
  if (grad) {
    const auto shares = load<N>(grad + first);
    for (int i = 0; i < N; ++i) values[i] = rectifier.gradient(shares[i], values[i]);
  } else {
    for (int i = 0; i < N; ++i) values[i] = rectifier(values[i]);
  }
  store<N>(output + first, values);
}

}  // namespace

void bias_lrelu(Context& context, const In& grad, const In& input, const In& bias, int64_t run, double slope,
                double gain, double limit, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    constexpr int kPacket = 16 / sizeof(T);
    const T *shares = grad.data<T>(), *source = input.data<T>();
    T* target = output.data<T>();
    const bool in_packets = (bias && run == 1 ? bias.numel : run) % kPacket == 0 &&
                            is_aligned<kPacket>(shares) && is_aligned<kPacket>(source) &&
                            is_aligned<kPacket>(target);
    launch_threads(context, in_packets ? rectify<T, kPacket> : rectify<T, 1>,
                   in_packets ? input.numel / kPacket : input.numel, shares, source, bias.data<Acc<T>>(),
                   bias.numel, run, input.numel, Rectifier<Acc<T>>::of(slope, gain, limit), target);
  });
}

}  // namespace mmf
