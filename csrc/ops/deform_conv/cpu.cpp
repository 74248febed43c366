// Columns exist only for a tile of pixels and a slice of channels at a time, and are multiplied while they
// are in the cache. Forward, a task is a tile. Backward, it is a block of channels of some images, so that no
// two threads add to one gradient. Where tasks share a sum, each leaves a part, and the parts are added in
// order.
//
// All tensors are in the accumulation type. Maps are contiguous or channels-last; the rest is contiguous.
#include <mmf/bind.h>
#include <mmf/memory.h>
#include <mmf/threads.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <vector>

#include "math.h"
#include "matrix.h"

namespace mmf {
namespace {

constexpr int64_t kBlockChannels = 32;
constexpr int64_t kTilePixels = 24 * kPatchRows;
constexpr int64_t kWantedTasks = 32;  // A constant, as the order of sums must not follow the thread count.

// Channels of one block that are in the same group. A block lies in one deform group.
struct Slice {
  int64_t channel, width, group;
  int32_t deform_group;
};

struct Tile {
  int64_t image, first, pixels;
};

template <class A>
struct Zeros : Buffer<A> {
  explicit Zeros(int64_t count) : Buffer<A>(count) { std::fill_n(this->data(), count, A(0)); }
};

// Pixels by channels, from that pixel and channel on.
template <class A>
Matrix<A> as_matrix(const Maps<A>& maps, int64_t image, int64_t pixel, int64_t channel) {
  const int64_t pixel_stride = maps.width > 1 ? maps.column_stride : maps.row_stride;
  return {maps.at(image, channel) + pixel * pixel_stride, pixel_stride, maps.channel_stride};
}

template <class A>
struct Convolution : Deformation<A> {
  Maps<const A> input;
  const A* weight;
  int64_t groups, group_outputs, deform_blocks, blocks;
  // A slice's plane holds its pixels one after another, and then a pixel of zeros for samples that miss.
  int64_t pixels, plane_pixels;

  Convolution(const Deformation<A>& deformation, const In& input, const In& weight)
      : Deformation<A>(deformation), input(input.maps<A>()), weight(weight.data<A>()) {
    groups = input.size[1] / this->group_channels, group_outputs = weight.size[0] / groups;
    deform_blocks = ceil_div(this->deform_channels, kBlockChannels),
    blocks = deform_blocks * this->deform_groups;
    pixels = input.size[2] * input.size[3], plane_pixels = pixels + 1;
  }

  int64_t widest_slice() const {
    return lesser<int64_t>(kBlockChannels, lesser(this->deform_channels, this->group_channels));
  }

  // Room for a column of any slice. It holds tap after tap, each with the slice's channels.
  int64_t column_room() const { return round_up(widest_slice() * this->taps, kPatchColumns<A>); }

  Tile tile(int64_t image, int64_t first) const {
    return {image, first, lesser(kTilePixels, this->output_pixels - first)};
  }

  std::vector<Slice> slices(int64_t first_block, int64_t end_block) const {
    std::vector<Slice> slices;
    for (int64_t block = first_block; block < end_block; ++block) {
      const int64_t deform_group = block / deform_blocks;
      int64_t channel = deform_group * this->deform_channels + block % deform_blocks * kBlockChannels;
      const int64_t end = lesser(channel + kBlockChannels, (deform_group + 1) * this->deform_channels);
      for (; channel < end; channel += slices.back().width) {
        const int64_t group = channel / this->group_channels;
        slices.push_back({channel, lesser(end, (group + 1) * this->group_channels) - channel, group,
                          int32_t(deform_group)});
      }
    }
    return slices;
  }

  void fill_plane(int64_t image, const Slice& slice, A* plane) const {
    copy_matrix(as_matrix(input, image, 0, slice.channel), Matrix<A>{plane, slice.width, 1}, pixels,
                slice.width);
    std::fill_n(plane + pixels * slice.width, slice.width, A(0));
  }

  // Calls visit(output within the group, place in the column, index into `weight`).
  template <class Visit>
  MMF_INLINE void for_each_weight(const Slice slice, const Visit& visit) const {
    const int64_t taps = this->taps, channels = this->group_channels;
    for (int64_t output = 0; output < group_outputs; ++output) {
      const int64_t first =
          ((slice.group * group_outputs + output) * channels + slice.channel % channels) * taps;
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t c = 0; c < slice.width; ++c)
          visit(output, tap * slice.width + c, first + c * taps + tap);
      }
    }
  }

