// A neighbour table, and max pooling through one. Entries that name no row count as -1.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

struct Table {
  const int32_t *entries, *rows;
  int64_t taps, columns, inputs;

  Table(const In& table, const In& rows, int64_t inputs)
      : entries(table.data<int32_t>()),
        rows(rows.data<int32_t>()),
        taps(table.size[0]),
        columns(table.size[1]),
        inputs(inputs) {}

  MMF_INLINE int64_t input(int64_t tap, int64_t column) const {
    const int32_t row = entries[tap * columns + column];
    return uint32_t(row) < inputs ? row : -1;
  }
  MMF_INLINE int64_t output(int64_t column) const {
    return uint32_t(rows[column]) < columns ? rows[column] : -1;
  }

  // Both work on the channels [begin, end) of one column.
  template <class A>
  MMF_INLINE void pool(int64_t column, int64_t channels, int64_t begin, int64_t end, const A* features,
                       A* pooled) const {
    if (output(column) < 0) return;
    A* __restrict__ own = pooled + output(column) * channels;
    for (int64_t c = begin; c < end; ++c) own[c] = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row = input(tap, column);
      if (row < 0) continue;
      const A* __restrict__ values = features + row * channels;
      for (int64_t c = begin; c < end; ++c)
        own[c] = ((values[c] > own[c]) | (values[c] != values[c])) ? values[c] : own[c];
    }
  }

  template <class A>
  MMF_INLINE void unpool(int64_t column, int64_t channels, int64_t begin, int64_t end, const A* features,
                         const A* pooled, const A* grad, A* grad_features) const {
    if (output(column) < 0) return;
    const A* values = features + output(column) * channels;
    A* __restrict__ own = grad_features + output(column) * channels;
    for (int64_t c = begin; c < end; ++c) own[c] = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at = input(tap, column) * channels;
      if (at < 0) continue;
      for (int64_t c = begin; c < end; ++c) {
        const A offered = grad[at + c];
        own[c] += values[c] == pooled[at + c] ? offered : A(0);
      }
    }
  }
};

}  // namespace mmf
