// Facts about a process and its groups. Those about its calls are in call_facts.cc.
#include <algorithm>

#include "collector/facts/facts.h"
#include "collector/facts/grouping.h"
#include "collector/facts/pacing.h"
#include "collector/facts/settling.h"

namespace lockstep {

Facts::Facts(Model& model, Introduction introduction)
    : model_(model), process_(model.processes.emplace_back()) {
  process_.id = introduction.id;
  process_.host = std::move(introduction.host);
  process_.pid = introduction.pid;
  process_.ancestors = std::move(introduction.ancestors);
  process_.started_unix_us = introduction.started_unix_us;
  process_.started_host_us = introduction.started_monotonic_us.value_or(process_.started_unix_us);
  process_.missed_start = introduction.missed_start;
  AddProcess(model_, process_);
}

void Facts::LauncherSays(Process::Identity identity) {
  Identify(model_, process_, std::move(identity));
  CallsItsJob(process_.identity.job_name);
}

void Facts::IsRank(const std::string& job, Rank rank, uint32_t world_size) {
  AddRank(model_, process_, job, rank, world_size);
}

void Facts::CallsItsJob(const JobName& name) {
  Attempt* attempt = process_.attempt;
  if (attempt == nullptr || name.script.empty()) return;
  if (attempt->name.script.empty()) attempt->name = name;
  if (attempt->job.empty()) return;
  attempt->shares_name =
      model_.first_job_by_name.try_emplace(attempt->name, attempt->job).first->second !=
      attempt->job;
}

Member* Facts::Announces(GroupAnnouncement announcement, Stack made_at, bool began_joining) {
  Member* member = AddMember(model_, process_, std::move(announcement));
  if (member == nullptr) return nullptr;
  CallsItsJob(process_.identity.job_name);
  member->made_at = std::move(made_at);
  member->began_joining = began_joining;
  return member;
}

void Facts::Aliases(uint64_t key, uint64_t same_as) {
  if (process_.attempt != nullptr && model_.Afford(*process_.attempt, 1))
    model_.aliases[key] = {same_as, process_.attempt};
}

void Facts::BeginsJoin(PendingJoin join) {
  Member& member = *join.member;
  if (join.peer >= member.group->members.size()) join.peer.reset();
  member.began_joining |= !join.peer;
  if (!member.made_at.site) member.made_at = join.stack;
  process_.threads |= ThreadBit(join.thread);
  process_.stacks.clear();
  std::erase_if(process_.joins, [&](const PendingJoin& old) { return old.member == &member; });
  process_.joins.push_back(std::move(join));
}

void Facts::EndsJoin(const Member& member, std::optional<Micros> failed_us) {
  const auto join = std::ranges::find(process_.joins, &member, &PendingJoin::member);
  if (join == process_.joins.end()) return;
  if (failed_us) {
    join->failed_us = failed_us;
    process_.failure_seen_at = model_.now;
    process_.failure_us = *failed_us;
  } else {
    process_.joins.erase(join);
  }
}

void Facts::BeginsClose(Member& member, Closing closing) {
  if (member.closed) {
    closing.aborted |= member.closed->aborted;
    closing.seen_at = member.closed->seen_at;
  } else {
    closing.seen_at = model_.now;
    if (member.group->closed++ == 0) process_.attempt->closing.push_back(member.group);
  }
  std::erase(process_.closings, &member);
  if (closing.thread) process_.closings.push_back(&member);
  member.closed = std::make_unique<Closing>(std::move(closing));
}

void Facts::EndsClose(Member& member) {
  if (std::erase(process_.closings, &member) > 0) member.closed->thread.reset();
}

void Facts::HasStacks(std::vector<ThreadStack> stacks) { process_.stacks = std::move(stacks); }

void Facts::IsStopped(bool stopped, Micros time_us) {
  process_.stopped = stopped;
  process_.resumed_us = time_us;
}

void Facts::DeviceFaults(Process::DeviceFault fault) {
  if (process_.device_fault || !process_.joined()) return;
  fault.seen_at = model_.now;
  process_.device_fault = std::move(fault);
  process_.attempt->faulted.push_back(&process_);
}

void Facts::Raises(Process::Exception exception) {
  if (process_.exception) return;
  NoteGoing();
  exception.seen_at = model_.now;
  process_.exception = std::move(exception);
}

void Facts::Signals(uint32_t pid, uint32_t signal, Micros time_us) {
  const auto target = model_.by_host_and_pid.find({process_.host, pid});
  if (target == model_.by_host_and_pid.end()) return;
  const Micros host_us = process_.started_host_us + time_us;
  target->second->last_signal = {signal, host_us};
  if (target->second == &process_ || !IsOutsideSignal(signal)) return;
  // The first request to end explains what follows, not the SIGKILL that enforces it.
  std::optional<Process::Signalled>& signalled = target->second->signalled;
  if (!signalled || IsNotice(signalled->signal) ||
      host_us - signalled->host_us > thresholds::kSignalLasts) {
    signalled = {signal, host_us};
  }
  if (target->second->attempt != nullptr) target->second->attempt->active_at = model_.now;
}

void Facts::Ends(Process::End end) {
  if (process_.end) return;
  NoteGoing();
  end.seen_at = model_.now;
  process_.end = end;
  process_.now_us = end.ended_us;
  --model_.live_processes;
  PaceEnd(process_, model_.now);
  if (process_.joined()) ++process_.attempt->ended;
}

void Facts::CannotSee(const std::string& limitation) {
  constexpr size_t kMaxLimitations = 32;
  if (model_.limitations.size() < kMaxLimitations) model_.limitations.insert(limitation);
}

void Facts::SetsUpUnseen(std::string_view library) {
  if (const std::optional<Unseen> known = UnseenNamed(library)) model_.unseen.insert(*known);
}

void Facts::BeginsTest(Process::Test test) {
  constexpr size_t kMaxTests = 16384;
  Window<Process::Test>& tests = process_.tests;
  model_.has_tests = true;
  if (!tests.empty() && tests.back().name == test.name && tests.back().inherited == test.inherited)
    return;
  if (tests.size() == kMaxTests) tests.pop_front();
  tests.emplace_back(std::move(test));
}

void Facts::HostShows(HostEvidence evidence) {
  process_.host_evidence = std::make_unique<const HostEvidence>(std::move(evidence));
}

void Facts::Testifies(Attempt& attempt, Testimony testimony) {
  if (!process_.testimony) attempt.testimony->witnesses.push_back(&process_);
  process_.testimony = std::make_unique<Testimony>(std::move(testimony));
}

void Facts::Confirms(Micros time_us, Micros completion_lag_us, bool follows_previous,
                     bool has_news) {
  // Its sender was suspended with it, and so could not say so.
  if (follows_previous && process_.joined() && !process_.end &&
      time_us - process_.now_us > thresholds::kSuspension) {
    process_.resumed_us = time_us;
  }
  if (!process_.end) process_.now_us = time_us;
  process_.completion_lag_us = completion_lag_us;
  process_.heard_at = model_.now;
  // A launcher's records bear on its ranks' attempt.
  if (process_.attempt != nullptr) {
    process_.attempt->active_at = model_.now;
    NoteWaits();
    if (model_.ExceedsCache()) SettlePairs(*process_.attempt, model_.now);
  } else if (process_.has_ranked_child && has_news) {
    for (Attempt& attempt : model_.attempts) attempt.active_at = model_.now;
  }
}

void Facts::WasSoOnce(Micros time_us, Process::Snapshot snapshot) {
  Confirms(time_us, 0, false, true);
  process_.snapshot = snapshot;
  if (process_.attempt != nullptr) process_.attempt->has_snapshots = true;
}

void Facts::FallsSilent() { process_.heard_at = model_.now - process_.longest_silence() - 1; }

void Facts::NoteWaits() {
  process_.attempt->oldest_wait = std::max(process_.attempt->oldest_wait, process_.OldestWait());
}

void Facts::NoteGoing() {
  if (!process_.IsGone() && process_.attempt != nullptr)
    process_.attempt->gone.push_back(&process_);
}

}  // namespace lockstep
