#include "collector/sources/snapshots/watched_job.h"

#include <fmt/core.h>

#include <set>

#include "collector/sources/dumps/bounds.h"
#include "proto/format.h"

namespace lockstep::snapshots {
namespace {

void Require(bool holds) {
  if (!holds) throw InputError("is damaged; save it again");
}

void RequireRank(uint32_t rank) {
  if (rank >= dumps::kMaxRanks)
    throw InputError(fmt::format("has more than the limit of {} ranks", dumps::kMaxRanks));
}

// So that sums and differences of them cannot overflow.
void RequireNumbers(std::initializer_list<uint64_t> numbers) {
  Require(std::max(numbers) < uint64_t{1} << 56);
}

void ValidateStack(const pb::Stack& stack) {
  for (const pb::Label& label : stack.labels())
    Require(std::cmp_less(label.frame(), stack.frames_size()));
}

void ValidateCalls(const pb::RecordedCalls& calls) {
  for (const pb::RecordedCalls::Kind& kind : calls.kinds()) {
    for (const uint32_t frame : kind.frames()) Require(std::cmp_less(frame, calls.frames_size()));
  }
  for (const pb::RecordedCalls::Entry& entry : calls.entries()) {
    Require(std::cmp_less(entry.kind(), calls.kinds_size()));
    RequireNumbers({entry.collective_seq_id(), entry.p2p_seq_id(), entry.op_id(),
                    entry.created_us(), entry.completed_us()});
  }
}

// Schedulers and hosts differ on whether a name has its domain.
std::string ShortHost(const std::string& host) { return host.substr(0, host.find('.')); }

void Add(const pb::Snapshot& snapshot, WatchedJob& job) {
  job.taken_at_us = std::max<Micros>(job.taken_at_us, snapshot.taken_at_us());
  for (const pb::WatchedProcess& process : snapshot.processes()) {
    WatchedJob::Seen& seen = job.ranks[process.rank()];
    const bool is_first = seen.snapshot == nullptr;
    if (!is_first && seen.snapshot->taken_at_us() != snapshot.taken_at_us())
      job.retaken.push_back(process.rank());
    if (is_first || seen.snapshot->taken_at_us() < snapshot.taken_at_us())
      seen = {&snapshot, &process};
  }
}

void Complete(WatchedJob& job, const std::set<std::string>& idle_hosts) {
  std::set<std::string> seen_hosts;
  std::set<std::string> hosts = idle_hosts;
  std::set<const pb::Snapshot*> snapshots;
  uint32_t launched = 0;
  for (const auto& [rank, seen] : job.ranks) {
    job.world_size = std::max({job.world_size, rank + 1, seen.process->world_size()});
    launched = std::max(launched, seen.process->launched());
    if (!snapshots.insert(seen.snapshot).second) continue;
    seen_hosts.insert(ShortHost(seen.snapshot->host()));
    for (const std::string& host : seen.snapshot->job_hosts()) hosts.insert(ShortHost(host));
  }
  job.has_all_launched = launched > 0 && job.ranks.size() >= launched;
  job.retaken = Sorted(std::move(job.retaken));
  if (job.has_all_launched || job.ranks.size() == job.world_size) return;
  std::ranges::set_difference(hosts, seen_hosts, std::back_inserter(job.unseen_hosts));
}

}  // namespace

void Validate(const pb::Snapshot& snapshot) {
  RequireNumbers({snapshot.taken_at_us(), snapshot.watched_us()});
  for (const pb::WatchedProcess& process : snapshot.processes()) {
    RequireRank(std::max(process.rank(), std::max(process.world_size(), 1U) - 1));
    RequireNumbers({process.read_at_us()});
    for (const pb::WatchedProcess::Thread& thread : process.threads())
      ValidateStack(thread.stack());
    for (const pb::WatchedProcess::Group& group : process.groups()) {
      const Ranks members(group.members().begin(), group.members().end());
      Require(Sorted(members).size() == members.size());
      for (const Rank member : members) RequireRank(member);
      Require(!group.has_joining_thread() ||
              std::cmp_less(group.joining_thread(), process.threads_size()));
    }
    for (const pb::WatchedProcess::Child& child : process.children())
      ValidateStack(child.thread().stack());
    ValidateCalls(process.calls());
  }
}

std::vector<WatchedJob> SortIntoJobs(const std::deque<pb::Snapshot>& snapshots) {
  std::map<std::string, WatchedJob> by_name;
  std::set<std::string> idle_hosts;
  for (const pb::Snapshot& snapshot : snapshots) {
    if (snapshot.processes().empty()) {
      idle_hosts.insert(ShortHost(snapshot.host()));
    } else {
      Add(snapshot, by_name[snapshot.job()]);
    }
  }
  std::vector<WatchedJob> jobs;
  for (auto& [name, job] : by_name) {
    job.name = name.empty() ? "without a name" : name;
    Complete(job, idle_hosts);
    jobs.push_back(std::move(job));
  }
  return jobs;
}

}  // namespace lockstep::snapshots
