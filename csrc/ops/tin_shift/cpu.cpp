#include <mmf/memory.h>
#include <mmf/threads.h>

#include <algorithm>

#include "math.h"

namespace mmf {

void tin_shift(Context&, const In& input, const In& shift, const Out& output) {
  constexpr int64_t kElementsForAThread = 1 << 16;
  if (input.numel == 0) return;
  const ShiftedRuns runs(input, shift);
  dispatch(input.dtype, [&]<class T>(T zero) {
    const T* from = input.data<T>();
    T* to = output.data<T>();
    prefer_huge_pages(to, output.numel * sizeof(T));
    parallel_for(input.numel / runs.length, kElementsForAThread / runs.length,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t run = begin; run < end; ++run) {
                     if (const int64_t source = runs.source(run); source >= 0) {
                       std::copy_n(from + source * runs.length, runs.length, to + run * runs.length);
                     } else {
                       std::fill_n(to + run * runs.length, runs.length, zero);
                     }
                   }
                 });
  });
}

}  // namespace mmf
