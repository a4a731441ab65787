#include "collector/sources/traces/clocks.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <tuple>

namespace lockstep {
namespace {

// Less than this is the time that a group takes to form, and less than any check allows for.
constexpr Micros kSmallestLead = 2 * kSecond;
constexpr int kBlocksBeforeFirstGroup = 1024;

struct FirstGroup {
  std::string host;
  std::string job;
  pb::Group group;
  std::optional<Micros> formed_at;
};

FirstGroup ReadFirstGroup(TraceStream stream) {
  constexpr uint64_t kLatest = uint64_t{1} << 60;
  FirstGroup first;
  std::map<uint32_t, pb::Group> groups;
  uint64_t started_us = 0;
  pb::Batch batch;
  for (int blocks = 0; blocks < kBlocksBeforeFirstGroup && stream.Advance(); ++blocks) {
    for (const std::string& bytes : stream.block().batches()) {
      if (!batch.ParseFromString(bytes)) continue;
      if (batch.has_process()) {
        first.host = batch.process().host();
        started_us = batch.process().started_at_us();
      }
      for (const pb::Record& record : batch.records()) {
        if (record.has_steps()) return first;
        if (record.has_identity()) first.job = record.identity().job();
        // A rank may leave the store before the others have reached it, and its peer before the
        // rest.
        if (record.has_group() && record.group().backend() != pb::Group::RENDEZVOUS)
          groups[record.group().id()] = record.group();
        if (record.has_join() && record.join().has_peer()) groups.erase(record.join().group());
        if (!record.has_join_end() || record.join_end().failed() || started_us == 0) continue;
        const auto group = groups.find(record.join_end().group());
        if (group == groups.end() || group->second.size() < 2) continue;
        first.group = group->second;
        first.formed_at = static_cast<Micros>(std::min(started_us + record.time_us(), kLatest));
        return first;
      }
    }
  }
  return first;
}

// A restart or a later job may use a key again. The earliest times then belong together only if
// every member has come equally often, on one host.
bool IsOneMeeting(const std::map<uint32_t, std::vector<const FirstGroup*>>& members) {
  return std::ranges::all_of(members, [&](const auto& member) {
    const auto& visits = member.second;
    return visits.size() == members.begin()->second.size() &&
           std::ranges::count(visits, visits.front()->host, &FirstGroup::host) ==
               std::ssize(visits);
  });
}

Micros EarliestOf(const std::vector<const FirstGroup*>& visits) {
  return *std::ranges::min(visits, {}, &FirstGroup::formed_at)->formed_at;
}

}  // namespace

std::map<const TraceStream*, Micros> MeasureClockLeads(const std::vector<TraceStream*>& senders) {
  const google::protobuf::LogSilencer the_engine_counts_malformed_batches;
  std::vector<FirstGroup> firsts;
  for (const TraceStream* stream : senders) firsts.push_back(ReadFirstGroup(*stream));

  using MeetingKey = std::tuple<std::string, uint64_t, uint32_t>;
  std::map<MeetingKey, std::map<uint32_t, std::vector<const FirstGroup*>>> meetings;
  for (const FirstGroup& first : firsts) {
    if (!first.formed_at) continue;
    const pb::Group& group = first.group;
    meetings[{first.job, group.key(), group.generation()}][group.rank()].push_back(&first);
  }
  std::map<std::string, Micros> by_host;
  for (const auto& [key, members] : meetings) {
    if (!IsOneMeeting(members)) continue;
    const auto& reference = members.begin()->second;
    const Micros formed_at = EarliestOf(reference) - by_host[reference.front()->host];
    for (const auto& [rank, visits] : members)
      by_host.try_emplace(visits.front()->host, EarliestOf(visits) - formed_at);
  }
  std::map<const TraceStream*, Micros> leads;
  for (size_t index = 0; index < senders.size(); ++index) {
    const Micros lead = by_host[firsts[index].host];
    if (std::abs(lead) >= kSmallestLead) leads[senders[index]] = lead;
  }
  return leads;
}

}  // namespace lockstep
