// Sites are sorted by key. A tap adds a constant to a key, so its pairs come from merging two sorted lists.
#include <mmf/memory.h>
#include <mmf/sort.h>
#include <mmf/threads.h>

#include <algorithm>
#include <bit>

#include "table.h"
#include "window.h"

namespace mmf {
namespace {

void refuse_site(const Window& window, const int32_t* site, bool is_coarse) {
  std::ostringstream given, limits;
  given << site[0], limits << window.batch;
  for (int i = 0; i < window.dims; ++i)
    given << ", " << site[i + 1], limits << ", " << (is_coarse ? window.axes[i].coarse : window.axes[i].fine);
  require(false, "indices must lie within the batch size and spatial shape (", limits.str(),
          "), but one is (", given.str(), ")");
}

// The distinct keys in order, and the first row that has each.
struct SortedSites {
  std::vector<uint64_t> keys;
  std::vector<int32_t> rows;

  // `all_rows` gets those rows, and then the ones that repeat a site.
  SortedSites(const In& sites, const Window& window, bool is_coarse, int32_t* all_rows) {
    std::vector<Keyed<uint64_t>> entries(sites.size[0]);
    const int32_t* site = sites.data<int32_t>();
    for (size_t i = 0; i < entries.size(); ++i, site += window.dims + 1) {
      entries[i] = {window.key(site, is_coarse), int32_t(i)};
      if (entries[i].key == kNoSite) refuse_site(window, site, is_coarse);
    }
    radix_sort(entries);
    keys.reserve(entries.size() + 1), rows.reserve(entries.size() + 1);
    int32_t* repeats = all_rows + entries.size();
    for (const auto& [key, row] : entries) {
      if (!keys.empty() && key == keys.back()) {
        *--repeats = row;
      } else {
        keys.push_back(key), rows.push_back(row);
      }
    }
    std::copy(rows.begin(), rows.end(), all_rows);
  }
};

// The keys of the sites that are reached, in no order and with a few repeats. The inner loops go over a run
// of sites, and do not branch.
std::vector<uint64_t> reached_keys(const In& sites, const Window& window, bool transposed) {
  const int64_t width = window.dims + 1, most = window.most_reached(transposed),
                longest_run = ceil_div(1024, most);
  std::vector<uint64_t> keys, candidates(most * longest_run), parts(longest_run);
  const int bits = std::bit_width(uint64_t(sites.size[0] + 1));
  std::vector<uint64_t> recent(uint64_t(1) << bits, kNoSite);  // The last key of each hash.
  for (int64_t first = 0; first < sites.size[0]; first += longest_run) {
    const int32_t* own = sites.data<int32_t>() + first * width;
    const int64_t run = lesser(longest_run, sites.size[0] - first);
    for (int64_t i = 0; i < run; ++i) {
      if (!window.has(own + i * width, transposed)) refuse_site(window, own + i * width, transposed);
      candidates[i] = own[i * width] * window.batch_step;
    }
    int64_t count = run;
    for (int d = 0; d < window.dims; ++d) {
      const Window::Axis axis = window.axes[d];
      // Each choice gets a copy of the keys so far, and the first gets the keys themselves.
      for (int64_t choice = axis.choices(transposed) - 1; choice >= 0; --choice) {
        for (int64_t i = 0; i < run; ++i) parts[i] = axis.reach(own[i * width + d + 1], choice, transposed);
        for (int64_t at = 0; at < count; at += run) {
          for (int64_t i = 0; i < run; ++i)
            candidates[choice * count + at + i] = add_to_key(candidates[at + i], parts[i]);
        }
      }
      count *= axis.choices(transposed);
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      const uint64_t key = candidates[i];
      uint64_t& before = recent[key * 0x9e3779b97f4a7c15 >> (64 - bits)];
      candidates[kept] = key, kept += (before != key) & (key != kNoSite), before = key;
    }
    keys.insert(keys.end(), candidates.begin(), candidates.begin() + kept);
  }
  return keys;
}

// Fills the table's rows for one line of taps along the last axis. Several parts of the list are merged at
// once, since each merge must wait for its own last comparison.
void merge_line(const SortedSites& fine, const std::vector<uint64_t>& windows, uint64_t offset, int64_t taps,
                uint64_t tap_step, int64_t columns, int32_t* table) {
  const int64_t count = windows.size();
  const uint64_t* keys = fine.keys.data();
  const Buffer<int32_t> starts(count);
  constexpr int kParts = 4;
  int64_t column[kParts], end[kParts], at[kParts], steps = INT64_MAX;
  for (int part = 0; part < kParts; ++part) {
    column[part] = count * part / kParts, end[part] = count * (part + 1) / kParts;
    const uint64_t wanted = column[part] < count ? windows[column[part]] + offset : 0;
    at[part] = std::lower_bound(fine.keys.begin(), fine.keys.end(), wanted) - fine.keys.begin();
  }
  const auto advance = [&](int part) {
    const bool is_behind = keys[at[part]] < windows[column[part]] + offset;
    starts[column[part]] = at[part];
    at[part] += is_behind, column[part] += !is_behind;
  };
  while (steps > 0) {
    for (int part = 0; part < kParts; ++part)
      steps = lesser(part ? steps : INT64_MAX, end[part] - column[part]);
    for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 4
      for (int part = 0; part < kParts; ++part) advance(part);
    }
  }
  for (int part = 0; part < kParts; ++part) {
    while (column[part] < end[part]) advance(part);
  }
  for (int64_t tap = 0; tap < taps; ++tap, table += columns, offset += tap_step) {
    for (int64_t i = 0; i < count; ++i) {
      int32_t next = starts[i];
      if (tap_step > 1) {
        while (keys[next] < windows[i] + offset) ++next;
      }
      const int32_t is_found = keys[next] == windows[i] + offset;
      table[i] = fine.rows[next] | (is_found - 1);
      starts[i] = next + is_found;
    }
    std::fill(table + count, table + columns, -1);
  }
}

}  // namespace

