// Loops on torch's thread pool.
#pragma once

#include <cstdint>
#include <functional>

namespace mmf {

// Calls body(begin, end) on disjoint ranges that cover [0, count), at most one for each thread, and on the
// calling thread alone if count <= grain. An exception keeps its type. A result must not depend on where the
// ranges are cut: give every output one owner. It is safe in a forked process.
void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body);

}  // namespace mmf
