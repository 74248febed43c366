// Element types, and arithmetic that reads the same on the host and on the device.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define MMF_INLINE __host__ __device__ __forceinline__
#else
#include <torch/headeronly/util/BFloat16.h>
#include <torch/headeronly/util/Half.h>
#define MMF_INLINE inline __attribute__((always_inline))
#endif

namespace mmf {

#ifdef __CUDACC__
using Half = __half;
using BFloat16 = __nv_bfloat16;
#else
using Half = torch::headeronly::Half;
using BFloat16 = torch::headeronly::BFloat16;
#endif

// The type in which values of T are summed and their coordinates are kept.
template <class T>
using Acc = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class To, class From>
MMF_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// These take SIMD vectors too. Where a comparison meets NaN, the result is `b`.
template <class T>
MMF_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
MMF_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

// NaN becomes `low`, so the result is always safe to turn into an index.
template <class T>
MMF_INLINE T clamp(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

MMF_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// A product that is never fused into a following sum. Geometry uses it, because a last bit that differs
// between machines flips decisions. The host compiler is told never to fuse.
template <class T>
MMF_INLINE T unfused_mul(T a, T b) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    return __fmul_rn(a, b);
  } else {
    return __dmul_rn(a, b);
  }
#else
  return a * b;
#endif
}

template <class T>
MMF_INLINE bool is_finite(T value) {
  return value - value == T(0);
}

template <class A>
using Bits = std::conditional_t<sizeof(A) == 8, uint64_t, uint32_t>;

// An unsigned integer that sorts as the number does. Both zeros are equal, and NaN is least.
template <class A>
MMF_INLINE Bits<A> sort_key(A value) {
  constexpr Bits<A> kSign = Bits<A>(1) << (8 * sizeof(A) - 1);
  if (value != value) return 0;
  const auto bits = bit_cast<Bits<A>>(value + A(0));
  return bits & kSign ? ~bits : bits | kSign;
}

// The first index in [begin, end) at which `reached` holds; it must hold from there on.
template <class Index, class Predicate>
MMF_INLINE Index first_where(Index begin, Index end, const Predicate& reached) {
  Index count = end - begin;
  if (count <= 0) return begin;
  for (; count > 1; count -= count / 2) begin += reached(begin + count / 2 - 1) ? 0 : count / 2;
  return begin + !reached(begin);
}

}  // namespace mmf
