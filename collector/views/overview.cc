#include "collector/views/overview.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "collector/views/call_stream.h"
#include "collector/wording/job_label.h"
#include "collector/wording/names.h"
#include "collector/wording/phrases.h"

namespace lockstep {
namespace {

void Add(Overview::Traffic& total, const Overview::Traffic& more) {
  total.calls += more.calls;
  total.bytes += more.bytes;
}

template <typename Use>
void PutBusiestFirst(std::vector<Use>& uses) {
  std::ranges::stable_sort(uses, std::greater{}, [](const Use& use) {
    return std::pair(use.traffic.bytes, use.traffic.calls);
  });
}

Ranks MembersOf(const Group& group) {
  Ranks ranks;
  for (const Member& member : group.members) ranks.push_back(member.global);
  return Sorted(std::move(ranks));
}

// Stacks that differ only in their callers, or in where a host keeps the file, are one site.
std::vector<Overview::SiteUse> MergeByLine(
    const std::unordered_map<uint64_t, Overview::SiteUse>& by_stack) {
  std::map<std::tuple<std::string, std::string, std::string>, Overview::SiteUse> by_line;
  for (const auto& [key, use] : by_stack) {
    const auto [entry, added] =
        by_line.try_emplace({Where(use.code), use.code.function, use.operation}, use);
    if (!added) Add(entry->second.traffic, use.traffic);
  }
  std::vector<Overview::SiteUse> sites;
  for (auto& [key, use] : by_line) sites.push_back(std::move(use));
  return sites;
}

void AddRanks(Overview& overview, const Attempt& attempt) {
  std::set<std::string_view> hosts;
  const KeptWaiting waits(attempt);
  for (const Process* process : attempt.processes) {
    if (!process->host.empty()) hosts.insert(process->host);
    if (const Micros kept_waiting = waits.By(*process); process->rank && kept_waiting > 0) {
      overview.waited_for.push_back({attempt.job, attempt.number, *process->rank, process->host,
                                     kept_waiting, JobLabel(attempt)});
    }
  }
  if (hosts.size() > 1) overview.attempts_on_several_hosts.insert(attempt.serial);
}

}  // namespace

void TrafficCounter::OnEnter(const Sequence& sequence, uint64_t, const EnteredCall& entered) {
  const CallSpec& spec = *entered.call.spec;
  const Group* group = sequence.channel->group;
  if (last_.group != group || last_.use_hash != spec.use_hash) {
    last_ = {group, spec.use_hash, &groups_[group], &UseOf(spec).traffic};
  }
  const Overview::Traffic traffic{1, BytesOf(spec)};
  Add(*last_.of_group, traffic);
  Add(*last_.of_site, traffic);
}

Overview::SiteUse& TrafficCounter::UseOf(const CallSpec& spec) {
  if (const auto known = sites_.find(spec.use_hash); known != sites_.end()) return known->second;
  const std::string operation = OperationOf(spec);
  const Frame* frame = sites_.size() < kMaxSites ? spec.site->cited() : nullptr;
  return sites_
      .try_emplace(frame == nullptr ? Mix(0, operation) : spec.use_hash,
                   Overview::SiteUse{frame == nullptr ? CodeLine{} : CodeOf(*frame), operation})
      .first->second;
}

Overview TrafficCounter::Conclude(const Model& model) const {
  Overview overview{.sites = MergeByLine(sites_)};
  std::set<std::string_view> jobs;
  for (const Attempt& attempt : model.attempts) {
    if (attempt.processes.empty()) continue;
    jobs.insert(attempt.job);
    if (!attempt.name.scheduler_id.empty()) overview.scheduled_job = JobLabel(attempt);
    AddRanks(overview, attempt);
    const auto add = [&](const Group& group) {
      const auto used = groups_.find(&group);
      if (used == groups_.end()) return;
      overview.groups.push_back({attempt.job, attempt.number, ShortName(GroupRef(group)),
                                 std::string(group.backend->name), MembersOf(group), used->second,
                                 LabelOf(GroupRef(group)), JobLabel(attempt)});
    };
    std::ranges::for_each(attempt.groups, add);
    std::ranges::for_each(attempt.released_groups, add);
  }
  overview.has_several_jobs = jobs.size() > 1;
  if (overview.has_several_jobs) overview.scheduled_job.clear();
  PutBusiestFirst(overview.groups);
  PutBusiestFirst(overview.sites);
  std::ranges::stable_sort(overview.waited_for, {}, [](const Overview::Latecomer& late) {
    return std::pair(-late.kept_waiting, late.rank);
  });
  return overview;
}

}  // namespace lockstep
