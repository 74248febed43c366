// Small matrix products for the CPU. They run on the calling thread, on tiles that are in its cache, and
// always sum in the same order.
#pragma once

#include <mmf/simd.h>

#include <utility>

namespace mmf {

template <class A>
struct Matrix {
  A* data;
  int64_t row_stride, column_stride;

  MMF_INLINE A* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  MMF_INLINE Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// Each matrix must have adjacent rows or adjacent columns to be copied quickly.
template <class Source, class A>
void copy_matrix(Matrix<Source> source, Matrix<A> target, int64_t rows, int64_t columns) {
  constexpr int kLanes = simd::kLanes<A>;
  if (target.column_stride != 1 || (columns == 1 && target.row_stride == 1)) {
    source = source.transposed(), target = target.transposed();
    std::swap(rows, columns);
  }
  if (target.column_stride == 1 && source.row_stride == 1 && lesser(rows, columns) >= kLanes) {
    for (int64_t next_row = 0; next_row < rows; next_row += kLanes) {
      for (int64_t next_column = 0; next_column < columns; next_column += kLanes) {
        // The last squares overlap those before them.
        const int64_t row = lesser(next_row, rows - kLanes), column = lesser(next_column, columns - kLanes);
        simd::Vec<A> square[kLanes];
        for (int i = 0; i < kLanes; ++i) square[i] = simd::load(source.at(row, column + i));
        simd::transpose(square);
        for (int i = 0; i < kLanes; ++i) simd::store(target.at(row + i, column), square[i]);
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    if (source.column_stride == 1 && target.column_stride == 1) {
      memcpy(target.at(row, 0), source.at(row, 0), columns * sizeof(A));
    } else {
      for (int64_t column = 0; column < columns; ++column) *target.at(row, column) = *source.at(row, column);
    }
  }
}

// A product is computed in patches of 6 rows by 2 vectors, which fill twelve of the sixteen registers.
constexpr int kPatchRows = 6;
template <class A>
constexpr int kPatchColumns = 2 * simd::kLanes<A>;

constexpr int64_t round_up(int64_t count, int64_t step) { return ceil_div(count, step) * step; }

// A right-hand factor, cut into panels as wide as a patch.
template <class A>
struct Panels {
  A* data;
  int64_t row_stride, panel_stride;

  // Each panel in one piece.
  static Panels packed(A* data, int64_t rows) { return {data, kPatchColumns<A>, rows * kPatchColumns<A>}; }
  static Panels of(const Matrix<A>& matrix) { return {matrix.data, matrix.row_stride, kPatchColumns<A>}; }

  MMF_INLINE A* at(size_t row, size_t column) const {
    return data + row * row_stride + column / kPatchColumns<A> * panel_stride + column % kPatchColumns<A>;
  }
};

namespace detail {

template <class A>
MMF_INLINE void multiply_patch(const Matrix<A> left, const Panels<A> right, int64_t depth, bool add,
                               const Matrix<A> product) {
  constexpr int kLanes = simd::kLanes<A>;
  simd::Vec<A> sums[kPatchRows][2] = {};
  const A *factors = left.data, *vectors = right.data;
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k, factors += left.column_stride, vectors += right.row_stride) {
    const auto first = simd::load(vectors), second = simd::load(vectors + kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kPatchRows; ++row) {
      const auto factor = simd::broadcast(factors[row * left.row_stride]);
      sums[row][0] = simd::mul_add(factor, first, sums[row][0]);
      sums[row][1] = simd::mul_add(factor, second, sums[row][1]);
    }
  }
#pragma GCC unroll 12
  for (int i = 0; i < 2 * kPatchRows; ++i) {
    A* target = product.data + i / 2 * product.row_stride + i % 2 * kLanes;
    simd::store(target, add ? simd::load(target) + sums[i / 2][i % 2] : sums[i / 2][i % 2]);
  }
}

}  // namespace detail

// product = left * right, or += if `add` is set. The product's columns are adjacent. All three need room
// for whole patches; what that padding holds reaches only the product's padding.
template <class A>
__attribute__((noinline)) void multiply(const Matrix<A> left, const Panels<A> right, int64_t rows,
                                        int64_t columns, int64_t depth, bool add, const Matrix<A> product) {
  for (int64_t column = 0; column < columns; column += kPatchColumns<A>) {
    for (int64_t row = 0; row < rows; row += kPatchRows) {
      detail::multiply_patch<A>({left.at(row, 0), left.row_stride, left.column_stride},
                                {right.at(0, column), right.row_stride, 0}, depth, add,
                                {product.at(row, column), product.row_stride, 1});
    }
  }
}

}  // namespace mmf
