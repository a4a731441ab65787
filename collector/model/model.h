#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "collector/model/attempt.h"

namespace lockstep {

class CallObserver;

// All that is known of the jobs that report to one collector.
struct Model {
  // Declared first, so that they outlive every handle.
  InternPool<Frame> frames;
  InternPool<Site> sites;
  InternPool<CallSpec> specs;

  Micros now = 0;  // The collector's clock.
  std::deque<Process> processes;
  size_t live_processes = 0;
  std::map<std::pair<std::string, uint32_t>, Process*> by_host_and_pid;  // The newest.
  std::deque<Attempt> attempts;
  uint64_t calls = 0;
  CallObserver* observer = nullptr;
  std::set<std::string> limitations;

  struct Interruption {
    uint32_t signal = 0;
    Micros at = 0;
  };
  std::optional<Interruption> interruption;  // Received by `lockstep run`.
};

// How seldom senders are asked to report, so that their messages together stay near 40,000 a
// second. 0 leaves them at their own pace.
constexpr Micros ReportInterval(size_t processes) {
  constexpr Micros kStep = 100 * kMillisecond;
  return std::min<Micros>(static_cast<Micros>((processes + 2048) / 4096), 4) * kStep;
}

}  // namespace lockstep
