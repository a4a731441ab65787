#include "collector/context/test_finder.h"

#include "collector/context/first_call.h"

namespace lockstep {
namespace {

using TestMoment = std::optional<TestFinder::Moment>;

// A rank that skipped a call may be in the next test by the time it makes one at that position, and
// so may the peers of a rank that added one.
TestMoment MomentOfCall(const Attempt& attempt, const Diagnosis& diagnosis, CallPlace place) {
  const Channel* channel = FindChannel(attempt, place.channel);
  if (channel == nullptr) return std::nullopt;
  TestMoment moment;
  for (const Sequence& sequence : channel->sequences) {
    const Process* process = sequence.member->process;
    if (process == nullptr) continue;
    const auto made = std::ranges::find_if(process->call_times, [&](const Process::CallTime& call) {
      return call.channel == place.channel && call.position >= place.position;
    });
    if (made == process->call_times.end()) continue;
    moment = {process->id, made->entered_us};
    if (std::ranges::binary_search(diagnosis.culprits, sequence.member->global) ==
        (diagnosis.kind == Kind::kExtra))
      break;
  }
  return moment;
}

TestMoment MomentOfRanks(const Attempt& attempt, const Diagnosis& diagnosis) {
  for (const Ranks* ranks : {&diagnosis.culprits, &diagnosis.waiting}) {
    for (const Rank rank : *ranks) {
      const Process* process = attempt.ProcessOf(rank);
      if (process == nullptr) continue;
      if (process->IsGone()) return {{process->id, process->gone_us()}};
      const bool is_joining = !process->joins.empty();
      return {{process->id, is_joining ? process->joins.front().entered_us : process->now_us}};
    }
  }
  if (attempt.processes.empty()) return std::nullopt;
  return {{attempt.processes.front()->id, attempt.processes.front()->now_us}};
}

// A pool's workers outlive the test that started them, so the nearest process that runs tests
// itself counts for more than an inherited name. An ancestor shares the host's clock.
std::optional<Secret> TestAt(const Process& rank, Micros time_us) {
  std::optional<Secret> inherited;
  for (const Process* process = &rank; process != nullptr; process = process->parent) {
    const Micros own_us = rank.started_host_us + time_us - process->started_host_us;
    const auto test =
        std::find_if(process->tests.rbegin(), process->tests.rend(),
                     [&](const Process::Test& each) { return each.began_us <= own_us; });
    if (test == process->tests.rend()) continue;
    if (!test->inherited) return test->name;
    if (!inherited) inherited = test->name;
  }
  return inherited;
}

}  // namespace

void TestFinder::NameTests(const Attempt& attempt, Diagnoses& diagnoses) {
  decltype(moments_) kept;
  for (Diagnosis& diagnosis : diagnoses) {
    const std::optional<CallPlace> call = FirstCallOf(diagnosis);
    const std::tuple key(diagnosis.check, diagnosis.id, call ? call->position : UINT64_MAX);
    TestMoment moment;
    if (const auto known = moments_.find(key); known != moments_.end()) moment = known->second;
    if (!moment && call) moment = MomentOfCall(attempt, diagnosis, *call);
    if (!moment) moment = MomentOfRanks(attempt, diagnosis);
    if (!moment) continue;
    kept[key] = *moment;
    const auto process = std::ranges::find(attempt.processes, moment->process, &Process::id);
    if (process != attempt.processes.end())
      diagnosis.context.test = TestAt(**process, moment->time_us);
  }
  moments_ = std::move(kept);
}

}  // namespace lockstep
