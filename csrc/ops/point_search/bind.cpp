// Searches in (B, N, 3) clouds. All tensors are contiguous, floats are in one accumulation type, and indices
// are int32. A point that is not finite is never found.
#include <mmf/bind.h>

namespace mmf {

// Fills the (B, count) `picks`. With `by_distance`, `points` is a (B, N, N) matrix of distances instead.
void furthest_points(Context&, const In& points, bool by_distance, const Out& picks);

// Fills the (B, M, count) `members`. With counts, B is 1 and the rows are those of several clouds in turn.
void ball_members(Context&, const In& points, const In& centres, const In& point_counts,
                  const In& centre_counts, double min_radius, double max_radius, const Out& members);

// Fills the (B, M, k) squared `distances` and `indices`, nearest first and then by index.
void nearest_neighbours(Context&, const In& points, const In& queries, const Out& distances,
                        const Out& indices);

MMF_BIND(furthest_points);
MMF_BIND(ball_members);
MMF_BIND(nearest_neighbours);

}  // namespace mmf
