#include <mmf/simd_math.h>
#include <mmf/simd_tail.h>
#include <mmf/tensor.h>
#include <mmf/threads.h>

namespace mmf {

void silu(Context&, const In& input, const Out& output) {
  constexpr int64_t kElementsForAThread = 1 << 15;
  const float* source = input.data<float>();
  float* target = output.data<float>();
  parallel_for(input.numel, kElementsForAThread, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += simd::kLanes<float>) {
      const auto x = simd::load_up_to(source + i, end - i);
      const auto small = simd::exp_nonpositive(x < 0 ? x : -x);
      simd::store_up_to(target + i, end - i, (x < 0 ? x * small : x) / (1 + small));
    }
  });
}

}  // namespace mmf
