// Slow reads of the calling thread's own stack, with or without the GIL. They allocate.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interpose/sites/call_site.h"

namespace lockstep {

// Python frames, labels and native return addresses.
CallStack CurrentStack(WithValues values = WithValues::kNo);

// If the thread is in an `except` or a `finally` for one.
std::optional<HandledException> CurrentException();

// The local variables of a function that is running on this thread. Use it only within the hook
// that found it. A getter gives nothing if the variable is absent, unbound or of another type.
class FrameLocals {
 public:
  // The innermost frame of `function` whose file name ends with `file_suffix`.
  static std::optional<FrameLocals> Find(std::string_view function,
                                         std::string_view file_suffix = {});

  std::optional<int64_t> Int(std::string_view name) const;
  std::optional<std::string> Text(std::string_view name) const;           // At most 1,024 bytes.
  std::optional<std::vector<int64_t>> Ints(std::string_view name) const;  // A list or a tuple.
  std::optional<int64_t> Milliseconds(std::string_view name) const;       // A timedelta.

 private:
  explicit FrameLocals(uintptr_t frame) : frame_(frame) {}

  uintptr_t frame_;
};

}  // namespace lockstep
