// Winograd's F(4 x 4, 3 x 3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
//
// A 4 x 4 tile of output needs a 6 x 6 patch of input. Patch and filter are each taken to 36 points, where
// convolving is one product a point. That is a quarter of the 144 products that the tile takes directly:
//
//   tile = transform<kToTile>(transform<kFromPatch>(patch) * transform<kFromFilter>(filter))
#pragma once

#include <mmf/simd.h>

#include <array>

namespace mmf::minimal_filtering {

constexpr int kTile = 4, kFilter = 3, kPatch = kTile + kFilter - 1, kPoints = kPatch * kPatch;

template <size_t kRows, size_t kColumns>
using Matrix = std::array<std::array<float, kColumns>, kRows>;

// Along each axis the points are 0, +-a, +-b and infinity. These round less than the paper's 1 and 2.
constexpr float a = 0.625f, b = 1.5f, aa = a * a, bb = b * b;

// A row is the polynomial that vanishes at all the other points.
constexpr Matrix<kPatch, kPatch> kFromPatch = {{
    {aa * bb, 0, -aa - bb, 0, 1, 0},
    {0, -a* bb, -bb, a, 1, 0},
    {0, a* bb, -bb, -a, 1, 0},
    {0, -b* aa, -aa, b, 1, 0},
    {0, b* aa, -aa, -b, 1, 0},
    {0, aa* bb, 0, -aa - bb, 0, 1},
}};

// A row is the powers of its point, over the value of that polynomial there.
constexpr float kAtA = 2 * aa * (aa - bb), kAtB = 2 * bb * (bb - aa);
constexpr Matrix<kPatch, kFilter> kFromFilter = {{
    {1 / (aa * bb), 0, 0},
    {1 / kAtA, a / kAtA, aa / kAtA},
    {1 / kAtA, -a / kAtA, aa / kAtA},
    {1 / kAtB, b / kAtB, bb / kAtB},
    {1 / kAtB, -b / kAtB, bb / kAtB},
    {0, 0, 1},
}};

// A column is the powers of its point.
constexpr Matrix<kTile, kPatch> kToTile = {{
    {1, 1, 1, 1, 1, 0},
    {0, a, -a, b, -b, 0},
    {0, aa, aa, bb, bb, 0},
    {0, a* aa, -a* aa, b* bb, -b* bb, 1},
}};

template <size_t kRows, size_t kColumns>
constexpr auto transposed(const Matrix<kRows, kColumns>& matrix) {
  Matrix<kColumns, kRows> result = {};
  for (size_t i = 0; i < kRows; ++i) {
    for (size_t j = 0; j < kColumns; ++j) result[j][i] = matrix[i][j];
  }
  return result;
}

// Gradients go the other way.
constexpr auto kFromTile = transposed(kToTile);
constexpr auto kToFilter = transposed(kFromFilter);

// One row of a matrix times `values`. Unrolling leaves only the terms that are not zero.
template <size_t kCount>
MMF_INLINE simd::Vec<float> dot(const std::array<float, kCount>& row, const simd::Vec<float>* values) {
  simd::Vec<float> sum = {};
#pragma GCC unroll 6
  for (size_t i = 0; i < kCount; ++i) {
    if (row[i] != 0) sum = simd::mul_add(simd::broadcast(row[i]), values[i], sum);
  }
  return sum;
}

// M X M^T for a vector of channels. read(y, x) gives X's elements, and write(y, x, value) takes the result's.
template <const auto& M, class Read, class Write>
MMF_INLINE void transform(const Read& read, const Write& write) {
  constexpr int kOut = M.size(), kIn = M[0].size();
  simd::Vec<float> half[kOut][kIn];
  for (int x = 0; x < kIn; ++x) {
    simd::Vec<float> column[kIn];
#pragma GCC unroll 6
    for (int y = 0; y < kIn; ++y) column[y] = read(y, x);
#pragma GCC unroll 6
    for (int y = 0; y < kOut; ++y) half[y][x] = dot(M[y], column);
  }
  for (int y = 0; y < kOut; ++y) {
#pragma GCC unroll 6
    for (int x = 0; x < kOut; ++x) write(y, x, dot(M[x], half[y]));
  }
}

}  // namespace mmf::minimal_filtering