  // Calls visit(pixel within the tile, tap, slots, sample), tap by tap.
  template <class Visit>
  MMF_INLINE void for_each_sample(const Tile tile, int32_t deform_group, const Visit& visit) const {
    const Deformation<A> own = *this;  // A copy, which no store can be suspected of changing.
    for (int32_t tap = 0; tap < own.taps; ++tap) {
      const int32_t tap_y = tap / own.x.taps, tap_x = tap % own.x.taps;
      int32_t row = tile.first / own.x.output_size, column = tile.first % own.x.output_size;
      for (int64_t i = 0; i < tile.pixels; ++i) {
        const Slots slots = own.slots(tile.image, deform_group, tap, tile.first + i);
        visit(i, tap, slots, own.sample(slots, row, column, tap_y, tap_x));
        if (++column == own.x.output_size) column = 0, ++row;
      }
    }
  }
};

// A sample as it is read from any plane.
template <class A>
struct Corners {
  int32_t pixels[4];
  A weights[4];

  Corners() = default;
  MMF_INLINE Corners(const Sample<A>& sample, const Convolution<A>& conv) {
    for (int i = 0; i < 4; ++i) {
      pixels[i] = sample.inside() ? sample.pixel(i, conv.x.size) : int32_t(conv.pixels);
      weights[i] = sample.weight(i);
    }
  }
};

// Reads and writes V, which is a vector or a scalar, at any address.
template <class V, class A>
MMF_INLINE V read(const A* source) {
  if constexpr (std::is_same_v<V, A>) {
    return *source;
  } else {
    return simd::load(source);
  }
}

template <class V, class A>
MMF_INLINE void write(A* target, V value) {
  if constexpr (std::is_same_v<V, A>) {
    *target = value;
  } else {
    simd::store(target, value);
  }
}

// Calls visit(channel, zero) with a vector for each whole vector of channels, and a scalar for the rest.
template <class A, class Visit>
MMF_INLINE void for_each_part(int64_t width, const Visit& visit) {
  if (width == 1) return visit(0, A{});
  const int64_t rest = width & (simd::kLanes<A> - 1), whole = width - rest;
  for (int64_t c = 0; c < whole; c += simd::kLanes<A>) visit(c, simd::Vec<A>{});
#pragma GCC unroll 1
  for (int64_t c = 0; c < rest; ++c) visit(whole + c, A{});
}

template <class A>
MMF_INLINE void interpolate(const Corners<A> corners, const A* plane, int64_t width, A* target) {
  for_each_part<A>(width, [&]<class V>(int64_t c, V zero) {
    V sum = zero;
    for (int i = 0; i < 4; ++i) {
      sum = simd::mul_add(corners.weights[i] - zero, read<V>(plane + corners.pixels[i] * width + c), sum);
    }
    write(target + c, sum);
  });
}

template <class A>
MMF_INLINE A sum_of_lanes(simd::Vec<A> vector) {
  typedef A Narrow __attribute__((vector_size(16)));
  Narrow pieces[sizeof vector / sizeof(Narrow)];
  memcpy(pieces, &vector, sizeof vector);
  Narrow sum = pieces[0];
  for (size_t i = 1; i < std::size(pieces); ++i) sum += pieces[i];
  if constexpr (sizeof(A) == 8) {
    return sum[0] + sum[1];
  } else {
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
  }
}

// Adds the gradient in `column` to `sums`, and replaces it with the sample. Gives each corner's dot product
// with that gradient.
template <class A>
MMF_INLINE void scatter(const Corners<A> corners, const A* plane, int64_t width, A* column, A* sums,
                        A (&dots)[4]) {
  simd::Vec<A> vector_dots[4] = {};
  for_each_part<A>(width, [&]<class V>(int64_t c, V zero) {
    const V grad = read<V>(column + c);
    V sample = zero;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const int64_t at = corners.pixels[i] * width + c;
      const V value = read<V>(plane + at), weight = corners.weights[i] - zero;
      sample = simd::mul_add(weight, value, sample);
      write(sums + at, simd::mul_add(weight, grad, read<V>(sums + at)));
      if constexpr (std::is_same_v<V, A>) {
        dots[i] += value * grad;
      } else {
        vector_dots[i] = simd::mul_add(value, grad, vector_dots[i]);
      }
    }
    write(column + c, sample);
  });
  if (width < simd::kLanes<A>) return;
  for (int i = 0; i < 4; ++i) dots[i] += sum_of_lanes<A>(vector_dots[i]);
}

