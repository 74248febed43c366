// Each box meets a vector of points at a time, in their order.
#include <mmf/simd_tail.h>
#include <mmf/threads.h>

#include <algorithm>

#include "math.h"

namespace mmf {
namespace {

constexpr int64_t kTestsForAThread = 1 << 17;

template <class A>
struct Cloud {
  const A *x, *y, *z;
  int64_t count;

  Cloud(const In& columns, int64_t entry)
      : x(columns.data<A>() + entry * 3 * columns.size[2]),
        y(x + columns.size[2]),
        z(y + columns.size[2]),
        count(columns.size[2]) {}

  template <class Visit>
  void for_each_inside(const UprightBox<A>& box, int64_t begin, int64_t end, const Visit& visit) const {
    for (int64_t i = begin; i < end; i += simd::kLanes<A>) {
      const auto load = [&](const A* axis) { return simd::load_up_to(axis + i, end - i, A(NAN)); };
      simd::for_each_bit(simd::bits(box.holds(load(x), load(y), load(z))),
                         [&](int lane) { visit(i + lane); });
    }
  }

  // Calls visit(point, cell).
  template <class Visit>
  void for_each_in_cells(const In& boxes, int64_t number, const Cells& cells, const Visit& visit) const {
    const UprightBox<A> box(boxes.data<A>() + 7 * number);
    for_each_inside(box, 0, count, [&](int64_t i) { visit(i, cells.of(box, number, x[i], y[i], z[i])); });
  }
};

}  // namespace

void boxes_of_points(Context&, const In& columns, const In& boxes, const Out& output) {
  dispatch_wide(columns.dtype, [&]<class A>(A) {
    constexpr int64_t kRun = 2048;
    const int64_t count = columns.size[2], box_count = boxes.size[1], runs = ceil_div(count, kRun);
    const bool wants_all = output.dim == 3;
    const int64_t width = wants_all ? box_count : 1;
    parallel_for(
        columns.size[0] * runs, kTestsForAThread / kRun / (box_count + 1), [&](int64_t begin, int64_t end) {
          for (int64_t task = begin; task < end; ++task) {
            const int64_t entry = task / runs, first = task % runs * kRun, last = lesser(first + kRun, count);
            const Cloud<A> cloud(columns, entry);
            int32_t* own = output.data<int32_t>() + entry * count * width;
            std::fill(own + first * width, own + last * width, wants_all ? 0 : -1);
            for (int64_t box = box_count - 1; box >= 0; --box) {
              cloud.for_each_inside(UprightBox<A>(boxes.data<A>() + 7 * (entry * box_count + box)), first,
                                    last,
                                    [&](int64_t i) { wants_all ? own[i * width + box] = 1 : own[i] = box; });
            }
          }
        });
  });
}

void points_of_boxes(Context&, const In& columns, const In& boxes, const Out& members) {
  dispatch_wide(columns.dtype, [&]<class A>(A) {
    const int64_t slots = members.size[2];
    parallel_for(boxes.numel / 7, kTestsForAThread / (columns.size[2] + 1), [&](int64_t begin, int64_t end) {
      for (int64_t box = begin; box < end; ++box) {
        const Cloud<A> cloud(columns, box / boxes.size[1]);
        int32_t* own = members.data<int32_t>() + box * slots;
        int64_t found = 0;
        cloud.for_each_inside(UprightBox<A>(boxes.data<A>() + 7 * box), 0, cloud.count, [&](int64_t point) {
          if (found < slots) own[found++] = point;
        });
        for (int64_t slot = found; slot < slots; ++slot) own[slot] = found ? own[slot - found] : -1;
      }
    });
  });
}

void pool_cells(Context&, const In& columns, const In& boxes, const In& features, int64_t most,
                const Out& output, const Out& counts, const Out& winners) {
  dispatch_wide(columns.dtype, [&]<class A>(A) {
    const Cloud<A> cloud(columns, 0);
    const Cells cells(output);
    const A* rows = features.data<A>();
    A* pooled = output.data<A>();
    int32_t *taken = counts.data<int32_t>(), *chosen = winners.data<int32_t>();
    parallel_for(boxes.size[1], kTestsForAThread / (cloud.count + 1), [&](int64_t begin, int64_t end) {
      for (int64_t box = begin; box < end; ++box) {
        cloud.for_each_in_cells(boxes, box, cells, [&](int64_t point, int64_t cell) {
          if (taken[cell] >= most) return;
          const int32_t before = taken[cell]++;
          for (int64_t c = 0; c < cells.channels; ++c)
            pool(rows[point * cells.channels + c], point, before, cell * cells.channels + c, pooled, chosen);
        });
      }
    });
  });
}

// Boxes share points, so threads divide the channels.
void pool_cells_backward(Context&, const In& columns, const In& boxes, const In& grad, const In& counts,
                         const In& winners, const Out& grad_features) {
  dispatch_wide(columns.dtype, [&]<class A>(A) {
    const Cloud<A> cloud(columns, 0);
    const Cells cells(grad);
    const A* grads = grad.data<A>();
    A* rows = grad_features.data<A>();
    const int32_t *taken = counts.data<int32_t>(), *chosen = winners.data<int32_t>();
    parallel_for(cells.channels, 32, [&](int64_t begin, int64_t end) {
      std::vector<int32_t> seen(counts.numel);
      for (int64_t box = 0; box < boxes.size[1]; ++box) {
        cloud.for_each_in_cells(boxes, box, cells, [&](int64_t point, int64_t cell) {
          if (seen[cell]++ >= taken[cell]) return;
          for (int64_t c = begin; c < end; ++c)
            rows[point * cells.channels + c] +=
                share(grads, point, taken[cell], cell * cells.channels + c, chosen);
        });
      }
    });
  });
}

}  // namespace mmf
