// Finds a running function by name, and reads its variables.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "interpose/sites/python_objects.h"

namespace lockstep {

struct FunctionName {
  std::string_view function;
  std::string_view file_suffix;
};

// Runs each worker of torch.multiprocessing.spawn.
inline constexpr FunctionName kSpawnWrapper{"_wrap", "torch/multiprocessing/spawn.py"};

bool FrameRuns(const ObjectReader& reader, uintptr_t frame, FunctionName name);

// The innermost such frame from `top` outwards, or 0.
uintptr_t FindFrame(const ObjectReader& reader, uintptr_t top, FunctionName name);

// 0 if absent or unbound.
Object LocalOf(const ObjectReader& reader, uintptr_t frame, std::string_view name);

// The worker's index in a frame of kSpawnWrapper.
std::optional<int64_t> SpawnIndexOf(const ObjectReader& reader, uintptr_t frame);

}  // namespace lockstep
