#include "interpose/runtime/original_by_caller.h"

#include <link.h>

#include <span>

namespace lockstep {
namespace {

struct Segment {
  uintptr_t start;
  uintptr_t size;
};

// The segment of a library that holds this address. Generated code is in none, and gets its page.
Segment SegmentAround(uintptr_t address) {
  constexpr uintptr_t kPage = 4096;  // The smallest there is.
  struct Search {
    uintptr_t address;
    Segment found;
  } search{address, {address - address % kPage, kPage}};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& [wanted, found] = *static_cast<Search*>(data);
        for (const auto& header : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          const uintptr_t start = info->dlpi_addr + header.p_vaddr;
          if (header.p_type != PT_LOAD || wanted - start >= header.p_memsz) continue;
          found = {start, header.p_memsz};
          return 1;
        }
        return 0;
      },
      &search);
  return search.found;
}

}  // namespace

void* OriginalByCaller::Learn(const void* caller) {
  void* original = resolve_(name_, caller);
  if (original == nullptr) return nullptr;
  const Segment code = SegmentAround(reinterpret_cast<uintptr_t>(caller));
  auto* const learned = new Caller{code.start, code.size, original, callers_};
  while (!callers_.compare_exchange_weak(learned->next, learned)) {
  }
  return original;
}

}  // namespace lockstep
