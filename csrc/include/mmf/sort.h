// Stable sorts on the host. On thousands of keys they take a fraction of std::sort's time.
#pragma once

#include <mmf/scalar.h>

#include <vector>

namespace mmf {

template <class Key>
struct Keyed {
  Key key;
  int32_t item;
};

// Sorts fewer than 2^32 entries by key_of(entry), an unsigned integer, one digit at a time.
template <class Entry, class KeyOf>
void radix_sort(std::vector<Entry>& entries, const KeyOf& key_of) {
  using Key = decltype(key_of(entries[0]));
  const unsigned digit_bits = entries.size() < 8192 ? 8 : 11, mask = (1u << digit_bits) - 1;
  Key varying = 0;
  for (const Entry& entry : entries) varying |= key_of(entry) ^ key_of(entries[0]);
  std::vector<Entry> spare(entries.size());
  for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += digit_bits) {
    if ((varying >> shift & mask) == 0) continue;
    uint32_t starts[(1 << 11) + 1];
    memset(starts, 0, (mask + 2) * sizeof starts[0]);
    for (const Entry& entry : entries) ++starts[(key_of(entry) >> shift & mask) + 1];
    for (unsigned digit = 1; digit <= mask; ++digit) starts[digit] += starts[digit - 1];
    for (const Entry& entry : entries) spare[starts[key_of(entry) >> shift & mask]++] = entry;
    entries.swap(spare);
  }
}

template <class Key>
void radix_sort(std::vector<Keyed<Key>>& entries) {
  radix_sort(entries, [](const Keyed<Key>& entry) { return entry.key; });
}

// Sorts items[0, count) by key_of(item).
template <class KeyOf>
void radix_sort(int32_t* items, int64_t count, const KeyOf& key_of) {
  std::vector<Keyed<decltype(key_of(0))>> entries(count);
  for (int64_t i = 0; i < count; ++i) entries[i] = {key_of(items[i]), items[i]};
  radix_sort(entries);
  for (int64_t i = 0; i < count; ++i) items[i] = entries[i].item;
}

}  // namespace mmf
