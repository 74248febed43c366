// SIMD vectors for CPU kernels, on the vector extensions of GCC and Clang.
//
// The CPU library is built once for each instruction set and Python loads the best one, so code here and in
// the kernels is plain: no target attributes, and no way for AVX2 to leak into the baseline.
#pragma once

#include <mmf/scalar.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace mmf::simd {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
constexpr __mmask16 kEveryLane = 0xffff;  // GCC 12 warns of its own intrinsics that take no mask.
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class A>
struct VectorOf {
  typedef A Type __attribute__((vector_size(kVectorBytes)));
};

// Has the arithmetic operators, comparisons, `mask ? a : b` and `[]`.
template <class A>
using Vec = typename VectorOf<A>::Type;

template <class A>
constexpr int kLanes = kVectorBytes / sizeof(A);

// The signed integer as wide as A: the lanes of a comparison's result.
template <class A>
using Int = std::make_signed_t<Bits<A>>;

template <class A>
MMF_INLINE Vec<A> broadcast(A value) {
  return value - Vec<A>{};
}

// Unaligned. Half types are widened to float here, and rounded by `store`.
template <class T>
MMF_INLINE Vec<Acc<T>> load(const T* source) {
  Vec<Acc<T>> vector;
  if constexpr (std::is_floating_point_v<T>) {
    memcpy(&vector, source, sizeof vector);
#if defined(__AVX512F__)
  } else if constexpr (std::is_same_v<T, Half>) {
    vector = _mm512_maskz_cvtph_ps(kEveryLane, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source)));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const __m256i narrow = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source));
    vector =
        bit_cast<Vec<float>>(bit_cast<Vec<uint32_t>>(_mm512_maskz_cvtepu16_epi32(kEveryLane, narrow)) << 16);
#elif defined(__AVX2__)
  } else if constexpr (std::is_same_v<T, Half>) {
    vector = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const __m256i wide = _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
    vector = _mm256_castsi256_ps(_mm256_slli_epi32(wide, 16));
#endif
  } else {
    for (int lane = 0; lane < kLanes<float>; ++lane) vector[lane] = source[lane];
  }
  return vector;
}

// Rounded to nearest even, in the low half of each lane.
MMF_INLINE Vec<uint32_t> bfloat16_bits(Vec<float> vector) {
  const auto bits = bit_cast<Vec<uint32_t>>(vector);
  return vector == vector ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
}

template <class T>
MMF_INLINE void store(T* target, Vec<Acc<T>> vector) {
  if constexpr (std::is_floating_point_v<T>) {
    typedef T Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(T))));
    *reinterpret_cast<Unaligned*>(target) = vector;
#if defined(__AVX512F__)
  } else if constexpr (std::is_same_v<T, Half>) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(target),
                        _mm512_maskz_cvtps_ph(kEveryLane, vector, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto wide = bit_cast<__m512i>(bfloat16_bits(vector));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), _mm512_maskz_cvtepi32_epi16(kEveryLane, wide));
#elif defined(__AVX2__)
  } else if constexpr (std::is_same_v<T, Half>) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target), _mm256_cvtps_ph(vector, _MM_FROUND_TO_NEAREST_INT));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto wide = bit_cast<__m256i>(bfloat16_bits(vector));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(target),
                     _mm_packus_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1)));
#endif
  } else {
    for (int lane = 0; lane < kLanes<float>; ++lane) target[lane] = T(vector[lane]);
  }
}

// a * b + c, fused where the machine can.
template <class V>
MMF_INLINE V mul_add(V a, V b, V c) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm512_fmadd_ps(a, b, c);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm512_fmadd_pd(a, b, c);
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<V, Vec<float>>) return _mm256_fmadd_ps(a, b, c);
  if constexpr (std::is_same_v<V, Vec<double>>) return _mm256_fmadd_pd(a, b, c);
#endif
  return a * b + c;
}

