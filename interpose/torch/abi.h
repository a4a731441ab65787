// Just enough of PyTorch's binary interface to pass its objects on and read a few fields. The shim
// has its own copy of libstdc++, so it uses none of that library's types for them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace lockstep {

inline constexpr const char* kTorchCpu = "libtorch_cpu.so";
inline constexpr const char* kTorchCuda = "libtorch_cuda.so";

// A class that a function returns through a hidden pointer, as any with a destructor is. A hook
// returns it straight to its caller, who owns it.
template <size_t kWords>
struct Returned {
  Returned(const Returned& other) { std::memcpy(words, other.words, sizeof words); }
  ~Returned() {}  // NOLINT(modernize-use-equals-default): it must not be trivial.
  void* words[kWords];
};
using ReturnedPointer = Returned<1>;  // c10::intrusive_ptr
using ReturnedVector = Returned<3>;

// A c10::intrusive_ptr. By value or by reference, a parameter arrives as the address of one.
struct Pointer {
  const void* target;
};

struct Tensor {
  const void* impl;
};

template <typename T>
struct Vector {
  std::span<const T> items() const { return {begin, end}; }
  const T* begin;
  const T* end;
  const T* capacity;
};
using Tensors = Vector<Tensor>;
using TensorLists = Vector<Tensors>;
using Integers = Vector<int64_t>;

// Both of libstdc++'s strings start with a pointer to their characters.
struct String {
  std::string_view view() const { return characters; }
  const char* characters;
};

template <typename T>
T FieldAt(const void* object, size_t offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

}  // namespace lockstep
