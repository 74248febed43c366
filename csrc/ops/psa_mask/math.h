// Each pixel holds a weight for each other pixel: `relative` lists them by their offset from it, and
// `absolute` by their position. The weights from one row to another make a small tile, which is sheared
// between the two.
#pragma once

#include <mmf/tensor.h>

namespace mmf {

// Copies into whichever of the two is not const.
template <class Relative, class Absolute>
struct Shear {
  static constexpr bool kForward = std::is_const_v<Relative>;
  using T = std::remove_const_t<Relative>;

  Maps<Relative> relative;
  Maps<Absolute> absolute;
  int64_t mask_height, mask_width;
  bool distribute;  // Whether `absolute` has the pixel in its channels and the other in its plane.

  // Element (i, x) is what pixel x of the row holds for the other row's column i, or backward, for offset i.
  struct Tile {
    const T* source;
    T* target;
    int64_t source_i, source_x, target_i, target_x;  // Strides.
    int64_t source_rows;                             // Zero if the other row is out of reach.
    int64_t centre;

    MMF_INLINE void copy(int64_t i, int64_t x) const {
      const int64_t from = kForward ? i - x + centre : i + x - centre;
      const bool present = uint64_t(from) < uint64_t(source_rows);
      target[i * target_i + x * target_x] = present ? source[from * source_i + x * source_x] : T(0.f);
    }
  };

  MMF_INLINE int64_t tiles_per_row() const { return kForward ? relative.height : mask_height; }
  MMF_INLINE int64_t tiles() const { return relative.batch * tiles_per_row() * relative.height; }
  MMF_INLINE int64_t tile_rows() const { return kForward ? relative.width : mask_width; }

  // Whether neighbours in the target differ in i rather than in x.
  MMF_INLINE bool runs_along_i() const { return kForward && distribute; }

  MMF_INLINE Tile tile(int64_t index) const {
    const int64_t height = relative.height, width = relative.width;
    const int64_t y = index % height, own = index / height % tiles_per_row(),
                  n = index / height / tiles_per_row();
    const int64_t shift = (mask_height - 1) / 2 - y, centre = (mask_width - 1) / 2;
    const int64_t mask_y = kForward ? own + shift : own, other_y = mask_y - shift;
    const bool present = mask_y >= 0 && mask_y < mask_height && other_y >= 0 && other_y < height;

    Relative* offsets = relative.at(n, mask_y * mask_width, y);
    Absolute* positions =
        distribute ? absolute.at(n, y * width, other_y) : absolute.at(n, other_y * width, y);
    const int64_t by_i = distribute ? absolute.column_stride : absolute.channel_stride;
    const int64_t by_x = distribute ? absolute.channel_stride : absolute.column_stride;
    if constexpr (kForward) {
      return {offsets, positions, relative.channel_stride,  relative.column_stride,
              by_i,    by_x,      present ? mask_width : 0, centre};
    } else {
      return {positions,           offsets, by_i, by_x, relative.channel_stride, relative.column_stride,
              present ? width : 0, centre};
    }
  }
};

// Calls body(shear) for the tensors' element type.
template <class Relative, class Absolute, class Body>
void dispatch_shear(const Relative& relative, const Absolute& absolute, int64_t mask_height,
                    int64_t mask_width, bool distribute, const Body& body) {
  dispatch(relative.dtype, [&](auto zero) {
    using T = decltype(zero);
    using Typed = Shear<typename Relative::template Element<T>, typename Absolute::template Element<T>>;
    body(
        Typed{relative.template maps<T>(), absolute.template maps<T>(), mask_height, mask_width, distribute});
  });
}

}  // namespace mmf
