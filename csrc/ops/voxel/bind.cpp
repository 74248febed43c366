// Points into voxels. All tensors are contiguous, floats are in one accumulation type, and integers are
// int32. A grid is its lowest corner, the size of a voxel, and the number of voxels along each of x, y and z.
#include <mmf/bind.h>

namespace mmf {

// Fills the (N, 3) `cells` with the z, y and x of each of the (N, C) points; with -1 for one outside.
void cells_of_points(Context&, const In& points, const Floats& corner, const Floats& size, const Ints& sides,
                     const Out& cells);

// The (V, most_points, C) voxels in the order of their first points, their (V, 3) cells and their (V,)
// counts.
Outs<3> fill_voxels(Context&, const In& points, const Floats& corner, const Floats& size, const Ints& sides,
                    int64_t most_points, int64_t most_voxels);

// Sorts the rows of the (N, D) int32 or int64 `cells` by their product with the (D,) `steps`, and leaves out
// those with a negative entry. Returns their order, and where each run of equals starts in it, with its end
// last. `steps` and both results are int64.
Outs<2> group_rows(Context&, const In& cells, const In& steps);

// Row v of `output` reduces the rows order[starts[v] : starts[v + 1]] of `features`; both lists are int64.
// With `winners` that is the maximum, whose row is noted there, and else the sum.
void reduce_voxels(Context&, const In& features, const In& order, const In& starts, const Out& output,
                   const Out& winners);
void reduce_voxels_backward(Context&, const In& grad, const In& order, const In& starts, const In& winners,
                            const Out& grad_features);

MMF_BIND(cells_of_points);
MMF_BIND(fill_voxels);
MMF_BIND(group_rows);
MMF_BIND(reduce_voxels);
MMF_BIND(reduce_voxels_backward);

}  // namespace mmf