template <class A>
void forward(const Convolution<A>& conv, const A* bias, const Maps<A>& output) {
  const std::vector<Slice> slices = conv.slices(0, conv.blocks);
  const int64_t batch = conv.input.batch, channels = conv.input.channels;
  const int64_t output_room = round_up(conv.group_outputs, kPatchColumns<A>);
  const Buffer<A> planes(batch * channels * conv.plane_pixels), weights(channels * conv.taps * output_room);
  const auto plane_of = [&](int64_t image, const Slice& slice) {
    return &planes[(image * channels + slice.channel) * conv.plane_pixels];
  };
  const auto weights_of = [&](const Slice& slice) {
    return Panels<A>::packed(&weights[slice.channel * conv.taps * output_room], slice.width * conv.taps);
  };

  parallel_for(slices.size(), 1, [&](int64_t begin, int64_t end) {
    for (const Slice slice : std::span(slices).subspan(begin, end - begin)) {
      const Panels<A> panels = weights_of(slice);
      if (output_room > conv.group_outputs)
        std::fill_n(panels.data, slice.width * conv.taps * output_room, A(0));
      conv.for_each_weight(slice,
                           [&](int64_t o, int64_t k, int64_t i) { *panels.at(k, o) = conv.weight[i]; });
      for (int64_t image = 0; image < batch; ++image) conv.fill_plane(image, slice, plane_of(image, slice));
    }
  });

  prefer_huge_pages(output.data, output.numel() * sizeof(A));
  // Runs of channels that share neither offsets nor outputs go one by one, to keep their planes in the cache.
  const int64_t runs = std::gcd(conv.groups, conv.deform_groups), run_slices = slices.size() / runs;
  const int64_t tiles = ceil_div(conv.output_pixels, kTilePixels);
  parallel_for(batch * runs * tiles, 1, [&](int64_t begin, int64_t end) {
    const Zeros<A> column_memory(kTilePixels * conv.column_room()), sum_memory(kTilePixels * output_room);
    const Matrix<A> columns = {column_memory.data(), conv.column_room(), 1},
                    sums = {sum_memory.data(), output_room, 1};
    const Buffer<Corners<A>> corners(conv.taps * kTilePixels);
    for (int64_t task = begin; task < end; ++task) {
      const Tile tile = conv.tile(task / tiles / runs, task % tiles * kTilePixels);
      for (const Slice slice : std::span(slices).subspan(task / tiles % runs * run_slices, run_slices)) {
        if (slice.channel % conv.deform_channels == 0) {
          conv.for_each_sample(tile, slice.deform_group,
                               [&](int64_t i, int32_t tap, const Slots&, const Sample<A>& sample) {
                                 corners[i * conv.taps + tap] = {sample, conv};
                               });
        }
        const A* plane = plane_of(tile.image, slice);
        for (int64_t i = 0, taps = conv.taps; i < tile.pixels; ++i) {
          for (int64_t tap = 0; tap < taps; ++tap) {
            interpolate(corners[i * taps + tap], plane, slice.width, columns.at(i, tap * slice.width));
          }
        }
        const bool opens_group = slice.channel % conv.group_channels == 0;
        multiply(columns, weights_of(slice), tile.pixels, conv.group_outputs, slice.width * conv.taps,
                 !opens_group, sums);
        if ((slice.channel + slice.width) % conv.group_channels != 0) continue;

        const int64_t first_output = slice.group * conv.group_outputs;
        for (int64_t i = 0; bias && i < tile.pixels; ++i) {
          for (int64_t o = 0; o < conv.group_outputs; ++o) sums.at(i, 0)[o] += bias[first_output + o];
        }
        copy_matrix(sums, as_matrix(output, tile.image, tile.first, first_output), tile.pixels,
                    conv.group_outputs);
      }
    }
  });
}

// A gradient as the sum of `count` parts, of which the first is the gradient's own memory.
template <class A>
class Parts {
 public:
  Parts(const Out& total, int64_t count)
      : total_(total.data<A>()), size_(total.numel), count_(count), others_((count - 1) * size_) {}

