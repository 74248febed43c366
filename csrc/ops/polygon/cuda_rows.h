// A thread for each row.
#pragma once

#include <mmf/cuda.h>

#include "math.h"

namespace mmf {

// Rows take long and are few, so small blocks spread them over more of the device.
constexpr int kRowBlock = 64;

template <class Body>
__global__ void __launch_bounds__(kRowBlock) visit_rows(int64_t count, Body body) {
  if (cuda::thread_index() < count) body(cuda::thread_index());
}

template <class Body>
void for_each_row(Context& context, int64_t count, const Body& body) {
  cuda::launch(context, visit_rows<Body>, ceil_div(count, kRowBlock), kRowBlock, count, body);
}

}  // namespace mmf
