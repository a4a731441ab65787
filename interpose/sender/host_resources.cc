// Memory, CPU and pressure: what the rank's cgroups and its host have left it short of.
#include <algorithm>
#include <map>
#include <utility>

#include "interpose/sender/host_source.h"
#include "interpose/sender/kernel_files.h"

namespace lockstep {
namespace {

// Finds a rank's cgroup for one controller, of version 1 or else of version 2.
class Cgroup {
 public:
  Cgroup(pid_t rank, std::string controller) : rank_(rank), controller_(std::move(controller)) {
    for (const Mount& mount : OwnMounts()) {
      const bool has_own =
          mount.type == "cgroup" && std::ranges::count(mount.options, controller_) > 0;
      if (has_own || (mount.type == "cgroup2" && !is_version_1())) mount_ = mount;
    }
  }

  bool is_version_1() const { return mount_.type == "cgroup"; }

  // Its own first, and then those around it. A scheduler may move a rank, and a dead one has none.
  const std::vector<std::filesystem::path>& Folders(const Occasion& occasion) {
    if (occasion.has_ended || mount_.point.empty()) return folders_;
    for (const std::string& line : SplitAt(KernelText(ProcOf(rank_) / "cgroup"), '\n')) {
      const size_t first = line.find(':') + 1;
      const size_t second = line.find(':', first);
      if (second == line.npos) continue;
      const std::vector<std::string> names = SplitAt(line.substr(first, second - first), ',');
      const std::string path = line.substr(second + 1);
      if (is_version_1() ? std::ranges::count(names, controller_) == 0 : !names.empty()) continue;
      // Version 1 shows a process that is exiting at the root.
      if (!path.starts_with(mount_.root) || (path == "/" && !folders_.empty())) continue;
      folders_ = {mount_.point};
      for (const std::string& name : SplitAt(path.substr(mount_.root.size()), '/'))
        folders_.insert(folders_.begin(), folders_.front() / name);
    }
    return folders_;
  }

 private:
  pid_t rank_;
  std::string controller_;
  Mount mount_;
  std::vector<std::filesystem::path> folders_;
};

// By how much counters have risen since they were last given.
class Rises {
 public:
  uint64_t Of(const std::string& name, uint64_t value) {
    return value -
           std::min(value, std::exchange(last_.try_emplace(name, value).first->second, value));
  }

 private:
  std::map<std::string, uint64_t> last_;
};

uint64_t MemoryLimitOf(const std::vector<std::filesystem::path>& folders, bool is_version_1) {
  constexpr uint64_t kLeastUnlimited = uint64_t{1} << 62;  // Version 1 writes a huge number.
  uint64_t least = UINT64_MAX;
  for (const std::filesystem::path& folder : folders) {
    const auto limit =
        NumberAfter(KernelText(folder / (is_version_1 ? "memory.limit_in_bytes" : "memory.max")));
    if (limit && *limit < kLeastUnlimited) least = std::min(least, *limit);
  }
  return least;
}

}  // namespace

HostSource OomKillSource(pid_t rank) {
  return [cgroup = Cgroup(rank, "memory"), rises = Rises(),
          limit = std::optional<uint64_t>()](const Occasion& occasion) mutable -> HostReading {
    const std::string file = cgroup.is_version_1() ? "memory.oom_control" : "memory.events";
    const std::vector<std::filesystem::path>& folders = cgroup.Folders(occasion);
    for (const std::filesystem::path& folder : folders) {
      const std::optional<uint64_t> kills = NumberAfter(KernelText(folder / file), "oom_kill ");
      if (!kills) continue;
      const uint64_t risen = rises.Of(folder, *kills);
      if (!limit || risen > 0) limit = MemoryLimitOf(folders, cgroup.is_version_1());
      HostReading reading{.memory_limit = limit};
      if (risen == 0) return reading;
      reading.signs.push_back(
          {HostSymptom::OOM_KILL,
           "oom_kill in " + file + " rose from " + std::to_string(*kills - risen) + " to " +
               std::to_string(*kills) +
               (limit == UINT64_MAX
                    ? ", with no limit in sight"
                    : ", under a limit of " + std::to_string(*limit >> 20) + " MiB")});
      return reading;
    }
    return {.unread_because = "no memory cgroup"};
  };
}

HostSource ThrottlingSource(pid_t rank) {
  return [cgroup = Cgroup(rank, "cpu"),
          rises = Rises()](const Occasion& occasion) mutable -> HostReading {
    constexpr uint64_t kFewestPeriods = 4;
    const std::vector<std::filesystem::path>& folders = cgroup.Folders(occasion);
    if (folders.empty()) return {.unread_because = "no CPU cgroup"};
    HostReading reading;
    for (const std::filesystem::path& folder : folders) {
      const std::string text = KernelText(folder / "cpu.stat");
      const auto rise = [&](const char* name) {
        return rises.Of(folder / name, NumberAfter(text, name).value_or(0));
      };
      const uint64_t periods = rise("nr_periods");
      const uint64_t throttled = rise("nr_throttled");
      if (!occasion.is_quiet || periods < kFewestPeriods || 2 * throttled < periods) continue;
      reading.signs.push_back({HostSymptom::CPU_THROTTLED,
                               "cpu.stat counted " + std::to_string(throttled) + " of " +
                                   std::to_string(periods) + " periods as throttled",
                               folder});
    }
    return reading;
  };
}

HostSource PressureSource() {
  return [rises = Rises()](const Occasion& occasion) mutable -> HostReading {
    constexpr uint64_t kLeastPercent = 25;
    constexpr uint64_t kShortestSpanUs = 500'000;
    const uint64_t span_us = rises.Of("time", occasion.now_ns / 1000);
    HostReading reading;
    for (const auto& [type, file] :
         {std::pair(HostSymptom::MEMORY_PRESSURE, "/proc/pressure/memory"),
          std::pair(HostSymptom::IO_PRESSURE, "/proc/pressure/io")}) {
      const std::string text = KernelText(file);
      const size_t full = text.find("full");
      if (full == text.npos) return {.unread_because = "no /proc/pressure"};
      const uint64_t stalled_us =
          rises.Of(file, NumberAfter(text.substr(full), "total=").value_or(0));
      if (!occasion.is_quiet || span_us < kShortestSpanUs ||
          100 * stalled_us / span_us < kLeastPercent)
        continue;
      reading.signs.push_back({type,
                               std::string(file) + " shows all tasks stalled for " +
                                   std::to_string(100 * stalled_us / span_us) + "% of the time",
                               file});
    }
    return reading;
  };
}

}  // namespace lockstep
