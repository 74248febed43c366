// Exponentials, logarithms and sums across lanes. The float versions are within a few units in the last
// place; doubles go through the C library. NaN stays NaN.
#pragma once

#include <mmf/simd.h>

namespace mmf::simd {

// The coefficients start with the highest power's.
template <int kCount>
MMF_INLINE Vec<float> polynomial(Vec<float> x, const float (&coefficients)[kCount]) {
  // Taking them in pairs halves the chain of steps that wait for each other.
  const auto pair = [&](int i) {
    return mul_add(broadcast(coefficients[i]), x, broadcast(coefficients[i + 1]));
  };
  Vec<float> sum = kCount % 2 ? broadcast(coefficients[0]) : pair(0);
  for (int i = 2 - kCount % 2; i < kCount; i += 2) sum = mul_add(sum, x * x, pair(i));
  return sum;
}

// exp(x) for x <= 0. Results that would be subnormal are zero.
MMF_INLINE Vec<float> exp_nonpositive(Vec<float> x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding this leaves the nearest integer in the low bits.
  constexpr float kLog2High = 0.693359375f, kLog2Low = -2.12194440e-4f;
  const Vec<float> shifted = mul_add(x, broadcast(1.44269504f), broadcast(kRounder + 127));
  const Vec<float> twos = shifted - (kRounder + 127);
  const Vec<float> rest = mul_add(twos, broadcast(-kLog2Low), mul_add(twos, broadcast(-kLog2High), x));
  const Vec<float> mantissa = polynomial(rest, {0.00139261818f, 0.00836317763f, 0.0416665546f, 0.16666577f,
                                                0.5f, 1.0f, 1.0f});  // A Chebyshev fit, as is the one below.
  return x < -87.3f ? Vec<float>{} : mantissa * bit_cast<Vec<float>>(bit_cast<Vec<uint32_t>>(shifted) << 23);
}

// log(1 + x) for 0 <= x <= 1.
MMF_INLINE Vec<float> log1p_unit(Vec<float> x) {
  return x * polynomial(x, {-0.0044662116f, 0.0252240543f, -0.0667577251f, 0.115618454f, -0.158475657f,
                            0.198541062f, -0.249865262f, 0.333328419f, -0.49999997f, 1.0f});
}

inline Vec<double> exp_nonpositive(Vec<double> x) {
  for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = std::exp(x[lane]);
  return x;
}

inline Vec<double> log1p_unit(Vec<double> x) {
  for (int lane = 0; lane < kLanes<double>; ++lane) x[lane] = std::log1p(x[lane]);
  return x;
}

template <class V>
MMF_INLINE auto sum(V vector) {
  auto total = vector[0];
  for (size_t lane = 1; lane < sizeof vector / sizeof total; ++lane) total += vector[lane];
  return total;
}

// Lane i of the result is the sum of rows[i]. Every lane is added up in the same order.
template <class V, int kSide>
MMF_INLINE V sum_each(const V (&rows)[kSide]) {
#if defined(__AVX512F__)
  if constexpr (kSide == 16) {
    const auto fold = [](V a, V b) { return alternate_lanes(a, b, 0) + alternate_lanes(a, b, 1); };
    const auto fold_four = [&](const V* four) {
      return fold(fold(four[0], four[1]), fold(four[2], four[3]));
    };
    const V quarters[] = {fold_four(rows), fold_four(rows + 4), fold_four(rows + 8), fold_four(rows + 12)};
    return fold_four(quarters);
  }
#elif defined(__AVX2__)
  if constexpr (kSide == 8) {
    const auto fold = [](V a, V b) { return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd); };
    const V low = fold(fold(rows[0], rows[1]), fold(rows[2], rows[3]));
    const V high = fold(fold(rows[4], rows[5]), fold(rows[6], rows[7]));
    return _mm256_permute2f128_ps(low, high, 0x21) + _mm256_blend_ps(low, high, 0xf0);
  }
#endif
  V sums = {};
  for (int row = 0; row < kSide; ++row) sums[row] = sum(rows[row]);
  return sums;
}

}  // namespace mmf::simd
