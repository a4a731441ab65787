#include "proto/stream_state.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

namespace lockstep {
namespace {

constexpr size_t kClosedGroupsKept = 64;
constexpr int kMaxPositionsInStanding = 1024;

std::optional<uint32_t> GroupOf(const pb::Record& record) {
  switch (record.body_case()) {
    case pb::Record::kGroup:
      return record.group().id();
    case pb::Record::kJoin:
      return record.join().group();
    case pb::Record::kClose:
      return record.close().group();
    case pb::Record::kCloseEnd:
      return record.close_end().group();
    default:
      return std::nullopt;
  }
}

// These matter only for a while, so they are repeated but start no chapter.
bool IsPassing(const pb::Record& record) {
  return record.has_group_alias() || record.has_signal_sent() || record.has_close_end();
}

bool TakesCalls(const pb::Group& group) {
  return group.backend() == pb::Group::NCCL || group.backend() == pb::Group::GLOO;
}

}  // namespace

pb::Record PositionRecord(const pb::Channel& channel, uint64_t next) {
  pb::Record record;
  *record.mutable_position()->mutable_channel() = channel;
  record.mutable_position()->set_next(next);
  return record;
}

pb::Record StreamState::PositionOf(const ChannelKey& key, uint64_t next) {
  pb::Channel channel;
  channel.set_group(std::get<0>(key));
  channel.set_type(static_cast<pb::Channel::Type>(std::get<1>(key)));
  channel.set_peer(std::get<2>(key));
  channel.set_tag(std::get<3>(key));
  return PositionRecord(channel, next);
}

StreamState::Channel& StreamState::ChannelOf(const pb::Channel& channel) {
  return channels_[{channel.group(), channel.type(), channel.peer(), channel.tag()}];
}

void StreamState::Remember(const pb::Record& record, uint64_t batch) {
  switch (record.body_case()) {
    case pb::Record::kGap:
      had_gap_ = true;
      for (auto& [key, channel] : channels_) channel.known = false;
      return;
    case pb::Record::kPosition:
      ChannelOf(record.position().channel()) = {record.position().next(), true};
      return;
    case pb::Record::kJoin:
      return facts_.push_back({record});
    case pb::Record::kJoinEnd:
      std::erase_if(facts_, [&](const Fact& old) {
        return old.record.has_join() && old.record.join().group() == record.join_end().group();
      });
      return;
    case pb::Record::kClose:
      RememberClose(record, batch);
      break;
    case pb::Record::kCloseEnd:
      // From now on the Close is restated as one that blocks no thread.
      for (Fact& old : facts_) {
        if (old.record.has_close() && GroupOf(old.record) == GroupOf(record)) {
          old.record.mutable_close()->clear_thread();
        }
      }
      facts_.push_back({record, Repetition(batch)});
      break;
    case pb::Record::kIdentity:
    case pb::Record::kRunState:
    case pb::Record::kCurrentTest:
    case pb::Record::kHostEvidence:
    case pb::Record::kException:
      if (const auto old = std::ranges::find(
              facts_, record.body_case(), [](const Fact& fact) { return fact.record.body_case(); });
          old != facts_.end()) {
        *old = {record, Repetition(batch)};
        break;
      }
      [[fallthrough]];
    case pb::Record::kGroup:
    case pb::Record::kGroupAlias:
    case pb::Record::kDeviceFault:
    case pb::Record::kSignalSent:
    case pb::Record::kLimitation:
    case pb::Record::kUnseen:
      facts_.push_back({record, Repetition(batch)});
      break;
    default:
      return;
  }
  has_repetitions_ = true;
}

// A group keeps only its newest Close, since a repeated CloseEnd would seem to end that one.
void StreamState::RememberClose(const pb::Record& record, uint64_t batch) {
  Fact newest{record, Repetition(batch)};
  std::erase_if(facts_, [&](const Fact& old) {
    const bool is_replaced = (old.record.has_close() || old.record.has_close_end()) &&
                             GroupOf(old.record) == GroupOf(record);
    if (is_replaced && old.record.close().aborted())
      newest.record.mutable_close()->set_aborted(true);
    return is_replaced;
  });
  facts_.push_back(std::move(newest));
}

std::vector<pb::Record> StreamState::StartChapter() {
  ForgetClosedGroups();
  std::vector<pb::Record> records;
  // Groups, then positions, then the rest: a Close says where the process stopped calling.
  for (const Fact& fact : facts_) {
    if (!fact.record.has_close() && !IsPassing(fact.record)) records.push_back(fact.record);
  }
  if (std::ranges::any_of(channels_, [](const auto& entry) { return !entry.second.known; })) {
    records.emplace_back().mutable_gap();
  }
  for (const auto& [key, channel] : channels_) {
    if (channel.known && channel.next > 0) records.push_back(PositionOf(key, channel.next));
  }
  for (const Fact& fact : facts_) {
    if (fact.record.has_close()) records.push_back(fact.record);
  }
  return records;
}

void StreamState::Repeat(uint64_t batch, pb::Recap& recap) {
  if (!has_repetitions_) return;
  has_repetitions_ = false;
  for (Fact& fact : facts_) {
    if (fact.repetition.Take(batch)) *recap.add_records() = fact.record;
    has_repetitions_ |= !fact.repetition.IsOver();
  }
  std::erase_if(
      facts_, [](const Fact& fact) { return IsPassing(fact.record) && fact.repetition.IsOver(); });
}

pb::Recap StreamState::Standing() const {
  pb::Recap standing;
  for (const auto& [key, channel] : channels_) {
    if (standing.records_size() == kMaxPositionsInStanding) break;
    if (channel.known && std::get<1>(key) != pb::Channel::UNMATCHED) {
      *standing.add_records() = PositionOf(key, channel.next);
    }
  }
  for (const Fact& fact : facts_) {
    const pb::Record& record = fact.record;
    if (record.has_join()) *standing.add_records() = record;
    if (!record.has_group() || !TakesCalls(record.group()) || had_gap_) continue;
    const ChannelKey collectives{record.group().id(), pb::Channel::COLLECTIVE, 0, 0};
    if (!channels_.contains(collectives)) *standing.add_records() = PositionOf(collectives, 0);
  }
  return standing;
}

void StreamState::ForgetClosedGroups() {
  std::vector<uint32_t> closed;
  for (const Fact& fact : facts_) {
    const pb::Close& close = fact.record.close();
    if (fact.record.has_close() && !close.has_thread()) closed.push_back(close.group());
  }
  if (closed.size() <= kClosedGroupsKept) return;
  const std::set<uint32_t> forgotten(closed.begin(), closed.end() - kClosedGroupsKept);
  std::erase_if(facts_, [&](const Fact& fact) {
    const std::optional<uint32_t> group = GroupOf(fact.record);
    return group && forgotten.contains(*group);
  });
  std::erase_if(channels_,
                [&](const auto& entry) { return forgotten.contains(std::get<0>(entry.first)); });
}

}  // namespace lockstep
