#include "collector/session/memory_limit.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace lockstep {

uint64_t AvailableMemoryBytes(const std::filesystem::path& own_cgroups,
                              const std::filesystem::path& mounts) {
  uint64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream lines(own_cgroups);
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && controllers != "memory") continue;
    // In a container the path may be the host's, and only the top of the mount exists.
    for (auto cgroup = std::filesystem::path(path).relative_path();;
         cgroup = cgroup.parent_path()) {
      std::ifstream file(mounts / controllers / cgroup /
                         (is_v2 ? "memory.max" : "memory.limit_in_bytes"));
      if (uint64_t limit = 0; file >> limit) least = std::min(least, limit);
      if (cgroup.empty()) break;
    }
  }
  return least;
}

}  // namespace lockstep
