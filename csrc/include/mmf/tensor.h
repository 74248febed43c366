// What a kernel sees of torch: views of its arguments, and the context of the call.
#pragma once

#include <mmf/scalar.h>

#include <array>
#include <initializer_list>
#include <sstream>
#include <stdexcept>
#include <vector>

namespace mmf {

// Raises ValueError in Python, with the parts joined as its message.
template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

enum class DType { kFloat16, kBFloat16, kFloat32, kFloat64, kInt32, kInt64, kBool, kUInt8, kOther };

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, Half>       ? DType::kFloat16
                           : std::is_same_v<T, BFloat16> ? DType::kBFloat16
                           : std::is_same_v<T, float>    ? DType::kFloat32
                           : std::is_same_v<T, double>   ? DType::kFloat64
                           : std::is_same_v<T, int32_t>  ? DType::kInt32
                           : std::is_same_v<T, int64_t>  ? DType::kInt64
                           : std::is_same_v<T, bool>     ? DType::kBool
                           : std::is_same_v<T, uint8_t>  ? DType::kUInt8
                                                         : DType::kOther;

// A batch of feature maps with any strides.
template <class T>
struct Maps {
  T* data;
  int64_t batch, channels, height, width;
  int64_t batch_stride, channel_stride, row_stride, column_stride;

  MMF_INLINE T* at(int64_t n, int64_t c, int64_t y = 0, int64_t x = 0) const {
    return data + n * batch_stride + c * channel_stride + y * row_stride + x * column_stride;
  }
  MMF_INLINE int64_t numel() const { return batch * channels * height * width; }
  MMF_INLINE Maps<const T> as_const() const {
    return {data, batch, channels, height, width, batch_stride, channel_stride, row_stride, column_stride};
  }
};

struct TensorView {
  static constexpr int kMaxDims = 6;

  bool present = false;  // False where Python passed None.
  bool contiguous = true;
  void* pointer = nullptr;
  int handle = -1;  // By which the call knows the tensor.
  DType dtype = DType::kOther;
  int dim = 0;
  int64_t numel = 0;
  int64_t size[kMaxDims] = {};
  int64_t stride[kMaxDims] = {};
};

template <bool kWritable>
struct Argument : TensorView {
  template <class T>
  using Element = std::conditional_t<kWritable, T, const T>;

  explicit operator bool() const { return present; }

  // The elements of a contiguous tensor, or null for None.
  template <class T>
  Element<T>* data() const {
    require(contiguous, "a kernel was given a strided tensor where it needs a contiguous one");
    return typed<T>();
  }

  template <class T>
  Maps<Element<T>> maps() const {
    require(dim == 4, "a kernel was given ", dim, " dimensions where it needs 4");
    return {typed<T>(), size[0], size[1], size[2], size[3], stride[0], stride[1], stride[2], stride[3]};
  }

 private:
  template <class T>
  Element<T>* typed() const {
    require(!present || dtype == kDTypeOf<T>, "a kernel was given a tensor of the wrong dtype");
    return static_cast<Element<T>*>(pointer);
  }
};

using In = Argument<false>;
using Out = Argument<true>;
using Ints = std::vector<int64_t>;
using Floats = std::vector<double>;

// What a kernel returns if it makes several tensors.
template <size_t N>
using Outs = std::array<Out, N>;

// Calls `body` with a value of the element type: `dispatch(x.dtype, [&](auto zero) { ... })`.
template <class Body>
auto dispatch(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::kFloat16:
      return body(Half{});
    case DType::kBFloat16:
      return body(BFloat16{});
    case DType::kFloat64:
      return body(double{});
    default:
      require(dtype == DType::kFloat32, "a kernel was given a tensor that is not floating point");
      return body(float{});
  }
}

// The same for a kernel whose floats Python has widened to float32 or float64.
template <class Body>
auto dispatch_wide(DType dtype, const Body& body) {
  return dtype == DType::kFloat64 ? body(double{}) : body(float{});
}

// One call of a kernel. The device of its tensors is current while this lives.
class Context {
 public:
  // The current CUDA stream.
  virtual void* stream() = 0;

  // Uninitialised memory on the device, from torch's allocator, that lasts until the kernel returns.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate(count * sizeof(T)));
  }

  // An uninitialised, contiguous tensor for the kernel to return, where only the kernel knows the size.
  template <class T>
  Out output(std::initializer_list<int64_t> sizes) {
    return create(kDTypeOf<T>, sizes);
  }

 protected:
  ~Context() = default;
  virtual Out create(DType dtype, std::initializer_list<int64_t> sizes) = 0;
  virtual void* allocate(int64_t bytes) = 0;
};

}  // namespace mmf
