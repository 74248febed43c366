// What the CPU kernels share: loops over rows, and polygons that go through the core a vector at a time.
#pragma once

#include <mmf/simd.h>
#include <mmf/threads.h>

#include <utility>

#include "math.h"

namespace mmf {

constexpr int kPairLanes = simd::kLanes<double>;

template <class Body>
void for_each_row(Context&, int64_t count, const Body& body) {
  constexpr int64_t kFewestForThreads = 512;
  parallel_for(count, kFewestForThreads, [&](int64_t begin, int64_t end) {
    const Body local = body;  // No store can change a copy, so its dtypes are read once.
    for (int64_t row = begin; row < end; ++row) local(row);
  });
}

// One polygon in each lane.
template <int N, class PolygonOf>
MMF_INLINE Polygon<N, simd::Vec<double>> gather(const PolygonOf& polygon_of) {
  constexpr int kNumbers = sizeof(Polygon<N>) / sizeof(double);
  simd::Vec<double> numbers[kNumbers];
  for (int i = 0; i < kNumbers; ++i) {
    const auto number = [&](int lane) { return reinterpret_cast<const double*>(&polygon_of(lane))[i]; };
    numbers[i] = [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return simd::Vec<double>{number(kLane)...};
    }(std::make_integer_sequence<int, kPairLanes>());
  }
  return bit_cast<Polygon<N, simd::Vec<double>>>(numbers);
}

// Calls visit(lane) for each lane that a comparison of floats has set.
template <class Visit>
MMF_INLINE void for_each_set(simd::Vec<int32_t> mask, const Visit& visit) {
#if defined(__AVX512F__)
  unsigned bits = _mm512_test_epi32_mask(bit_cast<__m512i>(mask), bit_cast<__m512i>(mask));
#elif defined(__AVX2__)
  unsigned bits = _mm256_movemask_ps(bit_cast<__m256>(mask));
#else
  if (!simd::any(mask)) return;
  unsigned bits = 0;
  for (int lane = 0; lane < simd::kLanes<float>; ++lane) bits |= mask[lane] & 1 << lane;
#endif
  for (; bits; bits &= bits - 1) visit(__builtin_ctz(bits));
}

}  // namespace mmf
