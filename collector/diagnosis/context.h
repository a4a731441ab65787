#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "collector/diagnosis/grades.h"
#include "collector/model/host_evidence.h"

namespace lockstep {

// What any diagnosis may say beyond its own evidence.
struct Context {
  struct Step {
    Secret counter;
    int64_t value = 0;
  };

  struct Sign {
    std::string host;
    Symptom symptom;
    bool is_cause = false;
    bool is_hosts_own = false;  // The job would do better on another host.
  };

  // What settles the origin without a symptom.
  enum class Proof {
    kNone,
    kUnequalCalls,
    kCallOrder,
    kException,
    kOwnExit,
    kGpuAssert,
    kGpuHardware
  };

  void KeepEarlier(const std::optional<Step>& step) {
    if (step && (!spoilt_from ||
                 (spoilt_from->counter == step->counter && step->value < spoilt_from->value)))
      spoilt_from = step;
  }

  std::optional<Step> spoilt_from;  // The first step in which a wrong result was handed out.
  std::optional<Secret> test;
  FaultOrigin origin = FaultOrigin::kUnknown;
  Proof proof = Proof::kNone;
  std::vector<Sign> signs;
  std::set<std::string> unread;
};

}  // namespace lockstep
