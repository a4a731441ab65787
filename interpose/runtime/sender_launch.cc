#include "interpose/runtime/sender_launch.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "interpose/runtime/detach.h"
#include "interpose/runtime/system.h"
#include "interpose/sites/secrets.h"

namespace lockstep {
namespace {

std::string SenderPath() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&SenderPath), &self);
  char resolved[PATH_MAX];
  std::string path = realpath(self.dli_fname, resolved) != nullptr ? resolved : self.dli_fname;
  // A relative LD_PRELOAD means nothing once the job has changed its directory.
  if (self.dli_fname[0] != '/') {
    const std::string maps = ReadFile("/proc/self/maps", size_t{16} << 20);
    const size_t name = maps.find(path.substr(std::min(path.rfind('/'), path.size())) + "\n");
    const size_t start = name == std::string::npos ? name : maps.rfind(" /", name);
    if (start != std::string::npos) path = maps.substr(start + 1, name - start);
  }
  return path.substr(0, path.rfind('/') + 1) + "../bin/lockstep-sender";
}

// The job's loader settings would hand the sender the job's libraries, or the shim itself.
std::vector<std::string> SenderEnvironment() {
  std::vector<std::string> kept;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with("LOCKSTEP_") || name == "HOME" || name.starts_with("MASTER_") ||
        name.starts_with("GROUP_") || name.ends_with("SAN_OPTIONS"))
      kept.emplace_back(*entry);
  }
  return kept;
}

SharedMemory* Map(int fd) {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  if (file_size.rlim_cur < sizeof(SharedMemory)) {  // ftruncate would raise SIGXFSZ.
    errno = EFBIG;
    return nullptr;
  }
  if (ftruncate(fd, sizeof(SharedMemory)) != 0) return nullptr;
  void* memory = mmap(nullptr, sizeof(SharedMemory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return memory != MAP_FAILED ? static_cast<SharedMemory*>(memory) : nullptr;
}

void DescribeProcess(SharedMemory& shared) {
  shared.layout_version = SharedMemory::kLayoutVersion;
  shared.pid = getpid();
  shared.parent_pid = getppid();
  shared.started_ns = NowNs();
  shared.started_unix_ns = NowNs(CLOCK_REALTIME);
  // More than is kept, since a URL that is cut short would not show where its password ends.
  MaskedCommand(ReadFile("/proc/self/cmdline", 4 * sizeof shared.command))
      .copy(shared.command, sizeof shared.command - 1);
  shared.rank_lifeline.Prepare();
  shared.sender_lifeline.Prepare();
}

int Spawn(std::string path, int memory_fd) {
  std::vector<std::string> environment = SenderEnvironment();
  std::vector<char*> entries;
  entries.reserve(environment.size() + 1);
  for (std::string& entry : environment) entries.push_back(entry.data());
  entries.push_back(nullptr);
  std::string pid = std::to_string(getpid());  // For people who read `ps`.
  char* const arguments[] = {path.data(), pid.data(), nullptr};
  const SignalsBlocked blocked;
  return RunDetached(arguments, entries.data(), memory_fd);
}

}  // namespace

SharedMemory* LaunchSender(std::string& failure) {
  const int fd = static_cast<int>(syscall(SYS_memfd_create, "lockstep", MFD_CLOEXEC));
  SharedMemory* shared = fd >= 0 ? Map(fd) : nullptr;
  if (shared == nullptr) {
    failure = std::string("cannot make its ring: ") + std::strerror(errno);
  } else {
    DescribeProcess(*shared);
    const std::string path = SenderPath();
    if (const int error = Spawn(path, fd)) {
      failure = "cannot start " + path + ": " + std::strerror(error);
      munmap(std::exchange(shared, nullptr), sizeof(SharedMemory));
    }
  }
  if (fd >= 0) close(fd);
  return shared;
}

}  // namespace lockstep
