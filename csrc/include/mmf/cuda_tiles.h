// Pooling to (R, C, h, w) on CUDA, in two ways.
//
// Many channels take tiles. A block has a tile of one item's bins and a run of channels; its lanes lie along
// the channels of a channels-last map, and shared memory turns the tile to and from NCHW. Few channels, and
// calls that touch too little of the map to pay for a channels-last copy, take a thread for each output
// element.
#pragma once

#include <mmf/cuda_layout.h>
#include <mmf/roi.h>

namespace mmf::cuda {

constexpr int kTilePacket = 4;
constexpr int kTileSide = 7;
constexpr int kFewestForTiles = 16;  // Channels.

template <class T>
bool tiles_pay(const Maps<T>& maps, const TensorView& pooled) {
  constexpr int kCopiedForOnePooled = 12;  // An element costs a plain kernel about as much as copying these.
  return pooled.size[1] >= kFewestForTiles && pooled.size[1] % kTilePacket == 0 && maps.batch > 0 &&
         (has_packets<kTilePacket>(maps) || pooled.numel * kCopiedForOnePooled >= maps.numel());
}

// One element of the output. An item is an RoI, or whatever else the first dimension counts.
struct Element {
  int64_t item, channel;
  int32_t y, x;
};

template <class T>
__device__ __forceinline__ Element element_at(int64_t index, const Maps<T>& pooled) {
  const int64_t bins = pooled.height * pooled.width, plane = index / bins, bin = index % bins;
  return {plane / pooled.channels, plane % pooled.channels, int32_t(bin / pooled.width),
          int32_t(bin % pooled.width)};
}

// A block's share of the output.
struct TilePlace {
  int64_t item;
  int32_t first_y, first_x, height, width, first_channel, channels;
};

// Lives in shared memory. An op derives from it, to add what it knows about the bins.
template <class A, int kRows = kTileSide, int kColumns = kTileSide>
struct Tile : TilePlace {
  static constexpr int kPackets = 512 / sizeof(Packet<A, kTilePacket>), kChannels = kPackets * kTilePacket;

  // Channel c of a packet is in row c, and the last size is odd, so that lanes along the packets meet no bank
  // twice.
  A values[kTilePacket][kPackets][kRows * kColumns | 1];

  template <class T>
  static int64_t blocks(const Maps<T>& pooled) {
    return pooled.batch * ceil_div(pooled.height, kRows) * ceil_div(pooled.width, kColumns) *
           ceil_div(pooled.channels, kChannels);
  }

  // Finds the block's place, has the first `threads` threads call describe(place), and waits for them.
  template <class T, class Describe>
  __device__ __forceinline__ void prepare(const Maps<T>& pooled, unsigned threads, const Describe& describe) {
    if (threadIdx.x < threads) {
      unsigned rest = blockIdx.x;
      const auto take = [&](int64_t size, int step, int32_t& first, int32_t& count) {
        const auto steps = unsigned(ceil_div(size, step));
        first = int32_t(rest % steps * step), count = int32_t(lesser<int64_t>(step, size - first));
        rest /= steps;
      };
      TilePlace place;
      take(pooled.channels, kChannels, place.first_channel, place.channels);
      take(pooled.width, kColumns, place.first_x, place.width);
      take(pooled.height, kRows, place.first_y, place.height);
      place.item = rest;
      if (threadIdx.x == 0) static_cast<TilePlace&>(*this) = place;
      describe(place);
    }
    __syncthreads();
  }

  // Calls visit(bin, packet), with lanes along the packets. Bins are counted within the tile, row by row.
  template <class Visit>
  __device__ __forceinline__ void for_each_packet(const Visit& visit) const {
    const int packet = threadIdx.x % kPackets;
    if (packet * kTilePacket >= channels) return;
    for (int bin = threadIdx.x / kPackets; bin < height * width; bin += kBlock / kPackets) visit(bin, packet);
  }

