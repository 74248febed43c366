// Joins kernels to torch's stable ABI. The build defines MMF_LIBRARY, the namespace of this library's kernels
// under torch.ops, and MMF_BUILD_INFO; and MMF_CUDA if the kernels take CUDA tensors.
#include <mmf/bind.h>
#include <mmf/threads.h>
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <fstream>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#ifdef __linux__
#include <pthread.h>
#endif

#ifdef MMF_CUDA
#include <dlfcn.h>
#endif

#ifdef _WIN32
#define MMF_EXPORT __declspec(dllexport)
#else
#define MMF_EXPORT __attribute__((visibility("default")))
#endif

namespace mmf {
namespace {

std::atomic<bool> splits_every_loop = false;
std::atomic<int64_t> further_ranges = 0;
thread_local bool is_in_loop = false;

#ifdef __linux__
// Whether this process is a copy of another. The kernel knows that even if this library was loaded later.
bool has_forked_without_exec() {
  constexpr unsigned kForkedWithoutExec = 0x40;
  std::string status, skipped;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));  // After the program's name.
  unsigned flags = 0;
  for (int i = 0; i < 6; ++i) fields >> skipped;
  fields >> flags;
  return flags & kForkedWithoutExec;
}

bool is_fork = has_forked_without_exec();
[[maybe_unused]] const int watching_for_forks = pthread_atfork(nullptr, nullptr, [] { is_fork = true; });
#else
constexpr bool is_fork = false;  // Only GNU's OpenMP fails to notice a fork by itself.
#endif

}  // namespace

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
  if (splits_every_loop) grain = 1;
  if (count <= 0) return;
  if (count <= greater<int64_t>(grain, 1) || is_in_loop || torch::stable::get_num_threads() == 1) {
    return body(0, count);
  }
  // Torch would turn an exception into an error code and lose its type.
  std::exception_ptr failure;
  std::mutex mutex;
  const auto run = [&] {
    torch::stable::parallel_for(0, count, grain, [&](int64_t begin, int64_t end) {
      if (splits_every_loop && begin > 0) ++further_ranges;
      is_in_loop = true;
      try {
        body(begin, end);
      } catch (...) {
        const std::lock_guard<std::mutex> lock(mutex);
        failure = std::current_exception();
      }
      is_in_loop = false;
    });
  };
  // After a fork, OpenMP waits for ever for the workers that this thread had. A new thread gets new ones.
  is_fork ? std::thread(run).join() : run();
  if (failure) std::rethrow_exception(failure);
}

extern "C" MMF_EXPORT const char* mmf_build_info() { return MMF_BUILD_INFO; }

// For tests, whose inputs are too small for threads. Returns how often a loop was cut since the last call.
extern "C" MMF_EXPORT int64_t mmf_split_every_loop(bool on) {
  splits_every_loop = on;
  return further_ranges.exchange(0);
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

// In the order of DType.
constexpr ScalarType kScalarTypes[] = {ScalarType::Half,   ScalarType::BFloat16, ScalarType::Float,
                                       ScalarType::Double, ScalarType::Int,      ScalarType::Long,
                                       ScalarType::Bool,   ScalarType::Byte};
int32_t (*const kDTypeCodes[])() = {
    aoti_torch_dtype_float16, aoti_torch_dtype_bfloat16, aoti_torch_dtype_float32, aoti_torch_dtype_float64,
    aoti_torch_dtype_int32,   aoti_torch_dtype_int64,    aoti_torch_dtype_bool,    aoti_torch_dtype_uint8};

DType dtype_of(const Tensor& tensor) {
  return DType(std::ranges::find(kScalarTypes, tensor.scalar_type()) - kScalarTypes);
}

// Python sees a MemoryError, as for a failed `new`, and raises torch's OutOfMemoryError for both.
struct OutOfMemory : std::bad_alloc {
  std::string message;

  explicit OutOfMemory(int64_t elements)
      : message("could not allocate " + std::to_string(elements) + " elements") {}
  const char* what() const noexcept override { return message.c_str(); }
};

class TorchCall final : public Call {
 public:
  TorchCall() { tensors_.reserve(8); }

  void take(Slot slot, In& value) override {
    if (take_tensor(slot, value)) value.pointer = const_cast<void*>(tensors_.back().const_data_ptr());
  }
  void take(Slot slot, Out& value) override {
    if (take_tensor(slot, value)) value.pointer = tensors_.back().mutable_data_ptr();
  }
  void take(Slot slot, Ints& value) override { value = stack::to<Ints>(slot); }
  void take(Slot slot, Floats& value) override { value = stack::to<Floats>(slot); }
  void take(Slot slot, int64_t& value) override { value = stack::to<int64_t>(slot); }
  void take(Slot slot, double& value) override { value = stack::to<double>(slot); }
  void take(Slot slot, bool& value) override { value = stack::to<bool>(slot); }
  void give(int64_t value, Slot* slot) override { *slot = stack::from(value); }
  void give(const Out& value, Slot* slot) override { *slot = stack::from(tensors_.at(value.handle)); }

  void* stream() override { return stream_; }

 private:
  bool take_tensor(Slot slot, TensorView& view) {
    auto given = stack::to<std::optional<Tensor>>(slot);
    if (!given) return false;
    if (kCuda && !guard_) {
      device_ = given->get_device_index();
      guard_.emplace(device_);
      stream_ = current_stream(device_);
    }
    hold(std::move(*given), view);
    return true;
  }

  void hold(Tensor given, TensorView& view) {
    view.handle = static_cast<int>(tensors_.size());
    const Tensor& tensor = tensors_.emplace_back(std::move(given));
    view.present = true;
    view.contiguous = tensor.is_contiguous();
    view.dtype = dtype_of(tensor);
    view.numel = tensor.numel();
    view.dim = static_cast<int>(tensor.dim());
    require(view.dim <= TensorView::kMaxDims, "a kernel was given a tensor of ", view.dim, " dimensions");
    std::copy_n(tensor.sizes().data(), view.dim, view.size);
    std::copy_n(tensor.strides().data(), view.dim, view.stride);
  }

  Tensor empty(DType dtype, std::initializer_list<int64_t> sizes) const {
    require(dtype != DType::kOther && sizes.size() <= TensorView::kMaxDims,
            "a kernel cannot make such a tensor");
    int64_t strides[TensorView::kMaxDims], elements = 1;
    for (size_t i = sizes.size(); i-- > 0;) {
      strides[i] = elements;
      elements *= greater<int64_t>(sizes.begin()[i], 1);
    }
    const int32_t device_type = kCuda ? aoti_torch_device_type_cuda() : aoti_torch_device_type_cpu();
    AtenTensorHandle handle;
    if (aoti_torch_empty_strided(sizes.size(), sizes.begin(), strides, kDTypeCodes[int(dtype)](), device_type,
                                 device_, &handle)) {
      throw OutOfMemory(elements);
    }
    return Tensor(handle);
  }

  Out create(DType dtype, std::initializer_list<int64_t> sizes) override {
    Out view;
    hold(empty(dtype, sizes), view);
    view.pointer = tensors_.back().mutable_data_ptr();
    return view;
  }

  void* allocate(int64_t bytes) override {
    return tensors_.emplace_back(empty(DType::kUInt8, {bytes})).mutable_data_ptr();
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
