// Channel blocks for CPU kernels.
//
// In NCHW, sampling one pixel touches a cache line for each channel. So kernels first copy a block of
// channels into a plane whose pixels each fill one line; a sample is then a few whole vectors.
#pragma once

#include <mmf/memory.h>
#include <mmf/simd.h>
#include <mmf/tensor.h>

namespace mmf {

// One pixel of a block: a cache line of channels, or for maps with few channels, a single one.
template <class A, bool kWide = true>
struct Pixel {
  using Scalar = A;
  using Part = std::conditional_t<kWide, simd::Vec<A>, A>;
  static constexpr int kChannels = kWide ? kCacheLine / sizeof(A) : 1;
  static constexpr int kParts = kChannels * sizeof(A) / sizeof(Part);

  Part parts[kParts];

  MMF_INLINE A& operator[](int channel) { return reinterpret_cast<A*>(parts)[channel]; }
  MMF_INLINE A operator[](int channel) const { return reinterpret_cast<const A*>(parts)[channel]; }

  // *this += weight * other
  MMF_INLINE void add(A weight, const Pixel& other) {
    for (int i = 0; i < kParts; ++i) parts[i] = simd::mul_add(weight - Part{}, other.parts[i], parts[i]);
  }
};

// Calls `body` with a Pixel of the width that suits this many channels.
template <class A, class Body>
void dispatch_pixel(int64_t channels, const Body& body) {
  channels > 4 ? body(Pixel<A, true>{}) : body(Pixel<A, false>{});
}

// `length` pixels of `channels` channels, somewhere in a tensor.
template <class T>
struct Strip {
  T* data;
  int64_t length, pixel_stride;
  int64_t channels, channel_stride;
};

// Columns [begin, end) of a row, for the block that starts at `channel`.
template <class P, class T>
Strip<T> row_strip(const Maps<T>& maps, int64_t n, int64_t channel, int64_t y, int64_t begin, int64_t end) {
  return {maps.at(n, channel, y, begin), end - begin, maps.column_stride,
          lesser<int64_t>(P::kChannels, maps.channels - channel), maps.channel_stride};
}

namespace detail {

// Copies between a strip and pixels: into the pixels if T is const, else out of them.
template <class T, class P>
void copy_strip(const Strip<T> strip, P* pixels) {
  using A = typename P::Scalar;
  constexpr bool kPacking = std::is_const_v<T>;
  constexpr int kLanes = simd::kLanes<A>;

  if constexpr (P::kChannels > 1) {
    if (strip.channels == P::kChannels && strip.channel_stride == 1) {
      for (int64_t x = 0; x < strip.length; ++x) {
        for (int part = 0; part < P::kParts; ++part) {
          T* element = strip.data + x * strip.pixel_stride + part * kLanes;
          if constexpr (kPacking) {
            pixels[x].parts[part] = simd::load(element);
          } else {
            simd::store(element, pixels[x].parts[part]);
          }
        }
      }
      return;
    }
    if (strip.channels == P::kChannels && strip.pixel_stride == 1 && strip.length >= kLanes) {
      for (int part = 0; part < P::kParts; ++part) {
        for (int64_t next = 0; next < strip.length; next += kLanes) {
          const int64_t x = lesser(next, strip.length - kLanes);  // The last square overlaps the one before.
          T* corner = strip.data + part * kLanes * strip.channel_stride + x;
          simd::Vec<A> square[kLanes];
          if constexpr (kPacking) {
            for (int i = 0; i < kLanes; ++i) square[i] = simd::load(corner + i * strip.channel_stride);
            simd::transpose(square);
            for (int i = 0; i < kLanes; ++i) pixels[x + i].parts[part] = square[i];
          } else {
            for (int i = 0; i < kLanes; ++i) square[i] = pixels[x + i].parts[part];
            simd::transpose(square);
            for (int i = 0; i < kLanes; ++i) simd::store(corner + i * strip.channel_stride, square[i]);
          }
        }
      }
      return;
    }
  }
  for (int64_t x = 0; x < strip.length; ++x) {
    if constexpr (kPacking) pixels[x] = P{};
    for (int c = 0; c < lesser<int64_t>(strip.channels, P::kChannels); ++c) {
      T& element = strip.data[x * strip.pixel_stride + c * strip.channel_stride];
      if constexpr (kPacking) {
        pixels[x][c] = A(element);
      } else {
        element = T(pixels[x][c]);
      }
    }
  }
}

}  // namespace detail

// Channels that the strip lacks become zero.
template <class T, class P>
void pack(const Strip<const T>& source, P* pixels) {
  detail::copy_strip(source, pixels);
}

template <class T, class P>
void unpack(const P* pixels, const Strip<T>& target) {
  detail::copy_strip(target, pixels);
}

}  // namespace mmf
