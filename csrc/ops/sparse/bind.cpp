// Sparse convolution. All tensors are contiguous, floats are in one accumulation type, and integers are
// int32.
//
// A window joins two grids. At the site s of the coarse one, its tap t reads the site
// s * stride - padding + t * dilation of the fine one. `window` lists six numbers for each axis: the fine and
// the coarse size, the taps, the stride, the padding and the dilation. Sites are rows of (batch, *position).
//
// A neighbour table is (taps, M). Its column j belongs to the output rows[j], and names the input row that
// each tap reads, or holds -1. Columns go in the order of their sites, so that near ones read the same
// inputs.
#include <mmf/bind.h>

namespace mmf {

// The sites of one grid that those of the other reach, sorted. They are the coarse ones, unless `transposed`.
Out reached_sites(Context&, const In& sites, int64_t batch, const Ints& window, bool transposed);

// The table by which coarse sites read fine ones, and the rows of both in the order of their sites. Of rows
// at one site, only the first is joined. The CPU refuses a site outside its grid, and CUDA joins it to
// nothing.
void join_sites(Context&, const In& fine, const In& coarse, int64_t batch, const Ints& window,
                const Out& table, const Out& fine_rows, const Out& coarse_rows);

// The table of the same pairs in the other direction, with a column for each of `input_rows`.
void reverse_table(Context&, const In& table, const In& rows, const In& input_rows, const Out& reversed);

// output[rows[j]] = sum over t of features[table[t, j]] @ weight[t]
void convolve_sites(Context&, const In& features, const In& weight, const In& table, const In& rows,
                    const Out& output);
void weight_gradient_of_sites(Context&, const In& features, const In& grad, const In& table, const In& rows,
                              const Out& grad_weight);

// output[rows[j]] = the largest of 0 and features[table[:, j]]
void pool_sites(Context&, const In& features, const In& table, const In& rows, const Out& output);
// `table` and `rows` are the reversed ones. Every input that equals a maximum gets that maximum's gradient.
void pool_sites_backward(Context&, const In& features, const In& output, const In& grad, const In& table,
                         const In& rows, const Out& grad_features);

MMF_BIND(reached_sites);
MMF_BIND(join_sites);
MMF_BIND(reverse_table);
MMF_BIND(convolve_sites);
MMF_BIND(weight_gradient_of_sites);
MMF_BIND(pool_sites);
MMF_BIND(pool_sites_backward);

}  // namespace mmf
