// A stable sort of indices on the host. On thousands of keys it takes a fraction of std::sort's time.
#pragma once

#include <mmf/scalar.h>

#include <vector>

namespace mmf {

// Sorts items[0, count) by key_of(item), an unsigned integer, one byte at a time.
template <class KeyOf>
void radix_sort(int32_t* items, int64_t count, const KeyOf& key_of) {
  using Key = decltype(key_of(0));
  struct Entry {
    Key key;
    int32_t item;
  };
  std::vector<Entry> entries(count), spare(count);
  Key varying = 0;
  for (int64_t i = 0; i < count; ++i) {
    entries[i] = {key_of(items[i]), items[i]};
    varying |= entries[i].key ^ entries[0].key;
  }
  for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    if ((varying >> shift & 255) == 0) continue;
    uint32_t starts[257] = {};
    for (const Entry& entry : entries) ++starts[(entry.key >> shift & 255) + 1];
    for (int digit = 1; digit < 256; ++digit) starts[digit] += starts[digit - 1];
    for (const Entry& entry : entries) spare[starts[entry.key >> shift & 255]++] = entry;
    entries.swap(spare);
  }
  for (int64_t i = 0; i < count; ++i) items[i] = entries[i].item;
}

}  // namespace mmf
