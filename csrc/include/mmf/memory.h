// Host memory for kernels.
#pragma once

#include <cstdint>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace mmf {

constexpr size_t kCacheLine = 64;

// Call this before filling a large fresh buffer: its page faults can cost more than the kernel does.
inline void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(data) + kHugePage - 1) & ~(kHugePage - 1);
  const uintptr_t end = (reinterpret_cast<uintptr_t>(data) + bytes) & ~(kHugePage - 1);
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

// An uninitialised array that starts on a cache line.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t count) : data_(static_cast<T*>(operator new(count * sizeof(T), kAlignment))) {
    prefer_huge_pages(data_, count * sizeof(T));
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { operator delete(data_, kAlignment); }

  T* data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  T* data_;
};

}  // namespace mmf
