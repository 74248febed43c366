// The dataflow of nms/, over the polygons' bounds.
#include "../nms/cuda_search.h"
#include "cuda_rows.h"

namespace mmf {
namespace {

using namespace greedy;

struct PolygonRule {
  static constexpr bool kNeedsConfirming = true;
  const Polygon<4>* polygons;
  Threshold threshold;

  __device__ bool selects(const Box<float>& a, const Box<float>& b) const {
    return threshold.value < 0 || meet(a, b);
  }
  __device__ bool confirms(int32_t a, int32_t b) const {
    const bool is_either_flat = is_flat(polygons[a]) || is_flat(polygons[b]);
    return threshold.is_exceeded_by(is_either_flat ? 0 : iou(polygons[a], polygons[b]));
  }
};

struct KeptIndices {
  int64_t* keep;
  __device__ void write(int64_t row, int64_t box, double) const { keep[row] = box; }
};

}  // namespace

Out nms_polygons(Context& context, const In& boxes, const In& scores, const In& labels,
                 double iou_threshold) {
  if (scores.numel == 0) return context.output<int64_t>({0});
  const PolygonList<4> list(context, boxes);
  for_each_row(context, scores.numel, list);
  const Threshold threshold(iou_threshold, boxes.dtype);
  const Input<float, double> input = {&list.boxes->x1, scores.data<double>(), labels.data<int64_t>(),
                                      scores.numel};
  Progress progress;
  const int32_t* order = suppress(context, input, PolygonRule{list.polygons, threshold},
                                  threshold.for_bounds(list.rows.length), 0, 0, false, progress);
  const Out keep = context.output<int64_t>({count_kept(context, progress, input.count)});
  write_first_kept(context, progress, order, input, keep.numel, KeptIndices{keep.data<int64_t>()});
  return keep;
}

}  // namespace mmf
