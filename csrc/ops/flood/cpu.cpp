// A breadth-first flood of labels over an image. It is serial by nature, so there is no CUDA kernel.
#include <mmf/bind.h>

namespace mmf {
namespace {

template <class A>
MMF_INLINE A squared_distance(const A* a, const A* b, int64_t depth) {
  A sum = 0;
  for (int64_t d = 0; d < depth; ++d) sum += (a[d] - b[d]) * (a[d] - b[d]);
  return sum;
}

}  // namespace

// Spreads the int32 (H, W) `labels` in place, from the labelled pixels among `sources` over the unlabelled
// ones in `mask`. A pixel joins a label only if its row of the (H, W, D) `embedding` is nearer than `limit`
// to the label's row of the (K, D) `centres`. All are contiguous; the masks are bool, and the floats float32
// or float64.
void flood(Context&, const In& sources, const In& mask, const In& embedding, const In& centres, double limit,
           const Out& labels) {
  dispatch_wide(embedding.dtype, [&]<class A>(A) {
    const int64_t count = labels.numel, width = labels.size[1], depth = centres.size[1];
    const bool *is_source = sources.data<bool>(), *is_open = mask.data<bool>();
    const A *points = embedding.data<A>(), *means = centres.data<A>(), squared_limit = A(limit * limit);
    int32_t* owners = labels.data<int32_t>();

    std::vector<int64_t> queue;
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      if (is_source[pixel] && owners[pixel] > 0 && owners[pixel] < centres.size[0]) queue.push_back(pixel);
    }
    for (size_t next = 0; next < queue.size(); ++next) {
      const int64_t pixel = queue[next], x = pixel % width;
      const int32_t label = owners[pixel];
      const auto offer = [&](int64_t neighbour) {
        if (owners[neighbour] != 0 || !is_open[neighbour]) return;
        if (!(squared_distance(points + neighbour * depth, means + label * depth, depth) < squared_limit))
          return;
        owners[neighbour] = label;
        queue.push_back(neighbour);
      };
      if (pixel >= width) offer(pixel - width);
      if (pixel + width < count) offer(pixel + width);
      if (x > 0) offer(pixel - 1);
      if (x + 1 < width) offer(pixel + 1);
    }
  });
}

MMF_BIND(flood);

}  // namespace mmf
