#include "interpose/attach/remote_memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

namespace lockstep::attach {
namespace {

constexpr size_t kPageBytes = 4096;  // The smallest. A larger page is read in pieces.
constexpr size_t kMaxKeptPages = 16384;

bool CopyFrom(pid_t pid, uintptr_t from, std::string& to) {
  const iovec local{to.data(), to.size()};
  const iovec remote{reinterpret_cast<void*>(from), to.size()};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) == std::ssize(to);
}

}  // namespace

size_t RemoteMemory::Copy(uintptr_t from, void* to, size_t bytes) const {
  if (pages_.size() >= kMaxKeptPages) pages_.clear();
  size_t copied = 0;
  while (copied < bytes) {
    const size_t offset = (from + copied) % kPageBytes;
    const auto [entry, is_new] = pages_.try_emplace(from + copied - offset);
    std::string& page = entry->second;
    if (is_new) {
      page.resize(kPageBytes);
      if (!CopyFrom(pid_, entry->first, page)) page = std::string();
    }
    if (page.empty()) break;
    copied += page.copy(static_cast<char*>(to) + copied, bytes - copied, offset);
  }
  return copied;
}

bool RemoteMemory::IsRefused() const {
  std::string byte(1, '\0');
  return !CopyFrom(pid_, 0, byte) && errno != EFAULT && errno != ESRCH;
}

}  // namespace lockstep::attach
