// MMF_BIND(kernel) makes a kernel callable from Python.
//
// A kernel takes a Context& and then any of `const In&`, `const Out&`, `const Ints&`, `const Floats&`,
// int64_t, double and bool. It returns nothing, an int64_t, or tensors from Context::output: an Out, or
// Outs<N>. Its schema is derived from that signature, so the two cannot disagree.
#pragma once

#include <mmf/tensor.h>

#include <string>

namespace mmf::binding {

using Slot = uint64_t;  // An entry of the stable ABI's stack.
using Boxed = void (*)(Slot* stack, uint64_t arguments, uint64_t results);

// A Context that also takes arguments off the stack and owns them.
class Call : public Context {
 public:
  virtual void take(Slot slot, In& value) = 0;
  virtual void take(Slot slot, Out& value) = 0;
  virtual void take(Slot slot, Ints& value) = 0;
  virtual void take(Slot slot, Floats& value) = 0;
  virtual void take(Slot slot, int64_t& value) = 0;
  virtual void take(Slot slot, double& value) = 0;
  virtual void take(Slot slot, bool& value) = 0;
  virtual void give(int64_t value, Slot* slot) = 0;
  virtual void give(const Out& value, Slot* slot) = 0;

  template <size_t N>
  void give(const Outs<N>& values, Slot* slots) {
    for (const Out& value : values) give(value, slots++);
  }

 protected:
  ~Call() = default;
};

// Both are in library.cpp, the one file that knows torch's API.
void with_call(void (*body)(Call&, Slot*), Slot* stack);
bool define(const std::string& name, const std::string& signature, Boxed boxed);

template <class T>
std::string parameter(size_t position) {
  const std::string name = "arg" + std::to_string(position);
  if (std::is_same_v<T, In>) return "Tensor? " + name;
  if (std::is_same_v<T, Out>) return "Tensor(" + name + "!)? " + name;
  if (std::is_same_v<T, Ints>) return "int[] " + name;
  if (std::is_same_v<T, Floats>) return "float[] " + name;
  return (std::is_same_v<T, double> ? "float " : std::is_same_v<T, bool> ? "bool " : "int ") + name;
}

template <class Result>
std::string results() {
  if constexpr (std::is_void_v<Result>) {
    return "()";
  } else if constexpr (std::is_integral_v<Result>) {
    return "int";
  } else {
    std::string list = "Tensor";
    for (size_t i = 1; i < sizeof(Result) / sizeof(Out); ++i) list += ", Tensor";
    return "(" + list + ")";
  }
}

template <auto kKernel>
struct Binder;

template <class Result, class... Parameters, Result (*kKernel)(Context&, Parameters...)>
struct Binder<kKernel> {
  static std::string signature() {
    std::string list;
    size_t position = 0;
    ((list += position ? ", " : "", list += parameter<std::decay_t<Parameters>>(position++)), ...);
    return "(" + list + ") -> " + results<Result>();
  }

  static void run(Call& call, Slot* stack) {
    const auto unpack_and_run = [&](auto&&... values) {
      size_t position = 0;
      (call.take(stack[position++], values), ...);
      return kKernel(call, values...);
    };
    if constexpr (std::is_void_v<Result>) {
      unpack_and_run(std::decay_t<Parameters>{}...);
    } else {
      call.give(unpack_and_run(std::decay_t<Parameters>{}...), stack);
    }
  }

  static bool bind(const char* name) {
    return define(name, signature(), [](Slot* stack, uint64_t, uint64_t) { with_call(run, stack); });
  }
};

}  // namespace mmf::binding

#define MMF_BIND(kernel) \
  [[maybe_unused]] static const bool kernel##_is_bound = ::mmf::binding::Binder<kernel>::bind(#kernel)
