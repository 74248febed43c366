// Work is cut into chunks of a fixed size. A sum adds up each chunk and then the chunks in order, so it does
// not depend on the threads.
#include <mmf/memory.h>
#include <mmf/simd_math.h>
#include <mmf/simd_tail.h>
#include <mmf/threads.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "math.h"

namespace mmf {
namespace {

using simd::kLanes;
using simd::Vec;

constexpr int64_t kChunk = 1024;  // Logits.
constexpr int64_t kChunksForAThread = 16;

template <class T>
void check_labels(const FocalLoss<T>& call, int64_t highest) {
  const int64_t* found =
      std::find_if(call.labels, call.labels + call.rows, [&](auto x) { return x > highest; });
  if (found == call.labels + call.rows) return;
  require(false, "with ", call.classes, " classes a label must be at most ", highest, ", but target[",
          found - call.labels, "] is ", *found);
}

// Calls body(begin, end) on chunks that cover [0, count), and returns the sum of its results.
double sum_chunks(int64_t count, int64_t chunk, const std::function<double(int64_t, int64_t)>& body) {
  std::vector<double> sums(ceil_div(count, chunk));
  parallel_for(sums.size(), kChunksForAThread, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) sums[i] = body(i * chunk, lesser((i + 1) * chunk, count));
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

struct VectorMath {
  template <class V>
  static MMF_INLINE V exp(V x) {
    return simd::exp_nonpositive(x);
  }
  template <class V>
  static MMF_INLINE V log1p(V x) {
    return simd::log1p_unit(x);
  }
};

// Calls visit(index, count, term, sign, factor) on vectors that cover a chunk of the flattened logits. They
// run across the ends of rows, so that few classes are as fast as many.
template <class T, class Visit>
MMF_INLINE void for_each_sigmoid_term(const FocalLoss<T> call, int64_t begin, int64_t end,
                                      const Visit& visit) {
  using A = Acc<T>;
  using Term = SigmoidTerm<A, Vec<A>, VectorMath>;
  alignas(kCacheLine) A signs[kChunk], factors[kChunk], odds[kChunk];
  const T* logits = call.logits + begin;
  const int64_t count = end - begin;
  // In one loop with the rest, the exponential makes a chain too long for the processor to overlap.
  for (int64_t i = 0; i < count; i += kLanes<A>) {
    simd::store(odds + i, Term::odds_of(simd::load_up_to(logits + i, count - i)));
    simd::store(signs + i, simd::broadcast(A(1)));
    simd::store(factors + i, simd::broadcast(call.negative_factor));
  }
  std::fill(factors + count, factors + kChunk, A(0));
  for (int64_t row = begin / call.classes; row * call.classes < end; ++row) {
    const int64_t label = call.labels[row], first = row * call.classes - begin;
    if (!call.is_class(label)) continue;
    const A weight = call.row_weight(label);
    if (weight != 1) {
      std::fill(factors + greater<int64_t>(first, 0), factors + lesser(first + call.classes, count),
                call.negative_factor * weight);
    }
    if (const int64_t own = first + label; own >= 0 && own < count) {
      signs[own] = -1, factors[own] = call.positive_factor * weight;
    }
  }
  for (int64_t i = 0; i < count; i += kLanes<A>) {
    __builtin_prefetch(logits + kChunk + i);
    const Vec<A> sign = simd::load(signs + i);
    const Term term(sign * simd::load_up_to(logits + i, count - i), simd::load(odds + i), call.gamma);
    visit(begin + i, count - i, term, sign, simd::load(factors + i));
  }
}

// Calls visit(row, label, term, exponentials) for the rows that have a class, and skip(row) for the rest.
template <class T, class Visit, class Skip>
MMF_INLINE void for_each_softmax_term(const FocalLoss<T> call, int64_t begin, int64_t end, const Visit& visit,
                                      const Skip& skip) {
  using A = Acc<T>;
  constexpr A kNever = -std::numeric_limits<A>::infinity();
  const int64_t vectors = ceil_div(call.classes, kLanes<A>);
  const Buffer<Vec<A>> others(vectors);
  for (int64_t row = begin; row < end; ++row) {
    const int64_t label = call.labels[row];
    if (!call.is_class(label)) {
      skip(row);
      continue;
    }
    const T* logits = call.logits + row * call.classes;
    Vec<A> peaks = simd::broadcast(kNever), sums = {};
    for (int64_t i = 0; i < vectors; ++i) {
      others[i] = simd::load_up_to(logits + i * kLanes<A>, call.classes - i * kLanes<A>, kNever);
      peaks = greater(peaks, others[i]);
    }
    others[label / kLanes<A>][label % kLanes<A>] = kNever;
    A peak = peaks[0];
    for (int lane = 1; lane < kLanes<A>; ++lane) peak = greater(peak, peaks[lane]);
    for (int64_t i = 0; i < vectors; ++i) sums += others[i] = simd::exp_nonpositive(others[i] - peak);
    visit(row, label, SoftmaxTerm<A>(A(logits[label]) - peak, simd::sum(sums), call.gamma), others.data());
  }
}

int64_t rows_in_a_chunk(int64_t classes) { return ceil_div(kChunk, greater<int64_t>(classes, 1)); }

}  // namespace

void sigmoid_focal_loss(Context&, const In& input, const In& target, const In& weight, double gamma,
                        double alpha, double scale, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    const FocalLoss<T> call(input, target, weight, gamma, alpha, scale);
    check_labels(call, call.classes);
    T* losses = output.dim ? output.data<T>() : nullptr;
    prefer_huge_pages(losses, output.numel * sizeof(T));
    const double total = sum_chunks(input.numel, kChunk, [&](int64_t begin, int64_t end) {
      Vec<Acc<T>> sums = {};
      for_each_sigmoid_term(call, begin, end,
                            [&](int64_t index, int64_t count, auto term, auto, auto factor) {
                              const auto loss = factor * term.loss();
                              if (losses) simd::store_up_to(losses + index, count, loss);
                              sums += loss;
                            });
      return simd::sum(sums);
    });
    if (output.dim == 0) *output.data<T>() = T(Acc<T>(total));
  });
}

