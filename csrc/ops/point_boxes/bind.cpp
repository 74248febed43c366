// Points in upright boxes. `columns` holds the points as (B, 3, N), and `boxes` is (B, T, 7). All tensors are
// contiguous, floats are in one accumulation type, and integers are int32.
#include <mmf/bind.h>

namespace mmf {

// Fills `output` with each point's first box or -1 if it is (B, N), and with 0 or 1 if it is (B, N, T).
void boxes_of_points(Context&, const In& columns, const In& boxes, const Out& output);

// Fills the (B, T, count) `members` with each box's first points, over and over; with -1 if it has none.
void points_of_boxes(Context&, const In& columns, const In& boxes, const Out& members);

// Pools the (N, C) features of each cell's first `most` points into `output`, (T, X, Y, Z, C), which must
// hold zeros. B is 1. With `winners`, of that shape too, it takes maxima and notes their points; else means.
// `counts`, (T, X, Y, Z), must hold zeros, and gets the number of points that count.
void pool_cells(Context&, const In& columns, const In& boxes, const In& features, int64_t most,
                const Out& output, const Out& counts, const Out& winners);
// `grad_features` must hold zeros.
void pool_cells_backward(Context&, const In& columns, const In& boxes, const In& grad, const In& counts,
                         const In& winners, const Out& grad_features);

MMF_BIND(boxes_of_points);
MMF_BIND(points_of_boxes);
MMF_BIND(pool_cells);
MMF_BIND(pool_cells_backward);

}  // namespace mmf
