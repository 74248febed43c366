// Loads and stores for the end of an array, where less than a vector may be left.
#pragma once

#include <mmf/simd.h>

namespace mmf::simd {

// Reads at most `count` elements. The other lanes get `fill`.
template <class T>
MMF_INLINE Vec<Acc<T>> load_up_to(const T* source, int64_t count, Acc<T> fill = 0) {
  if (count >= kLanes<Acc<T>>) [[likely]] {
    return load(source);
  }
  Acc<T> lanes[kLanes<Acc<T>>];
  for (int lane = 0; lane < kLanes<Acc<T>>; ++lane) lanes[lane] = lane < count ? Acc<T>(source[lane]) : fill;
  return load(lanes);
}

// Writes at most `count` elements.
template <class T>
MMF_INLINE void store_up_to(T* target, int64_t count, Vec<Acc<T>> vector) {
  if (count >= kLanes<Acc<T>>) [[likely]] {
    return store(target, vector);
  }
  T lanes[kLanes<Acc<T>>];
  store(lanes, vector);
  for (int lane = 0; lane < count; ++lane) target[lane] = lanes[lane];
}

}  // namespace mmf::simd
