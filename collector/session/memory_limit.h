#pragma once

#include <cstdint>
#include <filesystem>

namespace lockstep {

// The machine's memory, or the tightest limit of this process's cgroup and those above it.
uint64_t AvailableMemoryBytes(const std::filesystem::path& own_cgroups = "/proc/self/cgroup",
                              const std::filesystem::path& mounts = "/sys/fs/cgroup");

}  // namespace lockstep
