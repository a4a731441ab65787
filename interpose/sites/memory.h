#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

namespace lockstep {

// Copies from this process without faulting, and returns how many bytes were readable.
size_t CopyGuarded(uintptr_t from, void* to, size_t bytes);

// Memory in which any address may turn out to be unreadable.
class GuardedMemory {
 public:
  // Returns how many bytes were readable.
  virtual size_t Copy(uintptr_t from, void* to, size_t bytes) const = 0;

 protected:
  ~GuardedMemory() = default;
};

struct OwnMemory final : GuardedMemory {
  size_t Copy(uintptr_t from, void* to, size_t bytes) const override {
    return CopyGuarded(from, to, bytes);
  }
};

// A way to read memory. Direct reads are for what the calling thread's own frames keep alive.
// Guarded ones cost a system call and are safe at any address, of this process or of another.
class Memory {
 public:
  static constexpr Memory Direct() { return Memory(nullptr); }
  static Memory Guarded();
  static constexpr Memory Of(const GuardedMemory& source) { return Memory(&source); }

  bool guarded() const { return source_ != nullptr; }
  // The same process's memory, read with guards.
  Memory WithGuards() const { return guarded() ? *this : Guarded(); }

  // Zero if unreadable.
  template <typename T = uintptr_t>
  T Get(uintptr_t address) const {
    if (guarded()) [[unlikely]] {
      return GetGuarded<T>(source_, address);
    }
    T value;
    std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }

  // Empty if any part is unreadable.
  std::string Bytes(uintptr_t address, size_t size) const;

 private:
  explicit constexpr Memory(const GuardedMemory* source) : source_(source) {}

  template <typename T>
  static T GetGuarded(const GuardedMemory* source, uintptr_t address) {
    T value;
    return source->Copy(address, &value, sizeof value) == sizeof value ? value : T{};
  }

  const GuardedMemory* source_;
};

}  // namespace lockstep
