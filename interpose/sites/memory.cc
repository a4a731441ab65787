#include "interpose/sites/memory.h"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "interpose/sites/thread_id.h"

namespace lockstep {
namespace {

constexpr OwnMemory kOwnMemory;

}  // namespace

Memory Memory::Guarded() { return Memory(&kOwnMemory); }

size_t CopyGuarded(uintptr_t from, void* to, size_t bytes) {
  const iovec local{to, bytes};
  const iovec remote{reinterpret_cast<void*>(from), bytes};
  // By thread id, since the process id stops working here if the main thread exits first.
  const long copied =
      syscall(SYS_process_vm_readv, KernelThreadId(), &local, 1UL, &remote, 1UL, 0UL);
  return copied < 0 ? 0 : copied;
}

std::string Memory::Bytes(uintptr_t address, size_t size) const {
  if (size == 0) return {};
  if (!guarded()) return {reinterpret_cast<const char*>(address), size};
  std::string bytes(size, '\0');
  if (source_->Copy(address, bytes.data(), size) != size) bytes.clear();
  return bytes;
}

}  // namespace lockstep