void sigmoid_focal_loss_backward(Context&, const In& grad, const In& input, const In& target,
                                 const In& weight, double gamma, double alpha, double scale,
                                 const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const FocalLoss<T> call(input, target, weight, gamma, alpha, scale);
    const T* grads = grad.data<T>();
    T* results = grad_input.data<T>();
    prefer_huge_pages(results, grad_input.numel * sizeof(T));
    sum_chunks(input.numel, kChunk, [&](int64_t begin, int64_t end) {
      const bool summed = grad.dim == 0;
      const Vec<A> shared = simd::broadcast(A(grads[0]));
      for_each_sigmoid_term(
          call, begin, end, [=](int64_t index, int64_t count, auto term, auto sign, auto factor) {
            const Vec<A> upstream = summed ? shared : simd::load_up_to(grads + index, count);
            simd::store_up_to(results + index, count, upstream * sign * factor * term.slope(call.gamma));
          });
      return 0.0;
    });
  });
}

void softmax_focal_loss(Context&, const In& input, const In& target, const In& weight, double gamma,
                        double alpha, double scale, const Out& output) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const FocalLoss<T> call(input, target, weight, gamma, alpha, scale);
    check_labels(call, call.classes - 1);
    T* losses = output.dim ? output.data<T>() : nullptr;
    const double total =
        sum_chunks(call.rows, rows_in_a_chunk(call.classes), [&](int64_t begin, int64_t end) {
          double sum = 0;
          const auto record = [&](int64_t row, A loss) {
            if (losses) losses[row] = T(loss);
            sum += loss;
          };
          for_each_softmax_term(
              call, begin, end,
              [&](int64_t row, int64_t label, auto term, auto) {
                record(row, call.positive_factor * call.row_weight(label) * term.loss());
              },
              [&](int64_t row) { record(row, 0); });
          return sum;
        });
    if (output.dim == 0) *output.data<T>() = T(A(total));
  });
}

void softmax_focal_loss_backward(Context&, const In& grad, const In& input, const In& target,
                                 const In& weight, double gamma, double alpha, double scale,
                                 const Out& grad_input) {
  dispatch(input.dtype, [&](auto zero) {
    using T = decltype(zero);
    using A = Acc<T>;
    const FocalLoss<T> call(input, target, weight, gamma, alpha, scale);
    const int64_t classes = call.classes;
    const T* grads = grad.data<T>();
    T* results = grad_input.data<T>();
    prefer_huge_pages(results, grad_input.numel * sizeof(T));
    sum_chunks(call.rows, rows_in_a_chunk(classes), [&](int64_t begin, int64_t end) {
      for_each_softmax_term(
          call, begin, end,
          [&](int64_t row, int64_t label, auto term, const Vec<A>* exponentials) {
            const A upstream = A(grads[grad.dim ? row : 0]);
            const A slope = upstream * call.positive_factor * call.row_weight(label) * term.slope(call.gamma);
            for (int64_t c = 0; c < classes; c += kLanes<A>) {
              simd::store_up_to(results + row * classes + c, classes - c,
                                slope * term.normaliser * *exponentials++);
            }
            results[row * classes + label] = T(-slope * term.miss);
          },
          [&](int64_t row) { std::fill_n(results + row * classes, classes, T(0)); });
      return 0.0;
    });
  });
}

}  // namespace mmf
