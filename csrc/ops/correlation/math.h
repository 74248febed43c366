// The displacements of a cost volume.
#pragma once

#include <mmf/scalar.h>

namespace mmf {

// A square of displacements, numbered from 0 along each axis.
struct Patch {
  int64_t reach, step_y, step_x;

  MMF_INLINE int64_t side() const { return 2 * reach + 1; }
  MMF_INLINE int64_t dy(int64_t i) const { return (i - reach) * step_y; }
  MMF_INLINE int64_t dx(int64_t j) const { return (j - reach) * step_x; }

  // The volume's plane that joins a pixel with its partner at (dy(i), dx(j)). For a pixel of the second map,
  // that is the plane of the opposite displacement, and the value lies at the partner.
  MMF_INLINE int64_t plane(int64_t i, int64_t j, bool from_second = false) const {
    return from_second ? side() * side() - 1 - (i * side() + j) : i * side() + j;
  }
};

MMF_INLINE bool is_within(int64_t index, int64_t size) { return index >= 0 && index < size; }

}  // namespace mmf
