// Sites are sorted by key. A tap adds a constant to a key, so its pairs come from merging two sorted lists.
#include <mmf/memory.h>
#include <mmf/simd_lists.h>
#include <mmf/sort.h>
#include <mmf/threads.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "table.h"
#include "window.h"

namespace mmf {
namespace {

constexpr int kTapsAtOnce = 3, kSpare = 32;

void refuse_site(const Window& window, const int32_t* site, bool is_coarse) {
  std::ostringstream given, limits;
  given << site[0], limits << window.batch;
  for (int i = 0; i < window.dims; ++i)
    given << ", " << site[i + 1], limits << ", " << window.axes[i].side(is_coarse);
  require(false, "indices must lie within the batch size and spatial shape (", limits.str(),
          "), but one is (", given.str(), ")");
}

// Calls `body` with a value of the narrowest type that holds the window's keys.
template <class Body>
auto dispatch_key(const Window& window, const Body& body) {
  return window.has_short_keys() ? body(uint32_t{}) : body(uint64_t{});
}

// A run of sites by columns, so that the loops over it take whole vectors.
template <class Key>
struct SiteRun {
  static constexpr int kLength = 8 * simd::kLanes<Key>;

  const int length;
  Key columns[Window::kMostAxes + 1][kLength];  // The batch, and then each axis. Zeros follow the last site.

  SiteRun(const In& sites, int64_t first, const Window& window, bool is_coarse)
      : length(lesser<int64_t>(kLength, sites.size[0] - first)) {
    const int width = window.dims + 1;
    const int32_t* rows = sites.data<int32_t>() + first * width;
    bool is_inside = true;
    for (int d = 0; d < width; ++d) {
      for (int i = 0; i < length; ++i) columns[d][i] = uint32_t(rows[i * width + d]);
      std::fill(columns[d] + length, columns[d] + kLength, 0);
      Key largest = 0;
      for (const Key each : columns[d]) largest = greater(largest, each);
      is_inside &= largest < Key(d ? window.axes[d - 1].side(is_coarse) : window.batch);
    }
    for (int i = 0; !is_inside && i < length; ++i) {
      if (!window.has(rows + i * width, is_coarse)) refuse_site(window, rows + i * width, is_coarse);
    }
  }
};

// The distinct keys in order, and the first row that has each. kSpare times kNoSite follows them.
template <class Key>
struct SortedSites {
  int64_t count = 0;
  const Buffer<Key> keys, rows;

