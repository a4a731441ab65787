// Tells when a native address may have come to mean other code.
#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>

namespace lockstep {

// The hook of dlclose raises this before the call and after it.
inline constinit std::atomic<uint64_t> library_closings = 0;

struct LibraryCounts {
  uint64_t ever_loaded = 0;
  uint64_t ever_unloaded = 0;
};

// It takes the loader's lock.
inline LibraryCounts CountLibraries() {
  LibraryCounts counts;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* result) {
        *static_cast<LibraryCounts*>(result) = {info->dlpi_adds, info->dlpi_subs};
        return 1;
      },
      &counts);
  return counts;
}

}  // namespace lockstep