  // Null if the gradient is not wanted.
  A* operator[](int64_t part) const { return part == 0 || !total_ ? total_ : &others_[(part - 1) * size_]; }

  void add_up() const {
    parallel_for(size_, 1 << 15, [&](int64_t begin, int64_t end) {
      for (int64_t part = 1; part < count_; ++part) {
        std::transform(total_ + begin, total_ + end, (*this)[part] + begin, total_ + begin, std::plus<A>());
      }
    });
  }

 private:
  A* total_;
  int64_t size_, count_;
  Buffer<A> others_;
};

// Where a task leaves its gradients. Those that are not wanted are null.
template <class A>
struct Gradients {
  Maps<A> input;
  A *offset, *mask, *weight;
};

// One thread's memory for the backward pass.
template <class A>
class SliceBackward {
 public:
  SliceBackward(const Convolution<A>& conv, const Maps<const A>& grad)
      : conv_(conv),
        grad_(grad),
        room_(conv.column_room()),
        output_room_(round_up(conv.group_outputs, kPatchRows)),
        plane_(conv.plane_pixels * conv.widest_slice()),
        plane_sums_(conv.plane_pixels * conv.widest_slice()),
        weights_(output_room_ * room_),
        weight_sums_(output_room_ * room_),
        grads_(output_room_ * kTilePixels),
        columns_(kTilePixels * room_) {}

  // The gradients of offset and mask are added to, unless this is the first slice of its block.
  void run(const Slice slice, bool opens_block, int64_t first_image, int64_t end_image,
           const Gradients<A> out) const {
    const int64_t outputs = conv_.group_outputs, length = slice.width * conv_.taps;
    const auto weights = Panels<A>::packed(weights_.data(), outputs);
    const Matrix<A> weight_sums = {weight_sums_.data(), room_, 1}, columns = {columns_.data(), room_, 1};
    const Matrix<A> grads = {grads_.data(), 1, kTilePixels};
    conv_.for_each_weight(slice,
                          [&](int64_t o, int64_t k, int64_t i) { *weights.at(o, k) = conv_.weight[i]; });
    std::fill_n(weight_sums.data, output_room_ * room_, A(0));

    for (int64_t image = first_image; image < end_image; ++image) {
      conv_.fill_plane(image, slice, plane_.data());
      std::fill_n(plane_sums_.data(), conv_.plane_pixels * slice.width, A(0));
      for (int64_t first = 0; first < conv_.output_pixels; first += kTilePixels) {
        const Tile tile = conv_.tile(image, first);
        copy_matrix(as_matrix(grad_, image, first, slice.group * outputs), grads, tile.pixels, outputs);
        if (out.input.data || out.offset || out.mask)
          multiply(grads, weights, tile.pixels, length, outputs, false, columns);
        scatter_tile(slice, opens_block, tile, out);
        if (out.weight)
          multiply(grads.transposed(), Panels<A>::of(columns), outputs, length, tile.pixels, true,
                   weight_sums);
      }
      if (!out.input.data) continue;
      copy_matrix(Matrix<A>{plane_sums_.data(), slice.width, 1},
                  as_matrix(out.input, image, 0, slice.channel), conv_.pixels, slice.width);
    }
    if (!out.weight) return;
    conv_.for_each_weight(slice,
                          [&](int64_t o, int64_t k, int64_t i) { out.weight[i] = *weight_sums.at(o, k); });
  }

 private:
  // Turns the gradient of the columns into the columns.
  void scatter_tile(const Slice slice, bool opens_block, const Tile tile, const Gradients<A> out) const {
    const auto leave = [&](A& sum, A value) { sum = opens_block ? value : sum + value; };
    conv_.for_each_sample(tile, slice.deform_group,
                          [&](int64_t i, int32_t tap, const Slots& slots, const Sample<A>& sample) {
                            A dots[4] = {};
                            scatter<A>({sample, conv_}, plane_.data(), slice.width,
                                       &columns_[i * room_ + tap * slice.width], plane_sums_.data(), dots);
                            const auto gradient = sample.gradient(dots);
                            if (out.offset)
                              leave(out.offset[slots.y], gradient.y), leave(out.offset[slots.x], gradient.x);
                            if (out.mask) leave(out.mask[slots.mask], gradient.mask);
                          });
  }

