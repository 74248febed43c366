// Kernels that use the parts of the kit which none of our ops do, and some with faults.
#include <mmf/bind.h>
#include <mmf/threads.h>

#include <algorithm>

namespace mmf {

// The bytes where `mask` is set, each with the sum of `shifts` added; and whether each is then even.
Outs<2> compress(Context& context, const In& bytes, const In& mask, const Ints& shifts) {
  const bool* chosen = mask.data<bool>();
  const int64_t count = std::count(chosen, chosen + mask.numel, true);
  const Out values = context.output<uint8_t>({count}), even = context.output<bool>({count, 1});
  for (int64_t i = 0, row = 0; i < bytes.numel; ++i) {
    if (!chosen[i]) continue;
    uint8_t& value = values.data<uint8_t>()[row] = bytes.data<uint8_t>()[i];
    for (const int64_t shift : shifts) value += shift;
    even.data<bool>()[row++] = value % 2 == 0;
  }
  return {values, even};
}

void take_scratch(Context& context, const In&, int64_t bytes) { context.scratch<char>(bytes); }

// Starts anew in each thread's range, which only large inputs would show.
void faulty_running_sum(Context&, const In& input, const Out& output) {
  parallel_for(input.numel, 1 << 20, [&](int64_t begin, int64_t end) {
    float sum = 0;
    for (int64_t i = begin; i < end; ++i) output.data<float>()[i] = sum += input.data<float>()[i];
  });
}

MMF_BIND(compress);
MMF_BIND(take_scratch);
MMF_BIND(faulty_running_sum);

}  // namespace mmf