  __device__ __forceinline__ int32_t channel_of(int packet) const {
    return first_channel + packet * kTilePacket;
  }

  __device__ __forceinline__ Packet<A, kTilePacket> get(int bin, int packet) const {
    Packet<A, kTilePacket> result;
    for (int c = 0; c < kTilePacket; ++c) result[c] = values[c][packet][bin];
    return result;
  }

  __device__ __forceinline__ void set(int bin, int packet, const Packet<A, kTilePacket>& value) {
    for (int c = 0; c < kTilePacket; ++c) values[c][packet][bin] = value[c];
  }

  // Calls visit(shared value, element of `pooled`, bin, channel), with lanes along the bins.
  template <class T, class Visit>
  __device__ __forceinline__ void for_each_element(const Maps<T>& pooled, const Visit& visit) {
    const int bins = height * width, channels_at_once = kBlock / bins;
    const int bin = threadIdx.x % bins, first = threadIdx.x / bins;
    if (first >= channels_at_once) return;
    T* elements = pooled.at(item, first_channel, first_y + bin / width, first_x + bin % width);
#pragma unroll 4
    for (int c = first; c < channels; c += channels_at_once) {
      visit(values[c % kTilePacket][c / kTilePacket][bin], elements[c * pooled.channel_stride], bin,
            first_channel + c);
    }
  }

  template <class T>
  __device__ __forceinline__ void read(const Maps<const T>& pooled) {
    for_each_element(pooled, [](A& value, const T& element, int, int) { value = A(element); });
    __syncthreads();
  }

  template <class T>
  __device__ __forceinline__ void write(const Maps<T>& pooled) {
    __syncthreads();
    for_each_element(pooled, [](const A& value, T& element, int, int) { element = T(value); });
  }
};

// The taps along one axis of one bin, if they are few enough.
template <class Entry, int kCapacity>
struct TapList {
  int32_t count;
  Entry taps[kCapacity];

  template <class A>
  __device__ __forceinline__ void fill(const RoiAxis<A>& axis, int32_t bin) {
    int32_t seen = 0;
    axis.template for_each_tap<Entry>(bin, [&](const Entry& tap) {
      if (seen < kCapacity) taps[seen] = tap;
      ++seen;
    });
    count = seen;
  }

  // Calls visit(y, x) for each pair of these taps and those of `xs`. Returns false instead if either list is
  // cut short.
  template <class Visit>
  __device__ __forceinline__ bool for_each_pair(const TapList& xs, const Visit& visit) const {
    const int rows = count, columns = xs.count;
    if (rows > kCapacity || columns > kCapacity) return false;
    for (int i = 0; i < rows; ++i) {
      const Entry y = taps[i];
#pragma unroll 4
      for (int j = 0; j < columns; ++j) visit(y, Entry(xs.taps[j]));
    }
    return true;
  }
};

// The same pairs, of any number, without lists.
template <class Entry, class A, class Visit>
__device__ __forceinline__ void for_each_pair(const RoiAxis<A>& ys, int32_t bin_y, const RoiAxis<A>& xs,
                                              int32_t bin_x, const Visit& visit) {
  ys.template for_each_tap<Entry>(bin_y, [&](const Entry& y) {
    xs.template for_each_tap<Entry>(bin_x, [&](const Entry& x) { visit(y, x); });
  });
}

// In each of N channels, the largest value so far and the place where it was met.
template <class A, int N>
struct Largest {
  Packet<A, N> values, places;

  __device__ __forceinline__ Largest(A value, A place) {
    for (int c = 0; c < N; ++c) values[c] = value, places[c] = place;
  }

  __device__ __forceinline__ void take(const Packet<A, N>& packet, A place) {
    for (int c = 0; c < N; ++c) {
      if (beats(packet[c], values[c])) values[c] = packet[c], places[c] = place;
    }
  }
};

}  // namespace mmf::cuda
