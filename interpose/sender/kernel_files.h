// Reads /proc and /sys. Whatever is missing or unreadable is empty.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

inline std::filesystem::path ProcOf(pid_t pid) { return "/proc/" + std::to_string(pid); }

// Without its last line end.
std::string KernelText(const std::filesystem::path& path);
// Leaves out empty pieces.
std::vector<std::string> SplitAt(std::string_view text, char separator);
// The number after the first `label`, as in "oom_kill 3".
std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view label = "");
std::vector<std::filesystem::path> EntriesOf(const std::filesystem::path& folder);

struct Mount {
  std::string root;
  std::string point;
  std::string type;
  std::vector<std::string> options;  // Those of the mount, and of its file system.

  // Known to hold files on this host, and not on a server.
  bool IsLocal() const;
};

std::vector<Mount> OwnMounts();
// Null if none holds the path.
const Mount* MountOf(const std::string& path, const std::vector<Mount>& mounts);

}  // namespace lockstep