  // `all_rows` gets those rows, and then the ones that repeat a site.
  SortedSites(const In& sites, const Window& window, bool is_coarse, int32_t* all_rows)
      : keys(sites.size[0] + kSpare), rows(sites.size[0] + kSpare) {
    std::vector<Keyed<Key>> entries(sites.size[0]);
    for (int64_t first = 0; first < sites.size[0]; first += SiteRun<Key>::kLength) {
      SiteRun<Key> run(sites, first, window, is_coarse);
      Key* sums = run.columns[0];
      for (int i = 0; i < run.kLength; ++i) sums[i] *= Key(window.batch_step);
      for (int d = 0; d < window.dims; ++d) {
        for (int i = 0; i < run.kLength; ++i)
          sums[i] += window.axes[d].part(run.columns[d + 1][i], is_coarse);
      }
      for (int i = 0; i < run.length; ++i) entries[first + i] = {sums[i], int32_t(first + i)};
    }
    // A strided layer leaves its sites in order.
    if (!std::ranges::is_sorted(entries, {}, &Keyed<Key>::key)) radix_sort(entries);
    int32_t *firsts = all_rows, *repeats = all_rows + entries.size();
    Key before = kNoSite<Key>;
    for (const auto [key, row] : entries) {
      if (key == before) {
        *--repeats = row;
      } else {
        keys[firsts - all_rows] = before = key, rows[firsts - all_rows] = row;
        *firsts++ = row;
      }
    }
    count = firsts - all_rows;
    std::fill_n(&keys[count], kSpare, kNoSite<Key>);
    std::fill_n(&rows[count], kSpare, 0);
  }
};

// Closes up the keys that are not kNoSite, and returns their number. A spare vector must follow them.
template <class Key>
int64_t drop_absent(Key* keys, int64_t count) {
  std::fill_n(keys + count, simd::kLanes<Key>, kNoSite<Key>);
  int64_t kept = 0;
  for (int64_t i = 0; i < count; i += simd::kLanes<Key>) {
    const auto some = simd::load_integers(keys + i);
    kept += simd::compress(keys + kept, some, simd::bits(some != kNoSite<Key>));
  }
  return kept;
}

// Writes the keys that a run reaches, with repeats, and returns their number.
template <class Key>
int64_t list_reached(const SiteRun<Key>& run, const Window& window, bool transposed, Key* keys) {
  constexpr int kRun = SiteRun<Key>::kLength;
  for (int i = 0; i < kRun; ++i) keys[i] = run.columns[0][i] * Key(window.batch_step);
  std::fill(keys + run.length, keys + kRun, kNoSite<Key>);
  int64_t count = kRun;
  for (int d = 0; d < window.dims; ++d) {
    const Window::Axis axis = window.axes[d];
    const Key* positions = run.columns[d + 1];
    Key firsts[kRun], parts[kRun];
    axis.first_taps(positions, kRun, firsts);
    // Each choice gets a copy of the keys so far, and the first gets the keys themselves.
    for (int64_t choice = axis.choices(transposed) - 1; choice >= 0; --choice) {
      for (int i = 0; i < kRun; ++i) parts[i] = axis.reach<Key>(positions[i], firsts[i], choice, transposed);
      for (int64_t at = 0; at < count; at += kRun) {
        for (int i = 0; i < kRun; ++i) keys[choice * count + at + i] = add_to_key(keys[at + i], parts[i]);
      }
    }
    count *= axis.choices(transposed);
  }
  return drop_absent(keys, count);
}

// The keys of the sites that are reached, in no order. Remembering the last key of each hash drops most
// repeats before they cost a sort.
template <class Key>
std::vector<Key> reached_keys(const In& sites, const Window& window, bool transposed) {
  constexpr int kRun = SiteRun<Key>::kLength, kWidth = 8 * sizeof(Key);
  constexpr Key kGolden = 0x9e3779b97f4a7c15 >> (64 - kWidth);
  const int bits = std::bit_width(uint64_t(sites.size[0] | 1));
  std::vector<Key> keys, recent(uint64_t(1) << bits, kNoSite<Key>);
  const Buffer<Key> reached(window.most_reached(transposed) * kRun + kSpare);
  for (int64_t first = 0; first < sites.size[0]; first += kRun) {
    const int64_t count =
        list_reached<Key>({sites, first, window, transposed}, window, transposed, reached.data());
    for (int64_t i = 0; i < count; ++i) {
      const Key key = reached[i];
      reached[i] = key | -Key(std::exchange(recent[key * kGolden >> (kWidth - bits)], key) == key);
    }
    keys.insert(keys.end(), reached.data(), reached.data() + drop_absent(reached.data(), count));
  }
  return keys;
}

// Fills the columns [begin, end) of up to kTapsAtOnce rows of the table, whose taps are next to each other.
// A vector of windows bisects the fine sites between its first key and its last, two vectors of them at a
// time.
template <class Key>
void merge_taps(const SortedSites<Key>& fine, const Key* windows, int64_t begin, int64_t end, Key offset,
                int taps, int32_t* table, int64_t columns) {
  using Keys = simd::Vec<Key>;
  constexpr int kLanes = simd::kLanes<Key>, kLength = 2 * kLanes;
  typedef int32_t Rows __attribute__((vector_size(4 * kLanes)));
  const Key *keys = fine.keys.data(), *rows = fine.rows.data();
  int64_t at = std::lower_bound(keys, keys + fine.count, Key(windows[begin] + offset)) - keys;
  for (int64_t column = begin; column < end; column += kLanes) {
    const int lanes = lesser<int64_t>(kLanes, end - column);
    const Key first = windows[column] + offset, last = windows[column + lanes - 1] + offset + taps - 1;
    while (keys[at + kLength - 1] < first) at += kLength;
    const Keys wanted = simd::load_integers(windows + column) + offset;
    Keys found[kTapsAtOnce];
    for (Keys& each : found) each = ~Keys{};
    for (int64_t next = at; keys[next] <= last; next += kLength) {
      const auto look_up = [next](const Key* list, Keys places) {
        return simd::shuffle(simd::load_integers(list + next), simd::load_integers(list + next + kLanes),
                             places);
      };
      Keys place = {};
#pragma GCC unroll 8
      for (Key half = kLength / 2; half > 0; half /= 2)
        place = look_up(keys, place + (half - 1)) < wanted ? place + half : place;
      for (Key t = 0; t < kTapsAtOnce; ++t) {
        const auto is_there = look_up(keys, place) == wanted + t;
        found[t] = is_there ? look_up(rows, place) : found[t];
        place = is_there ? place + 1 : place;
      }
    }
    for (int t = 0; t < kTapsAtOnce && t < taps; ++t) {
      const Rows narrow = __builtin_convertvector(found[t], Rows);
      int32_t* target = table + t * columns + column;
      lanes == kLanes ? memcpy(target, &narrow, sizeof narrow) : memcpy(target, &narrow, 4 * lanes);
    }
  }
}

// The key of a column's window is that in `coarse`, less `shift`.
template <class Key>
void fill_table(const SortedSites<Key>& fine, const SortedSites<Key>& coarse, Key shift, const Window& window,
                const Out& table) {
  const Window::Axis last = window.axes[window.dims - 1];
  const int64_t columns = table.size[1];
  int32_t* entries = table.data<int32_t>();
  prefer_huge_pages(entries, table.numel * sizeof(int32_t));
  parallel_for(coarse.count, ceil_div(1 << 16, window.taps), [&](int64_t begin, int64_t end) {
    for (int64_t tap = 0, taps; tap < window.taps; tap += taps) {
      taps = last.dilation > 1 ? 1 : lesser<int64_t>(kTapsAtOnce, last.taps - tap % last.taps);
      merge_taps<Key>(fine, coarse.keys.data(), begin, end, window.offset(tap) - shift, taps,
                      entries + tap * columns, columns);
    }
  });
  for (int64_t tap = 0; tap < window.taps; ++tap)
    std::fill(entries + tap * columns + coarse.count, entries + (tap + 1) * columns, -1);
}

}  // namespace

Out reached_sites(Context& context, const In& sites, int64_t batch, const Ints& numbers, bool transposed) {
  const Window window(batch, numbers);
  const int width = window.dims + 1;
  return dispatch_key(window, [&]<class Key>(Key) {
    std::vector<Key> keys = reached_keys<Key>(sites, window, transposed);
    require(keys.size() <= INT32_MAX, "a sparse convolution may have at most ", INT32_MAX, " pairs of sites");
    radix_sort(keys, [](Key key) { return key; });
    int64_t distinct = 0;
    Key before = kNoSite<Key>;
    for (const Key key : keys) keys[distinct] = key, distinct += key != before, before = key;
    const Out reached = context.output<int32_t>({distinct, width});
    int32_t* rows = reached.data<int32_t>();
    parallel_for(distinct, 1 << 14, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) window.write_site(keys[i], !transposed, rows + i * width);
    });
    return reached;
  });
}

