// Small polygons, and the area that two of them share. V is double, or a SIMD vector with one in each lane.
//
// Clipping decides which corners lie inside, and where edges nearly coincide, rounding makes those decisions
// contradict each other. Nothing is decided here: the shared area is a sum of terms that are each continuous
// in the corners, so a small error stays small. It also has no branch and no list that grows.
#pragma once

#include <mmf/box.h>

// Arrays stay in a GPU's registers only if every index is a constant, but long loops would run out of them.
#ifdef __CUDA_ARCH__
#define MMF_UNROLL _Pragma("unroll")
#define MMF_KEEP_ROLLED _Pragma("unroll 1")
#else
#define MMF_UNROLL
#define MMF_KEEP_ROLLED
#endif

namespace mmf {

template <class V = double>
struct Point {
  V x, y;

  MMF_INLINE Point operator+(const Point& other) const { return {x + other.x, y + other.y}; }
  MMF_INLINE Point operator-(const Point& other) const { return {x - other.x, y - other.y}; }
  MMF_INLINE Point operator*(double scale) const { return {x * scale, y * scale}; }
};

template <class V>
MMF_INLINE V dot(const Point<V>& a, const Point<V>& b) {
  return unfused_mul(a.x, b.x) + unfused_mul(a.y, b.y);
}

template <class V>
MMF_INLINE V cross(const Point<V>& a, const Point<V>& b) {
  return unfused_mul(a.x, b.y) - unfused_mul(a.y, b.x);
}

// Positive if `c` lies on the side of the line from `a` to `b` where a Polygon with that edge has its inside.
template <class V>
MMF_INLINE V side(const Point<V>& a, const Point<V>& b, const Point<V>& c) {
  return cross(b - a, c - a);
}

template <class V>
MMF_INLINE V magnitude(V value) {
  return greater(value, -value);
}

// Zero, and never NaN, where there is no part.
template <class V>
MMF_INLINE V fraction(V part, V whole) {
  return part > 0 ? part / whole : V{};
}

// Its edges do not cross, and it turns from the x axis towards the y axis. Corners may repeat. They are
// relative to `origin`, so that a polygon far from zero loses no precision.
template <int N, class V = double>
struct Polygon {
  Point<V> origin, corners[N];
  V area;
  V radius;  // The largest magnitude among the corners' coordinates.
};

// Overlaps and contains nothing.
template <int N>
MMF_INLINE Polygon<N> nowhere() {
  return {{NAN, NAN}, {}, 0, 0};
}

// Fills in the radius. What is not finite is nowhere.
template <int N>
MMF_INLINE Polygon<N> measured(Polygon<N> polygon) {
  bool finite = is_finite(polygon.origin.x + polygon.origin.y + polygon.area);
  MMF_UNROLL
  for (const Point<>& corner : polygon.corners) {
    finite &= is_finite(corner.x + corner.y);
    polygon.radius = greater(polygon.radius, greater(magnitude(corner.x), magnitude(corner.y)));
  }
  return finite ? polygon : nowhere<N>();
}

// The first edge runs along the width, at `angle` from the x axis.
MMF_INLINE Polygon<4> rectangle(const Point<>& centre, double width, double height, double angle) {
  if (!(width > 0 && height > 0)) return nowhere<4>();
  const double cosine = std::cos(angle), sine = std::sin(angle);
  const Point<> u = {unfused_mul(cosine, width / 2), unfused_mul(sine, width / 2)};
  const Point<> v = {unfused_mul(-sine, height / 2), unfused_mul(cosine, height / 2)};
  return measured<4>({centre, {(u + v) * -1, u - v, u + v, v - u}, unfused_mul(width, height), 0});
}

// The corners may go round either way, and need not be convex. If two edges cross, they are untwisted.
MMF_INLINE Polygon<4> quadrilateral(const Point<> (&points)[4]) {
  const Point<> a = {0, 0};
  Point<> b = points[1] - points[0], c = points[2] - points[0], d = points[3] - points[0];
  const auto crosses = [](const Point<>& p, const Point<>& q, const Point<>& r, const Point<>& s) {
    return side(p, q, r) * side(p, q, s) < 0 && side(r, s, p) * side(r, s, q) < 0;
  };
  const auto swap = [](Point<>& p, Point<>& q) {
    const Point<> kept = p;
    p = q, q = kept;
  };
  if (crosses(a, b, c, d)) swap(b, c);
  if (crosses(b, c, d, a)) swap(c, d);
  if (cross(c, d - b) < 0) swap(b, d);
  return measured<4>({points[0], {a, b, c, d}, cross(c, d - b) / 2, 0});
}

template <int N>
struct Hull {
  Polygon<N> polygon;  // Starts at the least x, then y. Its last corner fills the spare places.
  int sources[N];      // Which point each corner is.
};

// Andrew's monotone chain.
template <int N>
MMF_INLINE Hull<N> convex_hull(const Point<> (&points)[N]) {
  int places[N] = {}, sorted[N];
  MMF_KEEP_ROLLED
  for (int i = 0; i < N; ++i) {
    const Point<>& p = points[i];
    if (!is_finite(p.x + p.y)) return {nowhere<N>(), {}};
    MMF_KEEP_ROLLED
    for (int j = 0; j < i; ++j) {
      const bool is_before = (p.x < points[j].x) | ((p.x == points[j].x) & (p.y < points[j].y));
      places[i] += !is_before, places[j] += is_before;
    }
  }
  for (int i = 0; i < N; ++i) sorted[places[i]] = i;

  int chain[2 * N] = {}, length = 0;
  const auto extend = [&](int next, int fixed) {
    while (length > fixed && side(points[chain[length - 2]], points[chain[length - 1]], points[next]) <= 0)
      --length;
    chain[length++] = next;
  };
  MMF_KEEP_ROLLED
  for (int i = 0; i < N; ++i) extend(sorted[i], 1);
  MMF_KEEP_ROLLED
  for (int i = N - 2, lower = length; i >= 0; --i) extend(sorted[i], lower);

  Hull<N> hull = {{points[chain[0]], {}, 0, 0}, {}};
  auto& [origin, corners, area, radius] = hull.polygon;
  MMF_UNROLL
  for (int i = 0; i < N; ++i) {
    hull.sources[i] = chain[lesser(i, length - 2)];  // The chain ends where it began.
    corners[i] = points[hull.sources[i]] - origin;
    if (i > 0) area += cross(corners[i - 1], corners[i]) / 2;
  }
  area = greater(area, 0.0);
  hull.polygon = measured(hull.polygon);
  return hull;
}

// Rounded outwards. NaN for a polygon that is nowhere.
template <int N>
MMF_INLINE Box<float> bounds(const Polygon<N>& polygon) {
  Point<> low = polygon.corners[0], high = low;
  MMF_UNROLL
  for (const Point<>& corner : polygon.corners) {
    low = {lesser(low.x, corner.x), lesser(low.y, corner.y)};
    high = {greater(high.x, corner.x), greater(high.y, corner.y)};
  }
  low = low + polygon.origin, high = high + polygon.origin;
  const auto moved = [](double value, double way) { return float(value + way * 0x1p-23 * magnitude(value)); };
  return {moved(low.x, -1), moved(low.y, -1), moved(high.x, 1), moved(high.y, 1)};
}

// Whether bounds touch. B is float, or a SIMD vector.
template <class B>
MMF_INLINE auto meet(const Box<float>& a, const Box<B>& b) {
  return (a.x1 <= b.x2) & (b.x1 <= a.x2) & (a.y1 <= b.y2) & (b.y1 <= a.y2);
}

// An area up to this is rounding error.
template <int N, int M, class V>
MMF_INLINE V negligible_area(const Polygon<N, V>& a, const Polygon<M, V>& b) {
  return 0x1p-48 * (a.radius + b.radius) * lesser(a.radius, b.radius);
}

// Whether it has no area to share with any other polygon.
template <int N>
MMF_INLINE bool is_flat(const Polygon<N>& polygon) {
  return !(polygon.area > negligible_area(polygon, polygon) / 4);
}

namespace detail {

// An edge as a function of x.
template <class V>
struct Edge {
  V left, right, y_at_left, slope;
  V way;  // 1 if it runs to the right, with its polygon at greater y, and else -1.

