// The sigmoid loss gives a thread a packet of the flattened logits; the softmax loss gives a team of lanes a
// row. A sum is taken for each block and then over the blocks, without atomics, so it repeats its bits.
#include <mmf/cuda.h>

#include "math.h"

namespace mmf {
namespace {

using namespace cuda;

constexpr int kPacket = 4;
constexpr int kLastBlock = 1024;  // The threads that add up the blocks' sums.

struct ScalarMath {
  template <class A>
  static MMF_INLINE A exp(A x) {
    return std::exp(x);
  }
  template <class A>
  static MMF_INLINE A log1p(A x) {
    return std::log1p(x);
  }
};

// The whole block must call. Only its first thread gets the sum.
template <class A>
__device__ __forceinline__ A block_sum(A value) {
  __shared__ A warp_sums[kWarp];
  value = warp_sum(value);
  if (threadIdx.x % kWarp == 0) warp_sums[threadIdx.x / kWarp] = value;
  __syncthreads();
  return threadIdx.x < kWarp ? warp_sum(threadIdx.x < blockDim.x / kWarp ? warp_sums[threadIdx.x] : A(0))
                             : A(0);
}

template <class A>
__device__ __forceinline__ void record_block_sum(A value, A* sums) {
  value = block_sum(value);
  if (threadIdx.x == 0) sums[blockIdx.x] = value;
}

template <class T>
__global__ void __launch_bounds__(kLastBlock) add_up(const Acc<T>* sums, int64_t count, T* total) {
  double sum = 0;
#pragma unroll 8
  for (int64_t i = threadIdx.x; i < count; i += kLastBlock) sum += sums[i];
  sum = block_sum(sum);
  if (threadIdx.x == 0) *total = T(Acc<T>(sum));
}

// Runs kernel(arguments..., losses, block sums), with one of those two null, and finishes a sum.
template <class T, class Kernel, class... Arguments>
void launch_loss(Context& context, Kernel kernel, int64_t threads, const Out& output,
                 const Arguments&... arguments) {
  const int64_t blocks = ceil_div(threads, kBlock);
  Acc<T>* sums = output.dim ? nullptr : context.scratch<Acc<T>>(blocks + 1);
  launch(context, kernel, blocks, kBlock, arguments..., sums ? nullptr : output.data<T>(), sums);
  if (sums) launch(context, add_up<T>, 1, kLastBlock, sums, blocks, output.data<T>());
}

// Whole packets move as one access where they are aligned.
template <class T>
__device__ __forceinline__ bool is_packet(const T* data, int64_t count) {
  return count >= kPacket && reinterpret_cast<uintptr_t>(data) % alignof(Packet<T, kPacket>) == 0;
}

template <class T>
__device__ __forceinline__ Packet<Acc<T>, kPacket> load_up_to(const T* source, int64_t count) {
  if (is_packet(source, count)) return load<kPacket>(source);
  Packet<Acc<T>, kPacket> packet;
  for (int i = 0; i < kPacket; ++i) packet[i] = i < count ? Acc<T>(source[i]) : 0;
  return packet;
}

template <class T>
__device__ __forceinline__ void store_up_to(T* target, int64_t count, const Packet<Acc<T>, kPacket>& packet) {
  if (is_packet(target, count)) return store(target, packet);
  for (int i = 0; i < kPacket; ++i) {
    if (i < count) target[i] = T(packet[i]);
  }
}

// Calls visit(i, term, sign, factor) for the packet at `first`. Past the last logit, the factor is zero.
template <class T, class Visit>
__device__ __forceinline__ void for_each_sigmoid_term(const FocalLoss<T>& call, int64_t first, int64_t count,
                                                      const Visit& visit) {
  using A = Acc<T>;
  using Term = SigmoidTerm<A, A, ScalarMath>;
  const Packet<A, kPacket> logits = load_up_to(call.logits + first, count);
  int64_t row = first / call.classes, column = first - row * call.classes, label = call.labels[row];
  A weight = call.row_weight(label);
#pragma unroll
  for (int i = 0; i < kPacket; ++i, ++column) {
    if (i > 0 && column == call.classes) {
      column = 0, label = i < count ? call.labels[++row] : -1;
      weight = call.row_weight(label);
    }
    const A sign = column == label ? -1 : 1;
    const A factor = weight * (column == label ? call.positive_factor : call.negative_factor);
    visit(i, Term(sign * logits[i], Term::odds_of(logits[i]), call.gamma), sign, i < count ? factor : A(0));
  }
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) sigmoid_losses(FocalLoss<T> call, T* losses, A* sums) {
  const int64_t first = thread_index() * kPacket, count = call.rows * call.classes - first;
  Packet<A, kPacket> packet = {};
  if (count > 0) {
    for_each_sigmoid_term(call, first, count,
                          [&](int i, const auto& term, A, A factor) { packet[i] = factor * term.loss(); });
    if (losses) store_up_to(losses + first, count, packet);
  }
  if (sums) record_block_sum((packet[0] + packet[1]) + (packet[2] + packet[3]), sums);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    sigmoid_gradients(FocalLoss<T> call, const T* grad, bool summed, T* grad_input) {
  const int64_t first = thread_index() * kPacket, count = call.rows * call.classes - first;
  if (count <= 0) return;
  Packet<A, kPacket> packet;
  if (summed) {
    for (A& upstream : packet.values) upstream = A(*grad);
  } else {
    packet = load_up_to(grad + first, count);
  }
  for_each_sigmoid_term(call, first, count, [&](int i, const auto& term, A sign, A factor) {
    packet[i] *= sign * factor * term.slope(call.gamma);
  });
  store_up_to(grad_input + first, count, packet);
}

// A power of two that leaves each lane enough classes to outweigh the work that is done once for a row.
int team_size(int64_t classes) {
  int lanes = 1;
  while (lanes < kWarp && lanes * 12 < classes) lanes *= 2;
  return lanes;
}

// A team's row. The whole warp must construct one; it is `counted` unless it is past the end or has no class.
template <class T, class A = Acc<T>>
struct SoftmaxRow {
  int64_t index, label;
  int lane;
  bool counted;
  const T* logits;
  A peak = -std::numeric_limits<A>::infinity(), others = 0;

  __device__ SoftmaxRow(const FocalLoss<T>& call, int lanes)
      : index(int64_t(blockIdx.x) * (kBlock / lanes) + threadIdx.x / lanes),
        label(index < call.rows ? call.labels[index] : -1),
        lane(threadIdx.x % lanes),
        counted(call.is_class(label)),
        logits(call.logits + index * call.classes) {
    const int64_t classes = counted ? call.classes : 0;
#pragma unroll 4
    for (int64_t c = lane; c < classes; c += lanes) peak = greater(peak, A(logits[c]));
    peak = warp_reduce(peak, [](A a, A b) { return greater(a, b); }, lanes);
#pragma unroll 4
    for (int64_t c = lane; c < classes; c += lanes) others += c == label ? A(0) : odds(c);
    others = warp_sum(others, lanes);
  }

  __device__ A odds(int64_t c) const { return std::exp(A(logits[c]) - peak); }
  __device__ SoftmaxTerm<A> term(A gamma) const { return {A(logits[label]) - peak, others, gamma}; }
};

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock) softmax_losses(FocalLoss<T> call, int lanes, T* losses, A* sums) {
  const SoftmaxRow<T> row(call, lanes);
  A loss = 0;
  if (row.lane == 0 && row.index < call.rows) {
    if (row.counted) loss = call.positive_factor * call.row_weight(row.label) * row.term(call.gamma).loss();
    if (losses) losses[row.index] = T(loss);
  }
  if (sums) record_block_sum(loss, sums);
}

template <class T, class A = Acc<T>>
__global__ void __launch_bounds__(kBlock)
    softmax_gradients(FocalLoss<T> call, int lanes, const T* grad, bool summed, T* grad_input) {
  const SoftmaxRow<T> row(call, lanes);
  if (row.index >= call.rows) return;
  T* results = grad_input + row.index * call.classes;
  if (!row.counted) {
    for (int64_t c = row.lane; c < call.classes; c += lanes) results[c] = T(A(0));
    return;
  }
  const SoftmaxTerm<A> term = row.term(call.gamma);
  const A upstream = A(grad[summed ? 0 : row.index]);
  const A slope = upstream * call.positive_factor * call.row_weight(row.label) * term.slope(call.gamma);
#pragma unroll 4
  for (int64_t c = row.lane; c < call.classes; c += lanes) {
    results[c] = T(slope * (c == row.label ? -term.miss : term.normaliser * row.odds(c)));
  }
}

}  // namespace

void sigmoid_focal_loss(Context& context, const In& input, const In& target, const In& weight, double gamma,
                        double alpha, double scale, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    launch_loss<T>(context, sigmoid_losses<T>, ceil_div(input.numel, kPacket), output,
                   FocalLoss<T>(input, target, weight, gamma, alpha, scale));
  });
}

void sigmoid_focal_loss_backward(Context& context, const In& grad, const In& input, const In& target,
                                 const In& weight, double gamma, double alpha, double scale,
                                 const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    launch_threads(context, sigmoid_gradients<T>, ceil_div(input.numel, kPacket),
                   FocalLoss<T>(input, target, weight, gamma, alpha, scale), grad.data<T>(), grad.dim == 0,
                   grad_input.data<T>());
  });
}

void softmax_focal_loss(Context& context, const In& input, const In& target, const In& weight, double gamma,
                        double alpha, double scale, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const FocalLoss<T> call(input, target, weight, gamma, alpha, scale);
    const int lanes = team_size(call.classes);
    launch_loss<T>(context, softmax_losses<T>, call.rows * lanes, output, call, lanes);
  });
}

void softmax_focal_loss_backward(Context& context, const In& grad, const In& input, const In& target,
                                 const In& weight, double gamma, double alpha, double scale,
                                 const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const FocalLoss<T> call(input, target, weight, gamma, alpha, scale);
    const int lanes = team_size(call.classes);
    launch_threads(context, softmax_gradients<T>, call.rows * lanes, call, lanes, grad.data<T>(),
                   grad.dim == 0, grad_input.data<T>());
  });
}

}  // namespace mmf
