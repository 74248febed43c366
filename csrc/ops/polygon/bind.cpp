// Rotated boxes and polygons. Every tensor is contiguous, and each may have a floating dtype of its own. The
// length of a row says what it is:
//
//    2  a point         7  x, y, z, width, height, depth, angle      18  the convex hull of nine points
//    8  four corners    5  x, y, width, height, angle
#include <mmf/bind.h>

namespace mmf {

// `first` and `second` are both of 5 or of 8, or of 18 and 8. `output` is (N, M), or (N) to pair rows off.
// `measure` is 0 for the IoU, 1 for the share of the first's area, and 2 for the area itself.
void polygon_overlaps(Context&, const In& first, const In& second, int64_t measure, const Out& output);

// `points` is (N, 2), `polygons` (M, 8) and `output` (N, M).
void points_in_polygons(Context&, const In& points, const In& polygons, const Out& output);

// `first` and `second` are both (N, 5) or (N, 7); `output` and `grad` are (N). A gradient may be None.
void diff_iou_rotated(Context&, const In& first, const In& second, const Out& output);
void diff_iou_rotated_backward(Context&, const In& grad, const In& first, const In& second,
                               const Out& grad_first, const Out& grad_second);

// `pointsets` and `slopes` are (N, 18), `polygons` is (N, 8), and `gious` (N).
void convex_giou(Context&, const In& pointsets, const In& polygons, const Out& gious, const Out& slopes);

// `pointsets` is (N, 18) and `output` (N, 8).
void min_area_polygons(Context&, const In& pointsets, const Out& output);

// `boxes` is (N, 5) or (N, 8), `scores` (N) float64, and `labels` (N) int64 or None. Returns the kept boxes'
// indices, best first.
Out nms_polygons(Context&, const In& boxes, const In& scores, const In& labels, double iou_threshold);

MMF_BIND(polygon_overlaps);
MMF_BIND(points_in_polygons);
MMF_BIND(diff_iou_rotated);
MMF_BIND(diff_iou_rotated_backward);
MMF_BIND(convex_giou);
MMF_BIND(min_area_polygons);
MMF_BIND(nms_polygons);

}  // namespace mmf
