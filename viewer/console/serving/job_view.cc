#include "viewer/console/serving/job_view.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <tuple>

#include "collector/wording/names.h"
#include "collector/wording/phrases.h"
#include "viewer/console/serving/brief.h"

namespace lockstep::console {
namespace {

using Entry = RankStates::Entry;

constexpr size_t kMaxHosts = 16'384;
constexpr size_t kMaxRanks = 65'536;
constexpr size_t kMaxGroups = 256;
constexpr size_t kMaxLaggards = 16;
constexpr size_t kProcessesPerLeastMember = 512;
constexpr Micros kRateWindow = 5 * kSecond;
constexpr Micros kReadingInterval = 500 * kMillisecond;

struct HostRanks {
  std::string_view name;
  std::vector<const Entry*> ranks;
  wire::RankState worst = wire::ENDED;
};

std::vector<HostRanks> ByHost(const RankStates& states) {
  std::vector<HostRanks> hosts;
  std::unordered_map<std::string_view, size_t> indices;
  size_t index = 0;
  for (const Entry& entry : states.ranks) {
    const std::string_view name = entry.process ? entry.process->host : std::string_view();
    if (hosts.empty() || hosts[index].name != name) {
      index = indices.try_emplace(name, hosts.size()).first->second;
      if (index == hosts.size()) hosts.push_back({name});
    }
    hosts[index].ranks.push_back(&entry);
    hosts[index].worst = std::max(hosts[index].worst, entry.state);
  }
  return hosts;
}

Micros SilenceOf(const HostRanks& host, Micros now) {
  std::optional<Micros> heard_at;
  for (const Entry* entry : host.ranks) {
    if (entry->process == nullptr || entry->process->end) continue;
    if (!entry->process->IsSilent(now)) return 0;
    heard_at = std::max(heard_at.value_or(0), entry->process->heard_at);
  }
  return now - heard_at.value_or(now);
}

void AddHosts(wire::JobView& view, const RankStates& states, Micros now) {
  std::vector<HostRanks> hosts = ByHost(states);
  if (hosts.size() > kMaxHosts || states.ranks.size() > kMaxRanks) {
    std::ranges::stable_sort(hosts, std::greater(), [](const HostRanks& host) {
      return std::pair(!host.name.empty(), host.worst);
    });
  }
  size_t room = kMaxRanks;
  for (const HostRanks& host : std::span(hosts).first(std::min(hosts.size(), kMaxHosts))) {
    if (room == 0) break;
    wire::JobView::Host& shown = *view.add_hosts();
    shown.set_name(Brief(host.name, kNameBytes));
    shown.set_silent_us(SilenceOf(host, now));
    for (const Entry* entry : std::span(host.ranks).first(std::min(host.ranks.size(), room))) {
      shown.add_ranks(entry->rank);
      shown.add_states(entry->state);
    }
    room -= shown.ranks_size();
  }
  view.set_hosts_left_out(hosts.size() - view.hosts_size());
}

std::string NameMembers(const Group& group) {
  constexpr size_t kLongestList = 20;
  if (group.declared_members.empty()) return Count(group.members.size(), "rank");
  const Ranks members = Sorted(group.declared_members);
  const std::string list = NameRanks(members);
  if (list.size() <= kLongestList || members.size() < 4) return list;
  return "ranks " + std::to_string(members[0]) + "," + std::to_string(members[1]) + ".." +
         std::to_string(members.back());
}

void AddGroups(wire::JobView& view, const Attempt& attempt, const RankStates& states,
               const RateMeter* rates) {
  struct Listed {
    const Group* group;
    const RankStates::GroupWait* wait;
    std::tuple<Micros, ptrdiff_t, uint32_t> order;
  };
  std::vector<Listed> listed;
  for (const Group& group : attempt.groups) {
    const auto found = states.waits.find(&group);
    const RankStates::GroupWait* wait = found == states.waits.end() ? nullptr : &found->second;
    if (wait == nullptr && group.channels.empty()) continue;
    // Whole seconds, so that groups which stopped together do not swap places all the time.
    const Micros waited_s = wait == nullptr ? 0 : wait->longest / kSecond;
    listed.push_back({&group, wait, {-waited_s, -std::ssize(group.members), group.serial}});
  }
  const size_t count = std::min(listed.size(), kMaxGroups);
  std::ranges::partial_sort(listed, listed.begin() + count, {}, &Listed::order);
  view.set_groups_left_out(listed.size() - count);
  view.set_rates_are_means(rates == nullptr);
  for (const auto& [group, wait, order] : std::span(listed).first(count)) {
    wire::JobView::Group& shown = *view.add_groups();
    shown.set_name(LabelOf(GroupRef(*group)));
    shown.set_members(NameMembers(*group));
    shown.set_calls(CallsOf(*group));
    if (const Micros lasted = attempt.active_at - group->began_at; rates == nullptr && lasted > 0) {
      shown.set_calls_per_second(static_cast<double>(shown.calls()) * kSecond /
                                 static_cast<double>(lasted));
    } else if (const auto rate = rates ? rates->RateOf(*group) : std::nullopt) {
      const bool is_stuck = wait != nullptr && wait->waiting == group->members.size();
      shown.set_calls_per_second(is_stuck ? 0 : *rate);
    }
    if (wait == nullptr) continue;
    shown.set_waiting(wait->waiting);
    shown.set_wait_us(wait->longest);
    if (!wait->awaited.empty()) shown.set_awaited(NameRanks(Sorted(wait->awaited)));
  }
}

void AddLaggards(wire::JobView& view, const KeptWaiting& waits, const RankStates& states) {
  struct Laggard {
    Micros now_us;
    Micros total_us;
    const Entry* entry;
  };
  std::vector<Laggard> laggards;
  for (const Entry& entry : states.ranks) {
    const Micros total = entry.awaited_for + (entry.process ? waits.By(*entry.process) : 0);
    if (total >= kMillisecond) laggards.push_back({entry.awaited_for, total, &entry});
  }
  const size_t count = std::min(laggards.size(), kMaxLaggards);
  std::ranges::partial_sort(laggards, laggards.begin() + count, {}, [](const Laggard& laggard) {
    return std::tuple(-laggard.now_us, -laggard.total_us, laggard.entry->rank);
  });
  for (const auto& [now_us, total_us, entry] : std::span(laggards).first(count)) {
    wire::JobView::Laggard& shown = *view.add_laggards();
    shown.set_rank(entry->rank);
    if (entry->process != nullptr) shown.set_host(Brief(entry->process->host, kNameBytes));
    shown.set_total_us(total_us);
    shown.set_now_us(now_us);
  }
}

}  // namespace

uint64_t CallsOf(const Group& group) {
  uint64_t calls = 0;
  const Process* process = group.members.front().process;
  const uint64_t deferred_steps = process == nullptr ? 0 : process->attempt->routine.steps;
  for (const auto& [key, channel] : group.channels)
    calls += channel.furthest + deferred_steps * channel.routine.calls;
  return calls;
}

void RateMeter::Update(const Attempt& attempt, Micros now) {
  if (!readings_.empty() && now - readings_.back().at < kReadingInterval) return;
  // A very large job is read less often than once in a window.
  while (!readings_.empty() &&
         now - readings_.front().at > (readings_.size() > 1 ? 1 : 4) * kRateWindow)
    readings_.pop_front();
  Reading& reading = readings_.emplace_back(Reading{now});
  // A very large job has too many small groups to count the calls of, and few of them are shown.
  const size_t least_members = attempt.processes.size() / kProcessesPerLeastMember;
  for (const Group& group : attempt.groups) {
    if (group.members.size() >= least_members) reading.calls[group.serial] = CallsOf(group);
  }
}

std::optional<double> RateMeter::RateOf(const Group& group) const {
  if (readings_.size() < 2 || !readings_.back().calls.contains(group.serial)) return std::nullopt;
  const auto calls = [&](const Reading& reading) {
    const auto found = reading.calls.find(group.serial);
    return found == reading.calls.end() ? 0 : static_cast<double>(found->second);
  };
  return (calls(readings_.back()) - calls(readings_.front())) * kSecond /
         static_cast<double>(readings_.back().at - readings_.front().at);
}

void AddSlowdowns(wire::JobView& view, const Attempt& attempt, const Report& report) {
  constexpr int kMaxSlowdowns = 2;
  for (const Slowdown& slowdown : report.slowdowns) {
    if (slowdown.attempt_serial != attempt.serial || view.slowdowns_size() == kMaxSlowdowns)
      continue;
    wire::JobView::Slowdown& shown = *view.add_slowdowns();
    shown.set_summary(Brief(slowdown.summary, kParagraphBytes));
    if (slowdown.sites.empty()) continue;
    shown.set_where(Brief(Where(slowdown.sites[0].code), kNameBytes));
    shown.set_source(Brief(slowdown.sites[0].code.source, kParagraphBytes));
  }
}

wire::JobView ViewJob(const Attempt& attempt, const RankStates& states, const RateMeter* rates,
                      Micros now) {
  wire::JobView view;
  view.mutable_counts()->Add(states.counts.begin(), states.counts.end());
  AddHosts(view, states, now);
  AddGroups(view, attempt, states, rates);
  AddLaggards(view, KeptWaiting(attempt), states);
  return view;
}

}  // namespace lockstep::console
