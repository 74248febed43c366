// Sites are sorted by key, and a thread finds each tap's input by bisection.
#include <mmf/cuda_scan.h>
#include <mmf/cuda_sort.h>

#include "table.h"
#include "window.h"

namespace mmf {
namespace {

using namespace cuda;

struct KeyOfSite {
  const int32_t* sites;
  Window window;
  bool is_coarse;

  __device__ uint64_t operator()(int64_t i) const {
    return window.key(sites + i * (window.dims + 1), is_coarse);
  }
};

// Candidate i is one combination of the axes' choices, for the site i / most.
struct KeyOfCandidate {
  const int32_t* sites;
  Window window;
  bool transposed;
  int64_t most;

  __device__ uint64_t operator()(int64_t i) const {
    const int32_t* site = sites + i / most * (window.dims + 1);
    if (!window.has(site, transposed)) return kNoSite<>;
    uint64_t key = site[0] * window.batch_step;
    for (int d = 0; d < window.dims; ++d) {
      const Window::Axis& axis = window.axes[d];
      const int32_t choices = axis.choices(transposed);
      uint64_t position = site[d + 1], first;
      axis.first_taps(&position, 1, &first);
      key = add_to_key(key, axis.reach<uint64_t>(position, first, i % choices, transposed));
      i /= choices;
    }
    return key;
  }
};

struct IsNewSite {
  const uint64_t* keys;  // Sorted.

  __device__ bool operator()(int64_t i) const {
    return keys[i] != kNoSite<> && (i == 0 || keys[i - 1] != keys[i]);
  }
};

__global__ void write_sites(const uint64_t* keys, int64_t count, Chosen chosen, Window window, bool is_coarse,
                            int32_t* sites) {
  const int64_t i = thread_index();
  if (i < count && chosen.has(i))
    window.write_site(keys[i], is_coarse, sites + int64_t(chosen.place(i)) * (window.dims + 1));
}

// A window's key is that in `coarse`, less `shift`. The first threads also copy out the order of the rows.
__global__ void find_inputs(Sorted fine, int64_t inputs, Sorted coarse, int64_t columns, uint64_t shift,
                            Window window, int32_t* table, int32_t* fine_rows, int32_t* coarse_rows) {
  const int64_t index = thread_index();
  if (index < inputs) fine_rows[index] = fine.items[index];
  if (index < columns) coarse_rows[index] = coarse.items[index];
  if (index >= window.taps * columns) return;
  const int64_t column = index % columns;
  const uint64_t wanted = coarse.keys[column] - shift + window.offset(index / columns);
  const int64_t at = first_where<int64_t>(0, inputs, [&](int64_t i) { return fine.keys[i] >= wanted; });
  table[index] =
      IsNewSite{coarse.keys}(column) && at < inputs && fine.keys[at] == wanted ? fine.items[at] : -1;
}

__global__ void find_columns(const int32_t* rows, int64_t count, int32_t* columns) {
  const int64_t i = thread_index();
  if (i < count && uint32_t(rows[i]) < count) columns[rows[i]] = i;
}

__global__ void reverse_pairs(Table table, const int32_t* columns, int32_t* reversed) {
  const int64_t index = thread_index();
  if (index >= table.taps * table.columns) return;
  const int64_t tap = index / table.columns, column = index % table.columns, input = table.input(tap, column);
  if (input >= 0 && columns[input] >= 0) reversed[tap * table.inputs + columns[input]] = table.rows[column];
}

void fill_with_none(Context& context, int32_t* data, int64_t count) {
  if (count > 0) check(cudaMemsetAsync(data, 0xff, count * sizeof(int32_t), stream(context)));
}

}  // namespace

Out reached_sites(Context& context, const In& sites, int64_t batch, const Ints& numbers, bool transposed) {
  const Window window(batch, numbers);
  const int64_t most = window.most_reached(transposed), count = sites.size[0] * most;
  require(count <= INT32_MAX, "a sparse convolution may have at most ", INT32_MAX, " pairs of sites");
  const Sorted sorted = sort(context, count, KeyOfCandidate{sites.data<int32_t>(), window, transposed, most});
  const Chosen chosen = choose(context, count, IsNewSite{sorted.keys});
  const Out reached = context.output<int32_t>({read_back(context, chosen.total), window.dims + 1});
  launch_threads(context, write_sites, count, sorted.keys, count, chosen, window, !transposed,
                 reached.data<int32_t>());
  return reached;
}

void join_sites(Context& context, const In& fine, const In& coarse, int64_t batch, const Ints& numbers,
                const Out& table, const Out& fine_rows, const Out& coarse_rows) {
  const Window window(batch, numbers);
  const int64_t inputs = fine.size[0], columns = coarse.size[0];
  const bool are_one = fine.pointer == coarse.pointer && inputs == columns && window.is_submanifold();
  const Sorted sources = sort(context, inputs, KeyOfSite{fine.data<int32_t>(), window, false});
  const Sorted windows =
      are_one ? sources : sort(context, columns, KeyOfSite{coarse.data<int32_t>(), window, true});
  launch_threads(context, find_inputs, greater(inputs, table.numel), sources, inputs, windows, columns,
                 are_one ? window.padding_offset() : 0, window, table.data<int32_t>(),
                 fine_rows.data<int32_t>(), coarse_rows.data<int32_t>());
}

void reverse_table(Context& context, const In& entries, const In& rows, const In& input_rows,
                   const Out& reversed) {
  const int64_t inputs = input_rows.numel;
  int32_t* columns = context.scratch<int32_t>(inputs);
  fill_with_none(context, columns, inputs);
  fill_with_none(context, reversed.data<int32_t>(), reversed.numel);
  launch_threads(context, find_columns, inputs, input_rows.data<int32_t>(), inputs, columns);
  launch_threads(context, reverse_pairs, entries.numel, Table(entries, rows, inputs), columns,
                 reversed.data<int32_t>());
}

}  // namespace mmf
