#include "interpose/runtime/original_by_caller.h"

#include <dlfcn.h>

#include <cstring>

#include "interpose/runtime/libraries.h"

namespace lockstep {
namespace {

bool IsInRuntime(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && std::strstr(info.dli_fname, "libcudart") != nullptr;
}

}  // namespace

void* OriginalByCaller::For(const void* caller) {
  for (Entry& entry : entries_) {
    const void* holder = entry.caller;
    if (holder == nullptr && entry.caller.compare_exchange_strong(holder, caller)) holder = caller;
    if (holder != caller) continue;
    if (entry.original == nullptr) entry.original = resolve_(name_, caller);
    return entry.original;
  }
  return resolve_(name_, caller);
}

void* OriginalByCaller::InCallersRuntime(const char* name, const void* caller) {
  void* next = FindIn(RTLD_NEXT, name);
  if (next != nullptr && !IsInRuntime(next)) return next;  // Another preload keeps its turn.
  if (void* library = LibraryAt(caller)) {
    if (void* own = FindIn(library, name)) return own;
  }
  return FindOriginal(name, "libcudart.so");
}

}  // namespace lockstep
