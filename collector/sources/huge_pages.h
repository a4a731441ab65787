#pragma once

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

namespace lockstep {

// Puts the heap on huge pages. A large job's model is read all over several times a second, and on
// small pages nearly every access would miss the TLB.
class HugePages {
 public:
  // Call it whenever the heap may have grown.
  void Extend() {
    constexpr int kGrowthBytes = 128 << 20;
    char* const end = static_cast<char*>(sbrk(0));
    if (start_ == nullptr) {
      start_ = end - reinterpret_cast<uintptr_t>(end) % sysconf(_SC_PAGESIZE);
      // So that pages are advised before they are first touched, and are then kept.
      mallopt(M_TOP_PAD, kGrowthBytes);
      mallopt(M_TRIM_THRESHOLD, 4 * kGrowthBytes);
      mallopt(M_MMAP_THRESHOLD, kGrowthBytes / 4);
      // Merging these lists in one go would hold up a check.
      mallopt(M_MXFAST, 0);
    }
    if (end > start_ && end != end_) madvise(start_, end - start_, MADV_HUGEPAGE);
    end_ = end;
  }

 private:
  char* start_ = nullptr;
  char* end_ = nullptr;
};

}  // namespace lockstep