void join_sites(Context&, const In& fine, const In& coarse, int64_t batch, const Ints& numbers,
                const Out& table, const Out& fine_rows, const Out& coarse_rows) {
  const Window window(batch, numbers);
  dispatch_key(window, [&]<class Key>(Key) {
    const SortedSites<Key> sources(fine, window, false, fine_rows.data<int32_t>());
    if (fine.pointer == coarse.pointer && fine.numel == coarse.numel && window.is_submanifold()) {
      std::copy_n(fine_rows.data<int32_t>(), fine_rows.numel, coarse_rows.data<int32_t>());
      return fill_table<Key>(sources, sources, window.padding_offset(), window, table);
    }
    fill_table<Key>(sources, {coarse, window, true, coarse_rows.data<int32_t>()}, 0, window, table);
  });
}

void reverse_table(Context&, const In& entries, const In& rows, const In& input_rows, const Out& reversed) {
  const int64_t inputs = input_rows.numel;
  const Table table(entries, rows, inputs);
  // Shifted by one, so that absent inputs, and those with no column, go to a spare place without a branch.
  std::vector<int32_t> columns(inputs + 1);
  const int32_t* order = input_rows.data<int32_t>();
  for (int64_t i = 0; i < inputs; ++i) {
    if (uint32_t(order[i]) < inputs) columns[order[i] + 1] = i + 1;
  }
  int32_t* all = reversed.data<int32_t>();
  prefer_huge_pages(all, reversed.numel * sizeof(int32_t));
  parallel_for(table.taps, (1 << 15) / (inputs + 1), [&](int64_t begin, int64_t end) {
    std::vector<int32_t> line(inputs + 1);
    for (int64_t tap = begin; tap < end; ++tap) {
      std::fill(line.begin(), line.end(), -1);
      const int32_t* own = table.entries + tap * table.columns;
      for (int64_t j = 0; j < table.columns; ++j)
        line[columns[(own[j] + 1u) & -uint32_t(uint32_t(own[j]) < inputs)]] = table.rows[j];
      std::copy(line.begin() + 1, line.end(), all + tap * inputs);
    }
  });
}

}  // namespace mmf
