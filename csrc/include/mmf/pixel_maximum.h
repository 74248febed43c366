// Maxima over Pixels, channel by channel. NaN counts as the largest value, and the first of equals wins.
#pragma once

#include <mmf/channel_block.h>

namespace mmf {

// NaN is tracked apart, which keeps each chain of dependent instructions one long.
template <class P>
class RunningMaximum {
 public:
  MMF_INLINE RunningMaximum() {
    for (Part& part : largest_) part = typename P::Scalar(-INFINITY) - Part{};
  }

  MMF_INLINE void take(const P& pixel) {
    for (int i = 0; i < P::kParts; ++i) {
      largest_[i] = greater(largest_[i], pixel.parts[i]);
      has_nan_[i] |= pixel.parts[i] != pixel.parts[i];
    }
  }

  MMF_INLINE P value() const {
    P result;
    for (int i = 0; i < P::kParts; ++i)
      result.parts[i] = has_nan_[i] ? typename P::Scalar(NAN) - Part{} : largest_[i];
    return result;
  }

 private:
  using Part = typename P::Part;
  Part largest_[P::kParts];
  decltype(Part{} != Part{}) has_nan_[P::kParts] = {};
};

// Where each channel has its maximum.
template <class P>
class Winners {
 public:
  // search(offer) must call offer(place, pixel) for the pixels that `maximum` was taken over, last to first.
  template <class Search>
  MMF_INLINE Winners(const P& maximum, const Search& search) {
    Places places[P::kParts] = {};
    search([&](Place place, const P& pixel) {
      for (int i = 0; i < P::kParts; ++i) {
        const auto wins = (pixel.parts[i] == maximum.parts[i]) | (pixel.parts[i] != pixel.parts[i]);
        places[i] = wins ? place - Places{} : places[i];
      }
    });
    memcpy(places_, places, sizeof places);
  }

  MMF_INLINE int64_t operator[](int channel) const { return places_[channel]; }

 private:
  using Place = simd::Int<typename P::Scalar>;
  using Places = std::conditional_t<P::kChannels == 1, Place, simd::Vec<Place>>;
  Place places_[P::kChannels];
};

}  // namespace mmf
