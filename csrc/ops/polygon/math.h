// What each op does for one row or one pair, on the host and on the device.
#pragma once

#include "rows.h"

namespace mmf {

struct Overlap {
  enum Measure { kIoU, kIoF, kArea };
  int64_t measure;

  template <int N, class V>
  MMF_INLINE V operator()(const Polygon<N, V>& a, const Polygon<4, V>& b) const {
    const V shared = shared_area(a, b);
    if (measure == kArea) return shared;
    return fraction(shared, measure == kIoF ? a.area : a.area + b.area - shared);
  }
};

struct Containment {
  template <class V>
  MMF_INLINE V operator()(const Polygon<1, V>& point, const Polygon<4, V>& polygon) const {
    return contains(polygon, point.origin);
  }
};

struct AlignedOverlap {
  Rows first, second, output;
  Overlap overlap;

  MMF_INLINE void operator()(int64_t row) const {
    output.set(row, overlap(read_polygon<4>(first, row), read_polygon<4>(second, row)));
  }
};

// A box that turns about the z axis. One in 2D has a depth of 1.
struct Prism {
  Polygon<4> base;
  double width, height, z = 0, depth = 1;

  MMF_INLINE Prism(const Rows& rows, int64_t row) : base(read_rectangle(rows, row)) {
    const int64_t centre = row * rows.length, sides = centre + rows.length / 2;
    width = rows[sides], height = rows[sides + 1];
    if (rows.length == 7) z = rows[centre + 2], depth = rows[sides + 2];
    if (!is_finite(z + depth)) z = depth = 0;
  }

  // Measured from half way to the other's centre.
  MMF_INLINE double top(const Prism& other) const { return (z - other.z + depth) / 2; }
  MMF_INLINE double bottom(const Prism& other) const { return (z - other.z - depth) / 2; }
};

// What two prisms have in common.
struct SharedPrism {
  double area, depth, volume, total;  // `total` is the volume of their union.

  MMF_INLINE SharedPrism(const Prism& a, const Prism& b) : area(shared_area(a.base, b.base)) {
    depth = lesser(a.top(b), b.top(a)) - greater(a.bottom(b), b.bottom(a));
    depth = greater(lesser(depth, lesser(a.depth, b.depth)), 0.0);
    volume = unfused_mul(area, depth);
    total = unfused_mul(a.base.area, a.depth) + unfused_mul(b.base.area, b.depth) - volume;
  }
};

struct PrismIoU {
  Rows first, second, output;

  MMF_INLINE void operator()(int64_t row) const {
    const SharedPrism shared(Prism(first, row), Prism(second, row));
    output.set(row, fraction(shared.volume, shared.total));
  }
};

struct PrismIoUGradient {
  Rows grad, first, second, grad_first, grad_second;

  MMF_INLINE void operator()(int64_t row) const {
    const Prism a(first, row), b(second, row);
    const SharedPrism shared(a, b);
    if (grad_first) write(grad_first, row, a, b, shared);
    if (grad_second) write(grad_second, row, b, a, shared);
  }

  MMF_INLINE void write(const Rows& result, int64_t row, const Prism& own, const Prism& other,
                        const SharedPrism& shared) const {
    const int64_t centre = row * result.length, sides = centre + result.length / 2;
    if (!(shared.volume > 0)) {
      for (int i = 0; i < result.length; ++i) result.set(centre + i, 0);
      return;
    }
    const double by_volume = -grad[row] * shared.volume / shared.total / shared.total;
    const double by_shared = grad[row] / shared.total - by_volume;

    Point<> slopes[4] = {};
    add_shared_area_slopes(own.base, other.base, by_shared * shared.depth, slopes);
    add_area_slopes(own.base, by_volume * own.depth, slopes);
    const auto& [p, q, r, s] = slopes;
    const Point<>* corners = own.base.corners;
    result.set(centre, (p + q + r + s).x);
    result.set(centre + 1, (p + q + r + s).y);
    result.set(sides, dot(q + r - p - s, corners[1] - corners[0]) / (2 * own.width));
    result.set(sides + 1, dot(r + s - p - q, corners[3] - corners[0]) / (2 * own.height));
    result.set(centre + result.length - 1, cross(corners[0], p - r) + cross(corners[1], q - s));
    if (result.length == 5) return;

    const auto share = [](double low, double high) { return low < high ? 1 : low == high ? 0.5 : 0; };
    const double top = share(own.top(other), other.top(own));
    const double bottom = share(other.bottom(own), own.bottom(other));
    result.set(centre + 2, by_shared * shared.area * (top - bottom));
    result.set(sides + 2, by_shared * shared.area * (top + bottom) / 2 + by_volume * own.base.area);
  }
};

// GIoU = shared / total + total / enclosing - 1, and its derivative by each point.
struct ConvexGIoU {
  Rows pointsets, polygons, gious, slopes;

