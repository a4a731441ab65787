#include "collector/sources/stream_reader.h"

#include <algorithm>
#include <utility>

#include "collector/model/call_observer.h"
#include "collector/model/roster.h"
#include "collector/sources/definitions.h"

namespace lockstep {
namespace {

constexpr size_t kMaxLimitations = 32;
constexpr size_t kProcessesInCache = 64;
constexpr size_t kMostKindsPrefetched = 24;

// Keeps sums and differences of a peer's times from overflowing.
Micros Time(uint64_t time_us) { return static_cast<Micros>(time_us & ((uint64_t{1} << 60) - 1)); }

Process::Identity IdentityOf(const pb::Identity& identity) {
  return {identity.has_rank() ? std::optional(identity.rank()) : std::nullopt,
          identity.world_size(),
          identity.source(),
          identity.job(),
          identity.restart_count(),
          identity.torch_version()};
}

Backend BackendOf(pb::Group::Backend backend) {
  switch (backend) {
    case pb::Group::GLOO:
      return Backend::kGloo;
    case pb::Group::TORCH_NCCL:
      return Backend::kTorchNccl;
    case pb::Group::RENDEZVOUS:
      return Backend::kRendezvous;
    default:
      return Backend::kNccl;
  }
}

}  // namespace

StreamDecoder::Result StreamReader::Read(const pb::Batch& batch) {
  // Nothing follows an end.
  if (process_ != nullptr && process_->end) return StreamDecoder::Result::kRepeated;
  if (process_ != nullptr && model_.live_processes > kProcessesInCache) {
    PrefetchBytes(kinds_.data(), std::min(kinds_.size(), kMostKindsPrefetched) * sizeof(Kind));
    Prefetch(*process_);
  }
  const StreamDecoder::Result result = decoder_.Read(batch, *this);
  if (result == StreamDecoder::Result::kMalformed) OnGap(0);
  if (result == StreamDecoder::Result::kRead) {
    if (!process_->end) process_->now_us = Time(batch.time_us());
    process_->completion_lag_us = Time(batch.completion_lag_us());
    process_->heard_at = model_.now;
    if (process_->end) ForgetDefinitions();
    // A launcher's records bear on its ranks' attempt.
    if (process_->attempt != nullptr) {
      process_->attempt->active_at = model_.now;
    } else if (process_->has_ranked_child && batch.records_size() > 0) {
      for (Attempt& attempt : model_.attempts) attempt.active_at = model_.now;
    }
  }
  return result;
}

void StreamReader::OnChapter(const pb::Process& process, bool resumed) {
  ForgetDefinitions();
  if (process_ != nullptr) {
    if (resumed) OnGap(0);
    return;
  }
  process_ = &model_.processes.emplace_back();
  process_->id = process_id_;
  process_->host = process.host();
  process_->pid = process.pid();
  process_->ancestors.assign(process.ancestors().begin(), process.ancestors().end());
  process_->started_unix_us = Time(process.started_at_us());
  process_->command = process.command();
  process_->missed_start = resumed;
  AddProcess(model_, *process_);
}

void StreamReader::OnRecord(const pb::Record& record) {
  const Micros time_us = Time(record.time_us());
  switch (record.body_case()) {
    case pb::Record::kFrame:
      return frames_.push_back(InternFrame(model_, record.frame()));
    case pb::Record::kSite: {
      std::vector<Interned<Frame>> frames;
      for (const uint32_t frame : record.site().frames()) frames.push_back(frames_[frame]);
      return sites_.push_back(InternSite(model_, std::move(frames)));
    }
    case pb::Record::kCallKind:
      return OnCallKind(record.call_kind());
    case pb::Record::kPosition:
      if (Track* track = TrackOn(record.position().channel())) {
        MoveTo(*track, Time(record.position().next()));
      }
      return;
    case pb::Record::kIdentity:
      return Identify(model_, *process_, IdentityOf(record.identity()));
    case pb::Record::kGroup:
      return OnGroup(record.group());
    case pb::Record::kGroupAlias:
      if (process_->attempt != nullptr) {
        process_->attempt->key_aliases[record.group_alias().key()] = record.group_alias().same_as();
      }
      return;
    case pb::Record::kJoin:
      return OnJoin(record.join(), time_us);
    case pb::Record::kJoinEnd:
      return OnJoinEnd(record.join_end(), time_us);
    case pb::Record::kClose:
      return OnClose(record.close());
    case pb::Record::kBlocked:
      return OnBlocked(record.blocked());
    case pb::Record::kAbandon:
      return OnAbandon(record.abandon(), time_us);
    case pb::Record::kGap:
      return OnGap(record.gap().calls());
    case pb::Record::kStacks:
      return OnStacks(record.stacks());
    case pb::Record::kRunState:
      process_->stopped = record.run_state().stopped();
      process_->resumed_us = time_us;
      return;
    case pb::Record::kException:
      return OnException(record.exception(), time_us);
    case pb::Record::kSignalSent:
      return OnSignalSent(record.signal_sent(), time_us);
    case pb::Record::kEnd:
      return OnEnd(record.end(), time_us);
    case pb::Record::kLimitation:
      if (model_.limitations.size() < kMaxLimitations) {
        model_.limitations.insert(record.limitation().text());
      }
      return;
    default:
      return;  // From a newer sender.
  }
}

void StreamReader::OnEnter(uint32_t id, uint64_t sequence, uint64_t time_us,
                           std::span<const int64_t> integers) {
  ++model_.calls;
  Kind& kind = kinds_[id];
  if (kind.track == nullptr) return;
  EnteredCall& entered = kind.prototype;
  entered.sequence = sequence;
  entered.time_us = Time(time_us);
  for (size_t i = 0; i < std::min(integers.size(), kMaxCounters); ++i) {
    entered.call.counters[i] = std::in_range<int32_t>(integers[i]) ? integers[i] : Call::kTooLarge;
  }
  Enter(*kind.track, entered, model_.now);
  if (model_.observer != nullptr)
    model_.observer->OnEnter(*kind.track, kind.track->next - 1, entered);
}

void StreamReader::OnFinish(uint64_t sequence, uint64_t time_us) {
  Finish(*process_, sequence, Time(time_us));
  if (model_.observer != nullptr) model_.observer->OnFinish(*process_, sequence, Time(time_us));
}

void StreamReader::OnCallKind(const pb::CallKind& kind) {
  kinds_.push_back({TrackOn(kind.channel()),
                    {.call = {InternSpec(model_, kind, sites_[kind.site()])},
                     .thread = kind.thread(),
                     .stream = kind.stream(),
                     .launched_with_previous = kind.launched_with_previous(),
                     .observed = kind.completion() == pb::CallKind::OBSERVED}});
}

void StreamReader::OnGroup(const pb::Group& group) {
  if (seats_.contains(group.id())) return;
  Seat* seat = TakeSeat(model_, *process_,
                        {.backend = BackendOf(group.backend()),
                         .key = {group.key(), group.generation()},
                         .name = group.name(),
                         .rank = group.rank(),
                         .size = group.size(),
                         .whole_world = group.whole_world(),
                         .members = {group.members().begin(), group.members().end()},
                         .parent = group.has_parent() ? SeatIn(group.parent()) : nullptr,
                         .timeout = Time(group.timeout_ms() * kMillisecond),
                         .ambiguous = group.ambiguous()});
  seats_[group.id()] = seat;
  if (seat == nullptr) return;
  if (group.has_stack()) seat->made_at = InternStack(model_, group.stack());
  // Only PyTorch's NCCL groups put off joining, and not those that wrap a communicator that was
  // just split off. A restated one may have joined long ago.
  const bool wraps_split = std::exchange(last_group_was_split_, group.has_parent());
  seat->began_joining =
      group.backend() != pb::Group::TORCH_NCCL || wraps_split || process_->missed_start;
}

void StreamReader::OnJoin(const pb::Join& join, Micros time_us) {
  Seat* seat = SeatIn(join.group());
  if (seat == nullptr) return;
  PendingJoin pending{seat, std::nullopt, join.thread(), InternStack(model_, join.stack()),
                      time_us};
  if (join.has_peer() && join.peer() < seat->group->seats.size()) pending.peer = join.peer();
  seat->began_joining |= !pending.peer;
  if (!seat->made_at.site) seat->made_at = pending.stack;
  process_->threads |= ThreadBit(join.thread());
  process_->stacks.clear();
  std::erase_if(process_->joins, [&](const PendingJoin& old) { return old.seat == seat; });
  process_->joins.push_back(std::move(pending));
}

void StreamReader::OnJoinEnd(const pb::JoinEnd& end, Micros time_us) {
  const auto join = std::ranges::find(process_->joins, SeatIn(end.group()), &PendingJoin::seat);
  if (join == process_->joins.end()) return;
  if (end.failed()) {
    join->failed_us = time_us;
    process_->failure_seen_at = model_.now;
    return;
  }

  process_->joins.erase(join);
}

void StreamReader::OnClose(const pb::Close& close) {
  Seat* seat = SeatIn(close.group());
  if (seat == nullptr) return;
  if (seat->closed) {
    seat->closed->aborted |= close.aborted();
    return;
  }
  seat->closed = {close.aborted(), InternStack(model_, close.stack()), model_.now};
  if (seat->group->closed++ == 0) process_->attempt->closing.push_back(seat->group);
}

void StreamReader::OnBlocked(const pb::Blocked& blocked) {
  const auto call = FindPending(*process_, blocked.sequence());
  if (call == process_->pending.end()) return;
  const ThreadSet thread = ThreadBit(blocked.thread());
  call->blocks = blocked.released() ? call->blocks & ~thread : call->blocks | thread;
}

void StreamReader::OnAbandon(const pb::Abandon& abandon, Micros time_us) {
  const auto call = FindPending(*process_, abandon.sequence());
  if (call == process_->pending.end()) {
    // Its entry may have been lost, but what follows is still a victim's end.
    if (abandon.reason() == pb::Abandon::FAILED && (process_->gaps > 0 || process_->missed_start))
      process_->failure_seen_at = model_.now;
    return;
  }
  if (abandon.reason() == pb::Abandon::FAILED) {
    call->failed_us = time_us;
    process_->failure_seen_at = model_.now;
  } else if (abandon.reason() == pb::Abandon::REJECTED) {
    call->track->channel->unchecked = true;
    process_->pending.erase(call);
  } else {
    call->observed = false;
    call->track->unobserved_before = std::max(call->track->unobserved_before, call->position + 1);
  }
}

void StreamReader::OnGap(uint64_t calls) {
  ++process_->gaps;
  process_->lost_calls += calls;
  process_->pending.clear();
  process_->recent.clear();
  process_->joins.clear();
  process_->last_launch = {};
}

void StreamReader::OnStacks(const pb::Stacks& stacks) {
  process_->stacks.clear();
  for (const pb::Stacks::Thread& thread : stacks.threads()) {
    process_->stacks.push_back(
        {thread.main(), thread.activity(), InternStack(model_, thread.stack())});
  }
}

void StreamReader::OnException(const pb::Exception& exception, Micros time_us) {
  if (process_->exception) return;
  NoteGoing();
  process_->exception = {exception.type(),
                         exception.message(),
                         InternStack(model_, exception.stack()),
                         InternStack(model_, exception.last_backward()),
                         exception.calls_in_last_backward(),
                         time_us,
                         model_.now};
}

void StreamReader::OnSignalSent(const pb::SignalSent& signal, Micros time_us) {
  const auto target = model_.by_host_and_pid.find({process_->host, signal.pid()});
  if (target == model_.by_host_and_pid.end() || target->second == process_ ||
      !IsOutsideSignal(signal.signal())) {
    return;
  }
  // The first request to end explains what follows, not the SIGKILL that enforces it.
  const Micros unix_us = process_->started_unix_us + time_us;
  std::optional<Process::Signalled>& signalled = target->second->signalled;
  if (!signalled || IsNotice(signalled->signal) || unix_us - signalled->unix_us > kSignalLasts) {
    signalled = {signal.signal(), unix_us};
  }
  if (target->second->attempt != nullptr) target->second->attempt->active_at = model_.now;
}

void StreamReader::OnEnd(const pb::End& end, Micros time_us) {
  if (process_->end) return;
  NoteGoing();
  process_->end = {end.has_exit_code() ? std::optional(end.exit_code()) : std::nullopt,
                   end.has_signal() ? std::optional(end.signal()) : std::nullopt, time_us,
                   model_.now};
  process_->now_us = time_us;
  --model_.live_processes;
  if (process_->joined()) ++process_->attempt->ended;
}

Seat* StreamReader::SeatIn(uint32_t group) const {
  const auto found = seats_.find(group);
  return found == seats_.end() ? nullptr : found->second;
}

Track* StreamReader::TrackOn(const pb::Channel& channel) const {
  Seat* seat = SeatIn(channel.group());
  if (seat == nullptr) return nullptr;
  switch (channel.type()) {
    case pb::Channel::COLLECTIVE:
      return &CollectiveTrack(*seat, Channel::Type::kCollective);
    case pb::Channel::CONTROL:
      return &CollectiveTrack(*seat, Channel::Type::kControl);
    case pb::Channel::SEND:
    case pb::Channel::RECEIVE:
      if (std::cmp_greater_equal(channel.peer(), seat->group->seats.size())) return nullptr;
      // A receive from anyone is filed as one from itself, where it can be waited in but not
      // matched.
      seat->receives_from_anyone |= channel.peer() < 0;
      return &PairTrack(*seat, channel.type() == pb::Channel::SEND,
                        channel.peer() < 0 ? seat->rank : channel.peer(), channel.tag());
    default:
      return nullptr;
  }
}

void StreamReader::ForgetDefinitions() {
  frames_ = {};
  sites_ = {};
  kinds_ = {};
}

void StreamReader::NoteGoing() {
  if (!process_->IsGone() && process_->attempt != nullptr) {
    process_->attempt->gone.push_back(process_);
  }
}

}  // namespace lockstep