  MMF_INLINE V y_at(V x) const { return y_at_left + unfused_mul(slope, x - left); }
};

// The edge from corner i, with the polygon's origin moved to `origin`.
template <int N, class V>
MMF_INLINE Edge<V> edge_of(const Polygon<N, V>& polygon, int i, const Point<V>& origin) {
  const Point<V> p = origin + polygon.corners[i], q = origin + polygon.corners[(i + 1) % N];
  const auto rightwards = p.x < q.x;
  return {lesser(p.x, q.x), greater(p.x, q.x), rightwards ? p.y : q.y, (q.y - p.y) / (q.x - p.x),
          rightwards ? V{} + 1 : V{} - 1};
}

// Twice the area between two edges, over the x that they share. Negative if they run opposite ways.
template <class V>
MMF_INLINE V between(const Edge<V>& a, const Edge<V>& b) {
  const V left = greater(a.left, b.left), width = greater(lesser(a.right, b.right) - left, V{});
  const V first = a.y_at(left) - b.y_at(left), last = first + unfused_mul(a.slope - b.slope, width);
  const V sum = magnitude(first) + magnitude(last);
  const V crossed = lesser(first * last, V{}) / sum;  // Two triangles are less than a trapezium.
  // An upright edge or a sum of zero gives NaN, which becomes zero.
  return greater(width * (sum + 2 * crossed), V{}) * (a.way * b.way);
}

}  // namespace detail

// Intervals [a, b] and [c, d] share (|a - d| + |b - c| - |a - c| - |b - d|) / 2. Integrated over x, that is
// half the signed areas between each edge of one polygon and each of the other.
//
// Polygons that are apart or only touch give exactly zero.
template <int N, int M, class V>
MMF_INLINE V shared_area(const Polygon<N, V>& a, const Polygon<M, V>& b) {
  const Point<V> origin_a = (a.origin - b.origin) * 0.5, origin_b = origin_a * -1;
  detail::Edge<V> of_b[M];
  MMF_UNROLL
  for (int j = 0; j < M; ++j) of_b[j] = detail::edge_of(b, j, origin_b);
  V sum = {};
  if constexpr (N == M) {  // In an order that gives the same bits with the polygons swapped.
    detail::Edge<V> of_a[N];
    MMF_UNROLL
    for (int i = 0; i < N; ++i) {
      of_a[i] = detail::edge_of(a, i, origin_a);
      sum -= between(of_a[i], of_b[i]);
      MMF_UNROLL
      for (int j = 0; j < i; ++j) sum -= between(of_a[i], of_b[j]) + between(of_a[j], of_b[i]);
    }
  } else {
    MMF_KEEP_ROLLED
    for (int i = 0; i < N; ++i) {
      const detail::Edge<V> edge = detail::edge_of(a, i, origin_a);
      MMF_UNROLL
      for (int j = 0; j < M; ++j) sum -= between(edge, of_b[j]);
    }
  }
  return sum / 4 > negligible_area(a, b) ? lesser(sum / 4, lesser(a.area, b.area)) : V{};
}

template <int N, int M, class V>
MMF_INLINE V iou(const Polygon<N, V>& a, const Polygon<M, V>& b) {
  const V shared = shared_area(a, b);
  return fraction(shared, a.area + b.area - shared);
}

// Adds `weight` times the derivative of shared_area(a, b) by each corner of `a`.
//
// An edge that moves outwards gains area along the part of it that lies in `b`. Where it lies on an edge of
// `b` it counts half, which is the mean of the two one-sided derivatives.
template <int N, int M>
MMF_INLINE void add_shared_area_slopes(const Polygon<N>& a, const Polygon<M>& b, double weight,
                                       Point<> (&slopes)[N]) {
  const double negligible = negligible_area(a, b);
  MMF_KEEP_ROLLED
  for (int i = 0; i < N; ++i) {
    const Point<> edge = a.corners[(i + 1) % N] - a.corners[i], start = a.origin - b.origin + a.corners[i];
    const double scale = 1 / dot(edge, edge);
    double along[M], across[M], sides[M];  // Of each corner of `b`. The edge runs along from 0 to 1.
    MMF_UNROLL
    for (int j = 0; j < M; ++j) {
      const double distance = cross(edge, b.corners[j] - start);
      sides[j] = (distance > negligible) - (distance < -negligible);
      across[j] = sides[j] == 0 ? 0 : distance;
      along[j] = dot(edge, b.corners[j] - start) * scale;
    }
    double inside = 0, moment = 0;  // The integrals of 1 and of `along` over the part in `b`.
    MMF_UNROLL
    for (int j = 0; j < M; ++j) {
      const int k = (j + 1) % M;
      const double entering = (sides[j] - sides[k]) / 2;
      const double at =
          clamp(along[j] + (along[k] - along[j]) * across[j] / (across[j] - across[k]), 0.0, 1.0);
      inside -= entering * at, moment -= entering * at * at / 2;
    }
    const Point<> outwards = Point<>{edge.y, -edge.x} * weight;
    slopes[i] = slopes[i] + outwards * (inside - moment);
    slopes[(i + 1) % N] = slopes[(i + 1) % N] + outwards * moment;
  }
}

// Adds `weight` times the derivative of the polygon's area by each corner.
template <int N>
MMF_INLINE void add_area_slopes(const Polygon<N>& polygon, double weight, Point<> (&slopes)[N]) {
  MMF_UNROLL
  for (int i = 0; i < N; ++i) {
    const Point<> chord = polygon.corners[(i + 1) % N] - polygon.corners[(i + N - 1) % N];
    slopes[i] = slopes[i] + Point<>{chord.y, -chord.x} * (weight / 2);
  }
}

// 1 if the point lies inside, and 0 if it lies outside or on the outline.
template <int N, class V>
MMF_INLINE V contains(const Polygon<N, V>& polygon, const Point<V>& point) {
  const V one = V{} + 1;
  V windings = {}, off_outline = one;
  MMF_UNROLL
  for (int i = 0; i < N; ++i) {
    const Point<V> p = polygon.origin - point + polygon.corners[i];
    const Point<V> q = polygon.origin - point + polygon.corners[(i + 1) % N];
    const V turn = cross(p, q);
    const auto up = (p.y <= 0) & (q.y > 0) & (turn > 0), down = (q.y <= 0) & (p.y > 0) & (turn < 0);
    const auto on_edge = (turn == 0) & (dot(p, q) <= 0);
    windings += up ? one : down ? -one : V{};
    off_outline = on_edge ? V{} : off_outline;
  }
  return windings != 0 ? off_outline : V{};
}

}  // namespace mmf
