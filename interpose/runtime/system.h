// Ways to ask the system that cannot hurt the job.
#pragma once

#include <csignal>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// Empty if unset.
std::string_view Environment(const char* name);

// Empty if unreadable.
std::string ReadFile(const char* path, size_t max_bytes);

// Copies memory that may be unmapped.
bool CopyIfMapped(void* to, const void* from, size_t size);

template <typename T>
std::optional<T> ReadIfMapped(const void* address) {
  T value;
  if (!CopyIfMapped(&value, address, sizeof(T))) return std::nullopt;  // NOLINT(bugprone-sizeof-*)
  return value;
}

// Raises no SIGPIPE or SIGXFSZ.
void WriteToStderr(std::string_view text);

// Blocks every signal on this thread, and so on the threads and processes that it starts.
class SignalsBlocked {
 public:
  SignalsBlocked();
  ~SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;

 private:
  sigset_t previous_;
};

}  // namespace lockstep