template <class Mask>
MMF_INLINE bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(bit_cast<__m512i>(mask), bit_cast<__m512i>(mask));
#elif defined(__AVX2__)
  return !_mm256_testz_si256(bit_cast<__m256i>(mask), bit_cast<__m256i>(mask));
#else
  const auto halves = bit_cast<Vec<uint64_t>>(mask);
  return halves[0] | halves[1];
#endif
}

// Bit i is set where lane i of a comparison's result is true.
template <class Mask>
MMF_INLINE unsigned bits(Mask mask) {
  constexpr int kCount = sizeof mask / sizeof mask[0];
#if defined(__AVX512F__)
  const auto whole = bit_cast<__m512i>(mask);
  return kCount == 16 ? _mm512_movepi32_mask(whole) : _mm512_movepi64_mask(whole);
#elif defined(__AVX2__)
  return kCount == 8 ? _mm256_movemask_ps(bit_cast<__m256>(mask))
                     : _mm256_movemask_pd(bit_cast<__m256d>(mask));
#else
  unsigned result = 0;
  for (int lane = 0; lane < kCount; ++lane) result |= unsigned(mask[lane] & 1) << lane;
  return result;
#endif
}

// Calls visit(i) for each set bit, from the lowest.
template <class Visit>
MMF_INLINE void for_each_bit(unsigned set, const Visit& visit) {
  for (; set; set &= set - 1) visit(__builtin_ctz(set));
}

// Combines all lanes, half with half. `combine` must take vectors of any width, and numbers.
template <class V, class Combine>
MMF_INLINE auto fold(V vector, const Combine& combine) {
  using A = std::decay_t<decltype(vector[0])>;
  if constexpr (sizeof(V) == 2 * sizeof(A)) {
    return A(combine(vector[0], vector[1]));
  } else {
    typedef A HalfVector __attribute__((vector_size(sizeof(V) / 2)));
    struct Halves {
      HalfVector low, high;
    };
    const auto halves = bit_cast<Halves>(vector);
    return fold(combine(halves.low, halves.high), combine);
  }
}

template <class V>
MMF_INLINE auto largest(V vector) {
  return fold(vector, [](auto a, auto b) { return greater(a, b); });
}

template <class V>
MMF_INLINE auto smallest(V vector) {
  return fold(vector, [](auto a, auto b) { return lesser(a, b); });
}

#ifdef __AVX512F__
// The even lanes of `a` and then those of `b`; with `odd`, the odd ones.
MMF_INLINE Vec<float> alternate_lanes(Vec<float> a, Vec<float> b, int odd) {
  const Vec<int32_t> even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  return _mm512_permutex2var_ps(a, bit_cast<__m512i>(even + odd), b);
}
#endif

// Swaps the rows and columns of a square of vectors.
template <class V, int kSide>
MMF_INLINE void transpose(V (&rows)[kSide]) {
#if defined(__AVX512F__)
  if constexpr (kSide == 16) {
#pragma GCC unroll 4
    for (int round = 0; round < 4; ++round) {  // Each moves one bit of an index from the column to the row.
      V next[16];
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) next[i] = alternate_lanes(rows[i % 8 * 2], rows[i % 8 * 2 + 1], i / 8);
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) rows[i] = next[i];
    }
    return;
  }
#elif defined(__AVX2__)
  if constexpr (kSide == 8) {
    __m256 pairs[8], quads[8];
    for (int i = 0; i < 8; i += 2) {
      pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
      pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    for (int i = 0; i < 8; i += 2) {
      const int first = (i & 4) + (i >> 1 & 1);
      quads[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
      quads[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    for (int i = 0; i < 4; ++i) {
      rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
      rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
    return;
  }
#endif
  std::decay_t<decltype(rows[0][0])> columns[kSide][kSide];
  for (int i = 0; i < kSide; ++i) {
    for (int j = 0; j < kSide; ++j) columns[i][j] = rows[j][i];
  }
  memcpy(rows, columns, sizeof columns);
}

}  // namespace mmf::simd
