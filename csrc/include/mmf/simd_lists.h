// Vectors of keys and indices, and moving lanes by them.
#pragma once

#include <mmf/simd.h>

#include <array>

namespace mmf::simd {

// Unaligned.
template <class I>
MMF_INLINE Vec<I> load_integers(const I* source) {
  Vec<I> vector;
  memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class I>
MMF_INLINE void store_integers(I* target, Vec<I> vector) {
  typedef I Unaligned __attribute__((vector_size(kVectorBytes), aligned(sizeof(I))));
  *reinterpret_cast<Unaligned*>(target) = vector;
}

// 0, 1, 2 ...
template <class I>
MMF_INLINE Vec<I> lane_numbers() {
  Vec<I> numbers = {};
  for (int lane = 0; lane < kLanes<I>; ++lane) numbers[lane] = lane;
  return numbers;
}

// Each lane takes the lane of `low` and then `high` that its index names. Indices wrap round.
template <class V, class Indices>
MMF_INLINE V shuffle(V low, V high, Indices indices) {
#ifdef __clang__
  constexpr unsigned kCount = sizeof low / sizeof low[0];
  const V both[2] = {low, high};
  V taken = {};
  for (unsigned lane = 0; lane < kCount; ++lane)
    taken[lane] = both[indices[lane] / kCount % 2][indices[lane] % kCount];
  return taken;
#else
  return __builtin_shuffle(low, high, indices);
#endif
}

// For each byte, the numbers of its set bits.
inline constexpr auto kSetBits = [] {
  std::array<std::array<uint8_t, 8>, 256> lists = {};
  for (int byte = 0; byte < 256; ++byte) {
    for (int bit = 0, count = 0; bit < 8; ++bit) {
      if (byte >> bit & 1) lists[byte][count++] = bit;
    }
  }
  return lists;
}();

// Writes the lanes whose bits are in `chosen`, and returns their number. It may overwrite a whole vector.
template <class I>
MMF_INLINE int compress(I* target, Vec<I> values, unsigned chosen) {
#if defined(__AVX512F__)
  const auto whole = bit_cast<__m512i>(values);
  store_integers(target, bit_cast<Vec<I>>(sizeof(I) == 4 ? _mm512_maskz_compress_epi32(chosen, whole)
                                                         : _mm512_maskz_compress_epi64(chosen, whole)));
  return __builtin_popcount(chosen);
#elif defined(__AVX2__)
  if constexpr (sizeof(I) == 4) {
    const __m256i lanes =
        _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(&kSetBits[chosen])));
    store_integers(target, bit_cast<Vec<I>>(_mm256_permutevar8x32_epi32(bit_cast<__m256i>(values), lanes)));
    return __builtin_popcount(chosen);
  }
#endif
  int count = 0;
  for (int lane = 0; lane < kLanes<I>; ++lane) target[count] = values[lane], count += chosen >> lane & 1;
  return count;
}

}  // namespace mmf::simd
