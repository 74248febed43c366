// For each of the (B, N, D) `points`, the index of the nearest of the (B, M, D) `others`: the first of
// equals, and 0 if none is at a finite distance. D is 2 or 3. Both are contiguous and in one accumulation
// type, and `nearest` is (B, N) and int32.
#include <mmf/bind.h>

namespace mmf {

void nearest_points(Context&, const In& points, const In& others, const Out& nearest);

MMF_BIND(nearest_points);

}  // namespace mmf
