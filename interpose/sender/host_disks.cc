// Full disks. File servers are left alone: thousands of ranks asking at once would load them.
#include <sys/statvfs.h>

#include <algorithm>
#include <set>

#include "interpose/sender/host_source.h"
#include "interpose/sender/kernel_files.h"

namespace lockstep {
namespace {

// What is used up, or empty.
std::string LackOf(const Mount& mount) {
  constexpr uint64_t kLittleRoom = 1 << 20;
  struct statvfs disk {};
  if (statvfs(mount.point.c_str(), &disk) != 0 || disk.f_blocks == 0) return "";
  if (disk.f_files > 0 && disk.f_favail == 0) return "no inode free";
  const uint64_t room = disk.f_bavail * disk.f_frsize;
  const uint64_t size = disk.f_blocks * disk.f_frsize;
  if (room > std::min(kLittleRoom, size / 50)) return "";
  return std::to_string(room) + " of " + std::to_string(size) + " bytes free";
}

class Disks {
 public:
  explicit Disks(pid_t rank) : rank_(rank) {}

  // A disk that was full from the start counts only if the rank is known to use it.
  HostReading operator()(const Occasion& occasion) {
    const std::vector<Mount> mounts = OwnMounts();
    if (mounts.empty()) return {.unread_because = "no /proc"};
    std::error_code has_ended;
    if (const auto folder = std::filesystem::read_symlink(ProcOf(rank_) / "cwd", has_ended);
        !has_ended)
      working_folder_ = folder;
    for (const char* path : {working_folder_.c_str(), "/tmp", "/dev/shm"}) {
      if (const Mount* mount = MountOf(path, mounts)) of_concern_.insert(mount->point);
    }
    HostReading reading;
    for (const Mount& mount : mounts) {
      if (!mount.IsLocal() || std::ranges::count(mount.options, "ro") > 0) continue;
      const std::string lack = LackOf(mount);
      if (lack.empty()) of_concern_.insert(mount.point);
      if (lack.empty() || !occasion.is_blamed || !of_concern_.contains(mount.point)) continue;
      reading.signs.push_back({HostSymptom::DISK_FULL, mount.point + " has " + lack, mount.point,
                               false, mount.point == "/dev/shm"});
    }
    return reading;
  }

 private:
  pid_t rank_;
  std::string working_folder_;
  std::set<std::string> of_concern_;
};

}  // namespace

HostSource DiskSource(pid_t rank) { return Disks(rank); }

}  // namespace lockstep
