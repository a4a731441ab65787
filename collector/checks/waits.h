#pragma once

#include <map>
#include <vector>

#include "collector/checks/waiting/grading.h"

namespace lockstep {

// Follows waits through time: a cycle becomes an error once confirmed, and a long wait a note, a
// warning or an error, which is closed when the wait ends.
class WaitsCheck {
 public:
  Diagnoses Run(const CheckInput& input);
  // Ids of the processes whose next report would confirm a cycle that the last run first saw.
  const std::vector<uint64_t>& awaited() const { return awaited_; }

 private:
  // A node of the wait graph that has shown one type of cause from check to check.
  struct Watched {
    Micros first_at = 0;
    Micros first_age = 0;
    Micros last_at = 0;
    std::optional<size_t> long_wait;
  };

  // All the times that one site was waited at for one reason.
  struct LongWait {
    Diagnosis diagnosis;
    uint64_t watched = 0;
    // Its longest wait, which is over when this call, join or close is.
    const Process* process = nullptr;
    Wait::Type type = Wait::Type::kCall;
    uint64_t call_id = 0;
    const Member* member = nullptr;
    Micros entered_us = 0;

    bool IsOver() const;
  };

  void Survey(const CheckInput& input);
  uint64_t Watch(const CheckInput& input, const WaitGraph& graph, WaitCause& cause);
  void Consider(const CheckInput& input, const WaitGraph& graph, WaitCause cause);
  std::optional<size_t> SlotFor(const Wait& wait, WaitCause::Type type, Severity severity);

  std::map<uint64_t, Watched> watched_;
  std::vector<LongWait> long_waits_;
  std::map<uint64_t, size_t> by_site_;
  std::vector<uint64_t> awaited_;
  Micros surveyed_at_ = 0;
  Micros survey_interval_ = 0;
  Micros oldest_wait_ = -1;  // At most, since the last survey that found none.
};

}  // namespace lockstep