  const Convolution<A>& conv_;
  Maps<const A> grad_;
  int64_t room_, output_room_;
  Buffer<A> plane_, plane_sums_;
  Zeros<A> weights_, weight_sums_, grads_, columns_;
};

template <class A>
void backward(const Convolution<A>& conv, const Maps<const A>& grad, const Out& grad_input,
              const Out& grad_offset, const Out& grad_mask, const Out& grad_weight) {
  const int64_t batch = conv.input.batch, shares = lesser(batch, ceil_div(kWantedTasks, conv.blocks));
  const Parts<A> offsets(grad_offset, conv.deform_blocks), masks(grad_mask, conv.deform_blocks),
      weights(grad_weight, shares);
  const Maps<A> inputs = grad_input ? grad_input.maps<A>() : Maps<A>{};
  prefer_huge_pages(inputs.data, inputs.numel() * sizeof(A));
  parallel_for(conv.blocks * shares, 1, [&](int64_t begin, int64_t end) {
    const SliceBackward<A> worker(conv, grad);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t block = task / shares, share = task % shares, part = block % conv.deform_blocks;
      const std::vector<Slice> slices = conv.slices(block, block + 1);
      for (const Slice& slice : slices) {
        worker.run(slice, &slice == slices.data(), batch * share / shares, batch * (share + 1) / shares,
                   {inputs, offsets[part], masks[part], weights[share]});
      }
    }
  });
  offsets.add_up(), masks.add_up(), weights.add_up();
}

// Torch's own sum would follow the thread count.
template <class A>
void sum_channels(const Maps<const A>& maps, A* totals) {
  constexpr int64_t kAtOnce = 8;  // Independent sums, which the processor overlaps.
  parallel_for(ceil_div(maps.channels, kAtOnce), 1, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kAtOnce; first < end * kAtOnce; first += kAtOnce) {
      const int64_t count = lesser(kAtOnce, maps.channels - first);
      double sums[kAtOnce] = {};
      for (int64_t image = 0; image < maps.batch; ++image) {
        const Matrix<const A> values = as_matrix(maps, image, 0, first);
        for (int64_t pixel = 0; pixel < maps.height * maps.width; ++pixel) {
          for (int64_t c = 0; c < count; ++c) sums[c] += *values.at(pixel, c);
        }
      }
      std::copy_n(sums, count, totals + first);
    }
  });
}

template <class Body>
void dispatch_wide(const In& input, const Body& body) {
  input.dtype == DType::kFloat64 ? body(double{}) : body(float{});
}

void deform_conv(Context&, const In& input, const In& offset, const In& mask, const In& weight,
                 int64_t stride_y, int64_t stride_x, int64_t padding_y, int64_t padding_x, int64_t dilation_y,
                 int64_t dilation_x, const In& bias, const Out& output) {
  dispatch_wide(input, [&]<class A>(A) {
    const Deformation<A> deformation(input, offset, mask, weight, stride_y, stride_x, padding_y, padding_x,
                                     dilation_y, dilation_x);
    forward<A>({deformation, input, weight}, bias.data<A>(), output.maps<A>());
  });
}

// Fills each gradient that is not None.
void deform_conv_backward(Context&, const In& input, const In& offset, const In& mask, const In& weight,
                          int64_t stride_y, int64_t stride_x, int64_t padding_y, int64_t padding_x,
                          int64_t dilation_y, int64_t dilation_x, const In& grad, const Out& grad_input,
                          const Out& grad_offset, const Out& grad_mask, const Out& grad_weight,
                          const Out& grad_bias) {
  dispatch_wide(input, [&]<class A>(A) {
    const Deformation<A> deformation(input, offset, mask, weight, stride_y, stride_x, padding_y, padding_x,
                                     dilation_y, dilation_x);
    if (grad_input || grad_offset || grad_mask || grad_weight) {
      backward<A>({deformation, input, weight}, grad.maps<A>(), grad_input, grad_offset, grad_mask,
                  grad_weight);
    }
    if (grad_bias) sum_channels(grad.maps<A>(), grad_bias.data<A>());
  });
}

MMF_BIND(deform_conv);
MMF_BIND(deform_conv_backward);

}  // namespace
}  // namespace mmf
