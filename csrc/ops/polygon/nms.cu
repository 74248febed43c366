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
    return threshold.is_exceeded_by(iou(polygons[a], polygons[b]));
  }
};

struct KeptIndices {
  int64_t* keep;
  __device__ void write(int64_t row, int64_t box, double) const { keep[row] = box; }
};

}  // namespace

int64_t nms_polygons(Context& context, const In& boxes, const In& scores, const In& labels,
                     double iou_threshold, const Out& keep) {
  if (scores.numel == 0) return 0;
  const PolygonList<4> list(context, boxes);
  for_each_row(context, scores.numel, list);
  const Threshold threshold(iou_threshold, boxes.dtype);
  const Input<float, double> input = {&list.boxes->x1, scores.data<double>(), labels.data<int64_t>(),
                                      scores.numel};
  Progress progress;
  const int32_t* order = suppress(context, input, PolygonRule{list.polygons, threshold},
                                  threshold.for_bounds(list.rows.length), 0, 0, false, progress);
  return write_all_kept(context, progress, order, input, KeptIndices{keep.data<int64_t>()});
}

}  // namespace mmf
