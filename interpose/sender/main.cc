// lockstep-sender: started by liblockstep.so beside each armed process. It inherits a mask that
// blocks every signal, and keeps it: a job that is being shut down is when it has most to tell.
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <string>
#include <vector>

#include "interpose/ring/shared_memory.h"
#include "interpose/sender/sender.h"

namespace lockstep {
namespace {

// The shim has done this already, unless the kernel lacks close_range.
void CloseInheritedDescriptors() {
  std::vector<int> inherited;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    inherited.push_back(std::stoi(entry.path().filename()));
  }
  for (const int fd : inherited) {
    if (fd > kRankPidFd) close(fd);
  }
}

SharedMemory* MapSharedMemory() {
  struct stat file {};
  if (fstat(kSharedMemoryFd, &file) != 0 || file.st_size != sizeof(SharedMemory)) return nullptr;
  void* memory =
      mmap(nullptr, sizeof(SharedMemory), PROT_READ | PROT_WRITE, MAP_SHARED, kSharedMemoryFd, 0);
  if (memory == MAP_FAILED) return nullptr;
  auto* shared = static_cast<SharedMemory*>(memory);
  return shared->layout_version == SharedMemory::kLayoutVersion ? shared : nullptr;
}

}  // namespace
}  // namespace lockstep

int main() {
  lockstep::SharedMemory* shared = lockstep::MapSharedMemory();
  if (shared == nullptr) {
    std::fputs("lockstep: lockstep-sender must be started by the liblockstep.so of its own build\n",
               stderr);
    return 2;
  }
  shared->sender_lifeline.Hold();
  try {
    lockstep::CloseInheritedDescriptors();
    lockstep::Sender(*shared).Run();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lockstep: the sender of process %d failed: %s\n", shared->pid,
                 error.what());
    return 1;
  }
  // A thread may be stuck on a disk, or inside NVML, whose destructors would wait for it.
  lockstep::Warnings::ReleaseStderr();
  std::_Exit(0);
}
