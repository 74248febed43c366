// The kernels of bind.cpp, but for NMS. cpu.cpp and cuda.cu each include this once, after their own
//
//   for_each_row(context, count, body), which calls body(row), and
//   fill_pairs(context, first, second, measure, output), which writes measure(a, b) for two PolygonLists
//   where their bounds meet, and zero elsewhere.
#pragma once

#include "math.h"

namespace mmf {
namespace {

template <int N, class Measure>
void measure_pairs(Context& context, const In& first, const In& second, Measure measure, const Out& output) {
  if (output.numel == 0) return;
  const PolygonList<N> rows(context, first);
  const PolygonList<4> columns(context, second);
  for_each_row(context, first.size[0], rows);
  for_each_row(context, second.size[0], columns);
  fill_pairs(context, rows, columns, measure, Rows(output));
}

}  // namespace

void polygon_overlaps(Context& context, const In& first, const In& second, int64_t measure,
                      const Out& output) {
  if (output.dim == 1) {
    for_each_row(context, output.numel, AlignedOverlap{Rows(first), Rows(second), Rows(output), {measure}});
  } else if (first.size[1] == 18) {
    measure_pairs<9>(context, first, second, Overlap{measure}, output);
  } else {
    measure_pairs<4>(context, first, second, Overlap{measure}, output);
  }
}

void points_in_polygons(Context& context, const In& points, const In& polygons, const Out& output) {
  measure_pairs<1>(context, points, polygons, Containment{}, output);
}

void diff_iou_rotated(Context& context, const In& first, const In& second, const Out& output) {
  for_each_row(context, output.numel, PrismIoU{Rows(first), Rows(second), Rows(output)});
}

void diff_iou_rotated_backward(Context& context, const In& grad, const In& first, const In& second,
                               const Out& grad_first, const Out& grad_second) {
  for_each_row(context, grad.numel,
               PrismIoUGradient{Rows(grad), Rows(first), Rows(second), Rows(grad_first), Rows(grad_second)});
}

void convex_giou(Context& context, const In& pointsets, const In& polygons, const Out& gious,
                 const Out& slopes) {
  for_each_row(context, gious.numel, ConvexGIoU{Rows(pointsets), Rows(polygons), Rows(gious), Rows(slopes)});
}

void min_area_polygons(Context& context, const In& pointsets, const Out& output) {
  for_each_row(context, output.size[0], SmallestRectangle{Rows(pointsets), Rows(output)});
}

}  // namespace mmf
