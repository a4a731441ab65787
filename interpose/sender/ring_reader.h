#pragma once

#include <cstdint>
#include <set>

#include "interpose/ring/event_cursor.h"
#include "interpose/ring/shared_memory.h"
#include "interpose/sender/translator.h"
#include "interpose/sender/warnings.h"

namespace lockstep {

// Hands a rank's events and notes to the translator, in the order in which they were written.
class RingReader {
 public:
  enum class RankState { kRunning, kStopped, kEnded };

  struct Progress {
    uint64_t complete_to_ns = 0;  // All that happened before has been handed on.
    uint64_t gpu_polled_ns = 0;
    bool filling_fast = false;
  };

  RingReader(SharedMemory& shared, Translator& translator, Warnings& warnings)
      : shared_(shared), translator_(translator), warnings_(warnings), cursor_(shared.events) {}

  Progress Poll(RankState state);

 private:
  std::set<Wait> ReadWaits() const;
  void FindRejections();
  void ReadNotes();
  bool ShouldWaitForWriter(RankState state, uint64_t now);
  void SkipLoss(uint64_t now);

  SharedMemory& shared_;
  Translator& translator_;
  Warnings& warnings_;
  EventCursor cursor_;
  Progress progress_;
  uint64_t previous_end_ = 0;
  uint64_t calls_seen_ = 0;
  uint64_t rejections_seen_ = 0;
  std::set<uint64_t> rejected_;
  std::set<Wait> previous_waits_;
  uint64_t unfinished_place_ = UINT64_MAX;
  uint64_t unfinished_since_ns_ = 0;
};

}  // namespace lockstep