Out reached_sites(Context& context, const In& sites, int64_t batch, const Ints& numbers, bool transposed) {
  const Window window(batch, numbers);
  const int width = window.dims + 1;
  std::vector<uint64_t> keys = reached_keys(sites, window, transposed);
  require(keys.size() <= INT32_MAX, "a sparse convolution may have at most ", INT32_MAX, " pairs of sites");
  radix_sort(keys, [](uint64_t key) { return key; });
  size_t distinct = !keys.empty();
  for (size_t i = 1; i < keys.size(); ++i) {
    const uint64_t key = keys[i], before = keys[i - 1];
    keys[distinct] = key, distinct += key != before;
  }
  const Out reached = context.output<int32_t>({int64_t(distinct), width});
  int32_t* rows = reached.data<int32_t>();
  parallel_for(distinct, 1 << 14, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) window.write_site(keys[i], !transposed, rows + i * width);
  });
  return reached;
}

void join_sites(Context&, const In& fine, const In& coarse, int64_t batch, const Ints& numbers,
                const Out& table, const Out& fine_rows, const Out& coarse_rows) {
  const Window window(batch, numbers);
  SortedSites sources(fine, window, false, fine_rows.data<int32_t>());
  std::vector<uint64_t> windows;
  if (fine.pointer == coarse.pointer && fine.numel == coarse.numel && window.is_submanifold()) {
    std::copy_n(fine_rows.data<int32_t>(), fine_rows.numel, coarse_rows.data<int32_t>());
    windows = sources.keys;
    for (uint64_t& key : windows) key -= window.padding_offset();
  } else {
    windows = SortedSites(coarse, window, true, coarse_rows.data<int32_t>()).keys;
  }
  sources.keys.push_back(kNoSite), sources.rows.push_back(-1);  // No search passes this one.
  const Window::Axis last = window.axes[window.dims - 1];
  const int64_t columns = coarse.size[0];
  int32_t* entries = table.data<int32_t>();
  prefer_huge_pages(entries, table.numel * sizeof(int32_t));
  parallel_for(window.taps / last.taps, (1 << 14) / (columns + 1), [&](int64_t begin, int64_t end) {
    for (int64_t tap = begin * last.taps; tap < end * last.taps; tap += last.taps)
      merge_line(sources, windows, window.offset(tap), last.taps, last.dilation, columns,
                 entries + tap * columns);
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
