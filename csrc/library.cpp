// Joins kernels to torch's stable ABI. The build defines MMF_LIBRARY, the namespace of this library's kernels
// under torch.ops, and MMF_BUILD_INFO; and MMF_CUDA if the kernels take CUDA tensors.
#include <mmf/bind.h>
#include <mmf/threads.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <exception>
#include <mutex>
#include <optional>
#include <vector>

#ifdef MMF_CUDA
#include <dlfcn.h>
#endif

#ifdef _WIN32
#define MMF_EXPORT __declspec(dllexport)
#else
#define MMF_EXPORT __attribute__((visibility("default")))
#endif

extern "C" MMF_EXPORT const char* mmf_build_info() { return MMF_BUILD_INFO; }

namespace mmf {

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  // Torch would turn an exception into an error code and lose its type.
  std::exception_ptr failure;
  std::mutex mutex;
  torch::stable::parallel_for(0, count, grain, [&](int64_t begin, int64_t end) {
    try {
      body(begin, end);
    } catch (...) {
      const std::lock_guard<std::mutex> lock(mutex);
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

namespace binding {
namespace {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
namespace stack = torch::stable::detail;

#ifdef MMF_CUDA
constexpr bool kCuda = true;

// Found at run time, so that the CUDA library can be built beside a CPU-only torch.
void* current_stream(int32_t device) {
  static const auto get = reinterpret_cast<AOTITorchError (*)(int32_t, void**)>(
      dlsym(dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD), "aoti_torch_get_current_cuda_stream"));
  void* stream = nullptr;
  if (!get || get(device, &stream) != AOTI_TORCH_SUCCESS) {
    throw std::runtime_error("could not get the current CUDA stream from torch");
  }
  return stream;
}
#else
constexpr bool kCuda = false;

void* current_stream(int32_t) { return nullptr; }
#endif

DType dtype_of(const Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case ScalarType::Half:
      return DType::kFloat16;
    case ScalarType::BFloat16:
      return DType::kBFloat16;
    case ScalarType::Float:
      return DType::kFloat32;
    case ScalarType::Double:
      return DType::kFloat64;
    case ScalarType::Int:
      return DType::kInt32;
    case ScalarType::Long:
      return DType::kInt64;
    default:
      return DType::kOther;
  }
}

class TorchCall final : public Call {
 public:
  void take(Slot slot, In& value) override {
    if (const Tensor* tensor = describe(slot, value))
      value.pointer = const_cast<void*>(tensor->const_data_ptr());
  }
  void take(Slot slot, Out& value) override {
    if (const Tensor* tensor = describe(slot, value)) value.pointer = tensor->mutable_data_ptr();
  }
  void take(Slot slot, int64_t& value) override { value = stack::to<int64_t>(slot); }
  void take(Slot slot, double& value) override { value = stack::to<double>(slot); }
  void take(Slot slot, bool& value) override { value = stack::to<bool>(slot); }
  void give(int64_t value, Slot& slot) override { slot = stack::from(value); }

  void* stream() override { return stream_; }

 private:
  const Tensor* describe(Slot slot, TensorView& view) {
    auto given = stack::to<std::optional<Tensor>>(slot);
    if (!given) return nullptr;
    const Tensor& tensor = tensors_.emplace_back(std::move(*given));
    if (kCuda && !guard_) {
      device_ = tensor.get_device_index();
      guard_.emplace(device_);
      stream_ = current_stream(device_);
    }
    view.present = true;
    view.contiguous = tensor.is_contiguous();
    view.dtype = dtype_of(tensor);
    view.numel = tensor.numel();
    view.dim = static_cast<int>(tensor.dim());
    require(view.dim <= TensorView::kMaxDims, "a kernel was given a tensor of ", view.dim, " dimensions");
    std::copy_n(tensor.sizes().data(), view.dim, view.size);
    std::copy_n(tensor.strides().data(), view.dim, view.stride);
    return &tensor;
  }

  void* allocate(int64_t bytes) override {
    const int64_t stride = 1;
    const int32_t device_type = kCuda ? aoti_torch_device_type_cuda() : aoti_torch_device_type_cpu();
    AtenTensorHandle handle;
    if (aoti_torch_empty_strided(1, &bytes, &stride, aoti_torch_dtype_uint8(), device_type, device_,
                                 &handle)) {
      throw std::runtime_error("out of memory: could not allocate " + std::to_string(bytes) +
                               " bytes of scratch");
    }
    return tensors_.emplace_back(handle).mutable_data_ptr();
  }

  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
  std::vector<Tensor> tensors_;
  int32_t device_ = 0;
  void* stream_ = nullptr;
};

}  // namespace

void with_call(void (*body)(Call&, Slot*), Slot* stack) {
  TorchCall call;
  body(call, stack);
}

bool define(const std::string& name, const std::string& signature, Boxed boxed) {
  using Library = stack::StableLibrary;
  static Library schemas(Library::Kind::FRAGMENT, MMF_LIBRARY, nullptr, __FILE__, __LINE__);
  static Library kernels(Library::Kind::IMPL, MMF_LIBRARY, kCuda ? "CUDA" : "CPU", __FILE__, __LINE__);
  schemas.def((name + signature).c_str());
  kernels.impl(name.c_str(), boxed);
  return true;
}

}  // namespace binding
}  // namespace mmf
