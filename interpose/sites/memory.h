#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

namespace lockstep {

// Copies from this process without faulting, and returns how many bytes were readable.
size_t CopyGuarded(uintptr_t from, void* to, size_t bytes);

// A way to read this process's memory. Direct reads are for what the calling thread's own frames
// keep alive. Guarded ones cost a system call and are safe at any address.
class Memory {
 public:
  static constexpr Memory Direct() { return Memory(false); }
  static constexpr Memory Guarded() { return Memory(true); }

  bool guarded() const { return guarded_; }

  // Zero if unreadable.
  template <typename T = uintptr_t>
  T Get(uintptr_t address) const {
    if (guarded_) return GetGuarded<T>(address);
    T value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }

  // Empty if any part is unreadable.
  std::string Bytes(uintptr_t address, size_t size) const;

 private:
  explicit constexpr Memory(bool guarded) : guarded_(guarded) {}

  template <typename T>
  static T GetGuarded(uintptr_t address) {
    T value;
    return CopyGuarded(address, &value, sizeof value) == sizeof value ? value : T{};
  }

  bool guarded_;
};

}  // namespace lockstep
