#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>
#include <string>

#include "collector/model/attempt.h"
#include "collector/model/unseen.h"

namespace lockstep {

class CallObserver;

// All that is known of the jobs that report to one collector. Only collector/facts writes to it.
struct Model {
  // Says that ranks which announce one key mean a group of `attempt` that has another.
  struct Alias {
    uint64_t key = 0;
    Attempt* attempt = nullptr;
  };

  // A few bytes can announce a group of a million, so members, sequences and skipped positions are
  // rationed. This is enough for 131,072 ranks in a dozen PyTorch groups each.
  static constexpr size_t kBudget = 6'000'000;

  // Declared first, so that they outlive every handle.
  InternPool<Frame> frames;
  InternPool<Site> sites;
  InternPool<CallSpec> specs;

  Micros now = 0;  // The collector's clock.
  std::list<Process> processes;
  uint64_t processes_seen = 0;
  size_t live_processes = 0;
  std::map<std::pair<std::string, uint32_t>, Process*> by_host_and_pid;  // The newest.
  std::deque<Attempt> attempts;
  size_t first_attempt_of_run = 0;  // Files may hold several runs. Earlier ones are over.
  bool may_lack_processes = false;  // For new attempts.
  std::map<uint64_t, Alias> aliases;
  uint64_t calls = 0;
  bool has_tests = false;  // Some process runs under pytest.
  CallObserver* observer = nullptr;

  size_t budget_used = 0;
  uint64_t over_budget = 0;

  std::set<std::string> limitations;         // In the words of the processes that sent them.
  std::optional<Interruption> interruption;  // Received by `lockstep run`.
  std::set<Unseen> unseen;
  std::map<JobName, std::string> first_job_by_name;

  // A process's state has left the caches by the time of its next batch.
  bool ExceedsCache() const { return live_processes > 256; }

  bool Afford(Attempt& attempt, Group& group, size_t count) {
    if (!Afford(attempt, count)) return false;
    group.budget_used += count;
    return true;
  }

  bool Afford(Attempt& attempt, size_t count) {
    if (count > kBudget - budget_used) {
      ++over_budget;
      return false;
    }
    budget_used += count;
    attempt.budget_used += count;
    return true;
  }

  auto AttemptsOfRun() {
    struct Range {
      std::deque<Attempt>::iterator first, last;
      auto begin() const { return first; }
      auto end() const { return last; }
    };
    return Range{attempts.begin() + static_cast<ptrdiff_t>(first_attempt_of_run), attempts.end()};
  }
};

// How seldom senders are asked to report, so that their messages together stay near 40,000 a
// second, as long as a finding then still comes soon. 0 leaves them at their own pace.
constexpr Micros ReportInterval(size_t processes) {
  constexpr Micros kStep = 100 * kMillisecond;
  const size_t most_steps = std::clamp<size_t>(processes / 12288, 4, 10);
  return static_cast<Micros>(std::min((processes + 2048) / 4096, most_steps)) * kStep;
}

}  // namespace lockstep
