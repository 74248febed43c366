// Focal loss is miss^gamma * surprise, where `miss` is the probability of the wrong answer and `surprise` is
// -log(1 - miss). Both come straight from the logits, so that neither rounds to 0 or overflows on the way.
#pragma once

#include <mmf/tensor.h>

#include <limits>

namespace mmf {

template <class T, class A = Acc<T>>
struct FocalLoss {
  const T* logits;
  const int64_t* labels;
  const A* class_weights;  // May be null.
  int64_t rows, classes;
  A gamma;
  A positive_factor, negative_factor;

  FocalLoss(const In& input, const In& target, const In& weight, double gamma, double alpha, double scale)
      : logits(input.data<T>()),
        labels(target.data<int64_t>()),
        class_weights(weight.data<A>()),
        rows(input.size[0]),
        classes(input.size[1]),
        gamma(A(gamma)),
        positive_factor(A(alpha * scale)),
        negative_factor(A((1 - alpha) * scale)) {}

  MMF_INLINE bool is_class(int64_t label) const { return label >= 0 && label < classes; }
  MMF_INLINE A row_weight(int64_t label) const {
    return class_weights && is_class(label) ? class_weights[label] : A(1);
  }
};

// Keeps an infinite factor from turning a product with zero into NaN. NaN stays.
template <class A, class V>
MMF_INLINE V capped(V value) {
  return lesser(std::numeric_limits<A>::max() - V{}, value);
}

// One class of the sigmoid loss. `wrong` is the logit of the wrong answer: the input, negated for the row's
// own class. V is A or a SIMD vector of it; `Math` has exp for x <= 0 and log1p for 0 <= x <= 1.
template <class A, class V, class Math>
struct SigmoidTerm {
  V miss, hit, surprise, focus;

  // Of the less likely answer, and so the same for either sign.
  static MMF_INLINE V odds_of(V logit) { return Math::exp(lesser(-logit, logit)); }

  MMF_INLINE SigmoidTerm(V wrong, V odds, A gamma) {
    const V softening = Math::log1p(odds);
    const V likelier = 1 / (1 + odds), rarer = odds * likelier;
    miss = wrong > 0 ? likelier : rarer;
    hit = wrong > 0 ? rarer : likelier;
    surprise = greater(V{}, wrong) + softening;
    focus = gamma == 2 ? miss * miss : Math::exp(-gamma * capped<A>(greater(V{}, -wrong) + softening));
  }

  MMF_INLINE V loss() const { return focus * surprise; }

  // The derivative by `wrong`.
  MMF_INLINE V slope(A gamma) const { return focus * (gamma * hit * capped<A>(surprise) + miss); }
};

// One row of the softmax loss. With the row's largest logit taken from each, `own` is the logit of its class
// and `others` is the sum of the exponentials of the rest.
template <class A>
struct SoftmaxTerm {
  A normaliser, miss, hit, surprise, focus;

  MMF_INLINE SoftmaxTerm(A own, A others, A gamma) {
    const A odds = std::exp(own);
    normaliser = 1 / (odds + others);
    miss = others * normaliser, hit = odds * normaliser;
    surprise = own == 0 ? std::log1p(others) : std::log(odds + others) - own;
    focus = gamma == 2 ? miss * miss : std::pow(miss, gamma);
  }

  MMF_INLINE A loss() const { return focus * surprise; }

  // The derivative by `surprise`. Times a class's probability it is that logit's gradient; times -miss, that
  // of the row's own class.
  MMF_INLINE A slope(A gamma) const {
    return focus * (1 + gamma * hit * (miss > 0 ? capped<A>(surprise) / miss : A(1)));
  }
};

}  // namespace mmf
