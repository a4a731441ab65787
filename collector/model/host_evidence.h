#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/model/secret.h"

namespace lockstep {

// Something amiss on a process's host. The schema's HostEvidence says what each member holds.
struct Symptom {
  enum class Type {
    kOomKill = 1,
    kCpuThrottled,
    kCpuStarved,
    kMemoryPressure,
    kIoPressure,
    kDiskFull,
    kUninterruptible,
    kGpuFault,
    kGpuThrottled,
    kLinkDown,
    kLinkErrors,
  };

  Type type = Type::kOomKill;
  Secret reading;
  Micros seen_us = 0;
  std::optional<Micros> over_us;
  bool incidental = false;
  bool portable = false;
};

struct HostEvidence {
  std::vector<Symptom> symptoms;
  std::vector<std::string> unread;
  std::optional<uint64_t> memory_limit;
};

}  // namespace lockstep
