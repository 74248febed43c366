// Reading polygons from the rows of a tensor.
#pragma once

#include <mmf/polygon.h>
#include <mmf/tensor.h>

namespace mmf {

// A contiguous tensor of any floating dtype, read and written as doubles. Beside the geometry, a branch for
// each number costs little, and it saves compiling every kernel for every mix of dtypes.
class Rows {
 public:
  explicit Rows(const TensorView& tensor)
      : count(tensor.size[0]), length(tensor.size[1]), data_(tensor.pointer), dtype_(tensor.dtype) {
    require(tensor.contiguous, "a kernel was given a strided tensor where it needs a contiguous one");
    if (tensor.present) element_bytes_ = dispatch(dtype_, [](auto zero) { return int(sizeof zero); });
  }

  MMF_INLINE explicit operator bool() const { return data_; }

  MMF_INLINE double operator[](int64_t i) const {
    if (dtype_ == DType::kFloat32) return as<float>()[i];
    if (dtype_ == DType::kFloat64) return as<double>()[i];
    return dtype_ == DType::kFloat16 ? float(as<Half>()[i]) : float(as<BFloat16>()[i]);
  }

  MMF_INLINE void set(int64_t i, double value) const {
    if (dtype_ == DType::kFloat32) {
      as<float>()[i] = float(value);
    } else if (dtype_ == DType::kFloat64) {
      as<double>()[i] = value;
    } else if (dtype_ == DType::kFloat16) {
      as<Half>()[i] = Half(float(value));
    } else {
      as<BFloat16>()[i] = BFloat16(float(value));
    }
  }

  template <int N>
  MMF_INLINE void get_points(int64_t row, Point<> (&points)[N]) const {
    MMF_KEEP_ROLLED
    for (int i = 0; i < N; ++i) points[i] = {(*this)[2 * (N * row + i)], (*this)[2 * (N * row + i) + 1]};
  }

  template <int N>
  MMF_INLINE void set_points(int64_t row, const Point<> (&points)[N]) const {
    MMF_KEEP_ROLLED
    for (int i = 0; i < N; ++i) set(2 * (N * row + i), points[i].x), set(2 * (N * row + i) + 1, points[i].y);
  }

  // Zero has no bit set in any of the dtypes, so ranges are cleared as bytes.
  char* bytes(int64_t i) const { return as<char>() + i * element_bytes_; }

  int64_t count, length;

 private:
  template <class T>
  MMF_INLINE T* as() const {
    return static_cast<T*>(data_);
  }

  void* data_;
  DType dtype_;
  int element_bytes_ = 0;
};

// The rectangle of a box, in 2D or as the footprint of one in 3D.
MMF_INLINE Polygon<4> read_rectangle(const Rows& rows, int64_t row) {
  const int64_t centre = row * rows.length, sides = centre + rows.length / 2;
  return rectangle({rows[centre], rows[centre + 1]}, rows[sides], rows[sides + 1],
                   rows[centre + rows.length - 1]);
}

// N is 1 for a point, 4 for a box or four corners, and 9 for a hull.
template <int N>
MMF_INLINE Polygon<N> read_polygon(const Rows& rows, int64_t row) {
  if constexpr (N == 4) {
    if (rows.length != 8) return read_rectangle(rows, row);
  }
  Point<> points[N];
  rows.get_points(row, points);
  if constexpr (N == 1) {
    return measured<1>({points[0], {}, 0, 0});
  } else if constexpr (N == 4) {
    return quadrilateral(points);
  } else {
    return convex_hull(points).polygon;
  }
}

// Polygons that will each meet many others. Calling it reads one.
template <int N>
struct PolygonList {
  Rows rows;
  Polygon<N>* polygons;
  Box<float>* boxes;

  PolygonList(Context& context, const In& tensor)
      : rows(tensor),
        polygons(context.scratch<Polygon<N>>(rows.count)),
        boxes(context.scratch<Box<float>>(rows.count)) {}

  MMF_INLINE void operator()(int64_t row) const {
    const Polygon<N> polygon = read_polygon<N>(rows, row);
    polygons[row] = polygon, boxes[row] = bounds(polygon);
  }
};

}  // namespace mmf