  MMF_INLINE void operator()(int64_t row) const {
    Point<> points[9], corners[4], both[13];
    pointsets.get_points(row, points);
    polygons.get_points(row, corners);
    for (int i = 0; i < 13; ++i) both[i] = i < 9 ? points[i] : corners[i - 9];
    const Hull<9> hull = convex_hull(points);
    const Hull<13> enclosing = convex_hull(both);
    const Polygon<4> target = quadrilateral(corners);

    const double shared = shared_area(hull.polygon, target);
    const double total = hull.polygon.area + target.area - shared, iou = fraction(shared, total);
    const double per_enclosing = enclosing.polygon.area > 0 ? 1 / enclosing.polygon.area : 0;
    const double filled = lesser(total * per_enclosing, 1.0);
    gious.set(row, iou + filled - 1);

    const double by_total = per_enclosing - fraction(iou, total);
    Point<> of_hull[9] = {}, of_enclosing[13] = {}, of_points[9] = {};
    add_area_slopes(hull.polygon, by_total, of_hull);
    if (shared > 0) add_shared_area_slopes(hull.polygon, target, 1 / total - by_total, of_hull);
    add_area_slopes(enclosing.polygon, -filled * per_enclosing, of_enclosing);
    for (int i = 0; i < 9; ++i) of_points[hull.sources[i]] = of_points[hull.sources[i]] + of_hull[i];
    for (int i = 0; i < 13; ++i) {
      if (const int source = enclosing.sources[i]; source < 9)
        of_points[source] = of_points[source] + of_enclosing[i];
    }
    slopes.set_points(row, of_points);
  }
};

// The smallest rectangle around a convex polygon has a side along one of its edges.
struct SmallestRectangle {
  // An acute triangle has three of one area. The first wins, and not the one that rounding favours.
  static constexpr double kClearlyLess = 1 - 1e-9;
  Rows pointsets, output;

  MMF_INLINE void operator()(int64_t row) const {
    const Polygon<9> hull = read_polygon<9>(pointsets, row);
    Point<> axis = {1, 0};
    Box<double> box = {};
    double least = INFINITY;
    MMF_KEEP_ROLLED
    for (int i = 0; i < 9; ++i) {
      const Point<> edge = hull.corners[(i + 1) % 9] - hull.corners[i];
      if (edge.x == 0 && edge.y == 0) continue;
      const Point<> along = in_first_quadrant(edge) * (1 / std::sqrt(dot(edge, edge)));
      Box<double> extent = {};  // The first corner is the origin.
      MMF_UNROLL
      for (const Point<>& corner : hull.corners) {
        const double x = dot(along, corner), y = cross(along, corner);
        extent = {lesser(extent.x1, x), lesser(extent.y1, y), greater(extent.x2, x), greater(extent.y2, y)};
      }
      if (area(extent, 0.0) < kClearlyLess * least) least = area(extent, 0.0), axis = along, box = extent;
    }
    const auto at = [&](double x, double y) {
      return hull.origin + (axis * x + Point<>{-axis.y, axis.x} * y);
    };
    output.set_points<4>(row,
                         {at(box.x2, box.y1), at(box.x1, box.y1), at(box.x1, box.y2), at(box.x2, box.y2)});
  }

  // Turned by quarters to an angle in [0, pi / 2).
  static MMF_INLINE Point<> in_first_quadrant(const Point<>& way) {
    const double x = magnitude(way.x), y = magnitude(way.y);
    return y == 0 || (x > 0 && (way.x > 0) == (way.y > 0)) ? Point<>{x, y} : Point<>{y, x};
  }
};

// Whether one polygon suppresses another. The IoU is rounded as box_iou_rotated returns it, so the two agree.
struct Threshold {
  double value;
  bool rounded;

  Threshold(double threshold, DType dtype) : rounded(dtype != DType::kFloat64) {
    value = rounded ? float(threshold) : threshold;
  }

  MMF_INLINE bool is_exceeded_by(double iou) const { return (rounded ? float(iou) : iou) > value; }

  // The threshold for a `Reach` over the bounds of boxes with rows of this length. A strip holds at most
  // twice its share of a convex polygon's area, and an eighth leaves room for the rounding of bounds. Four
  // corners need not be convex.
  double for_bounds(int64_t row_length) const { return row_length == 5 ? value / 8 : lesser(value, 0.0); }
};

}  // namespace mmf
