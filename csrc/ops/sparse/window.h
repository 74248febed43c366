// Sites as numbers that sort as they do, in any number of dimensions.
#pragma once

#include <mmf/tensor.h>

#include <numeric>

namespace mmf {

// A key is a uint64_t, or where `Window::has_short_keys`, it may be a uint32_t.
template <class Key = uint64_t>
constexpr Key kNoSite = ~Key(0);

template <class Key>
MMF_INLINE Key add_to_key(Key key, Key part) {
  return (key + part) | -Key(greater(key, part) == kNoSite<Key>);
}

struct Window {
  static constexpr int kMostAxes = 6;

  struct Axis {
    int32_t fine, coarse, taps, stride, padding, dilation;
    uint64_t step;    // What a key grows by along this axis.
    int32_t period;   // Between the taps that read one fine site.
    int32_t windows;  // The most that hold one fine site.

    MMF_INLINE int32_t side(bool is_coarse) const { return is_coarse ? coarse : fine; }

    // What a position adds to a key. A coarse site has the key of what its first tap reads.
    template <class Key>
    MMF_INLINE Key part(Key position, bool is_coarse) const {
      return (is_coarse ? position * stride : position + padding) * Key(step);
    }

    // How many positions on the other grid one position can reach.
    MMF_INLINE int32_t choices(bool transposed) const { return transposed ? taps : windows; }

    // One of those positions, as its part of a key; or kNoSite. `first` is from `first_taps`.
    template <class Key>
    MMF_INLINE Key reach(Key position, Key first, Key choice, bool transposed) const {
      if (transposed) {
        const Key place = position * stride + choice * dilation;
        return place * Key(step) | -Key(place - padding >= Key(fine));
      }
      const Key tap = first + choice * period, place = position + padding - tap * dilation;
      return place * Key(step) | -Key((tap >= Key(taps)) | (place >= Key(coarse) * stride));
    }

    // The first tap that reads each of some positions on the fine grid, or at least `taps`.
    template <class Key>
    MMF_INLINE void first_taps(const Key* positions, int count, Key* firsts) const {
      if (dilation == 1 && (stride & (stride - 1)) == 0) {
        for (int i = 0; i < count; ++i) firsts[i] = (positions[i] + padding) & (stride - 1);
        return;
      }
      for (int i = 0; i < count; ++i) {
        const int64_t place = int64_t(positions[i]) + padding;
        int64_t tap = 0;
        while (tap < taps && (place - tap * dilation) % stride) ++tap;
        firsts[i] = tap;
      }
    }
  };

  int dims;
  int64_t batch, taps = 1;
  uint64_t batch_step = 1;
  Axis axes[kMostAxes];

  // Keys number the padded fine grid, so a tap's key is that of its window plus a constant, with no border.
  Window(int64_t batch, const Ints& numbers) : dims(numbers.size() / 6), batch(batch) {
    require(dims <= kMostAxes, "a sparse tensor may have at most ", kMostAxes, " spatial dimensions");
    for (int i = dims - 1; i >= 0; --i) {
      const auto at = [&](int field) { return int32_t(numbers[6 * i + field]); };
      const int32_t period = at(3) / std::gcd(at(3), at(5)), windows = ceil_div(at(2), period);
      const Axis axis = axes[i] = {at(0), at(1), at(2), at(3), at(4), at(5), batch_step, period, windows};
      const int64_t read =
          int64_t(axis.coarse - 1) * axis.stride + int64_t(axis.taps - 1) * axis.dilation + 1;
      const int64_t side = greater(read, int64_t(axis.fine) + axis.padding);
      require(double(batch_step) * side * greater<int64_t>(batch, 1) < 0x1p62,
              "a sparse tensor's grid must have fewer than 2^62 sites, padding and batch included");
      batch_step *= side, taps *= axis.taps;
    }
  }

  bool has_short_keys() const { return batch * batch_step <= INT32_MAX; }

  MMF_INLINE bool has(const int32_t* site, bool is_coarse) const {
    bool is_inside = site[0] >= 0 && site[0] < batch;
    for (int i = 0; i < dims; ++i) is_inside &= uint32_t(site[i + 1]) < uint32_t(axes[i].side(is_coarse));
    return is_inside;
  }

  MMF_INLINE uint64_t key(const int32_t* site, bool is_coarse) const {
    uint64_t result = site[0] * batch_step;
    for (int i = 0; i < dims; ++i) result += axes[i].part<uint64_t>(site[i + 1], is_coarse);
    return has(site, is_coarse) ? result : kNoSite<>;
  }

  template <class Key>
  MMF_INLINE void write_site(Key key, bool is_coarse, int32_t* site) const {
    site[0] = key / Key(batch_step), key %= Key(batch_step);
    for (int i = 0; i < dims; ++i) {
      const uint32_t at = key / Key(axes[i].step);
      key %= Key(axes[i].step);
      site[i + 1] = is_coarse ? at / axes[i].stride : at - axes[i].padding;
    }
  }

  MMF_INLINE uint64_t offset(int64_t tap) const {
    uint64_t result = 0;
    for (int i = dims - 1; i >= 0; tap /= axes[i--].taps)
      result += tap % axes[i].taps * axes[i].dilation * axes[i].step;
    return result;
  }

  // If so, a site's key as a coarse one is its key as a fine one, less `padding_offset`.
  bool is_submanifold() const {
    for (int i = 0; i < dims; ++i) {
      if (axes[i].stride != 1 || axes[i].fine != axes[i].coarse) return false;
    }
    return true;
  }

  uint64_t padding_offset() const {
    uint64_t result = 0;
    for (int i = 0; i < dims; ++i) result += axes[i].padding * axes[i].step;
    return result;
  }

  // The most sites that one can reach: one for each combination of the axes' choices.
  int64_t most_reached(bool transposed) const {
    int64_t most = 1;
    for (int i = 0; i < dims; ++i) most *= axes[i].choices(transposed);
    return most;
  }
};

}  // namespace mmf
