// Facts about a process's calls.
#include <algorithm>

#include "collector/facts/balances.h"
#include "collector/facts/facts.h"
#include "collector/facts/launch_order.h"
#include "collector/facts/matching.h"
#include "collector/facts/pacing.h"
#include "collector/model/call_observer.h"

namespace lockstep {
namespace {

constexpr size_t kMaxPendingCalls = 16384;
constexpr size_t kMaxRecentCalls = 512;
constexpr size_t kBudgetOfPair = 4;  // Its two sequences, and a channel of their own.

}  // namespace

Channel* Facts::ChannelOf(Group& group, Channel::Type type, Rank sender, Rank receiver,
                          int32_t tag) {
  const std::tuple key(type, sender, receiver, tag);
  if (const auto known = group.channels.find(key); known != group.channels.end())
    return &known->second;
  const bool is_pair = type == Channel::Type::kPair;
  if (!model_.Afford(*process_.attempt, group, is_pair ? kBudgetOfPair : group.members.size()))
    return nullptr;
  Channel& channel = group.channels[key];
  channel.id = uint64_t{group.serial} << 32 | group.channels.size();
  channel.group = &group;
  channel.type = type;
  channel.sequences = std::vector<Sequence>(is_pair ? 2 : group.members.size());
  for (Rank i = 0; i < channel.sequences.size(); ++i) {
    Sequence& sequence = channel.sequences[i];
    sequence.channel = &channel;
    sequence.member = &group.members[!is_pair ? i : i == Channel::kSender ? sender : receiver];
    sequence.member->sequences.push_back(&sequence);
  }
  return &channel;
}

Sequence* Facts::Collectives(Member& member, Channel::Type type) {
  Channel* channel = ChannelOf(*member.group, type, 0, 0, 0);
  return channel == nullptr ? nullptr : &channel->sequences[member.rank];
}

// A receive from anyone is filed as one from itself, where it can be waited in but not matched.
Sequence* Facts::Messages(Member& member, bool sends, std::optional<Rank> peer, int32_t tag) {
  member.receives_from_anyone |= !peer;
  const Rank other = peer.value_or(member.rank);
  Channel* channel = ChannelOf(*member.group, Channel::Type::kPair, sends ? member.rank : other,
                               sends ? other : member.rank, tag);
  return channel == nullptr ? nullptr
                            : &channel->sequences[sends ? Channel::kSender : Channel::kReceiver];
}

void Facts::MarkUnsettled(Channel& channel) {
  if (std::exchange(channel.is_unsettled, true)) return;
  Attempt& attempt = *process_.attempt;
  (channel.type == Channel::Type::kPair ? attempt.unsettled_pairs : attempt.unsettled)
      .push_back(&channel);
}

void Facts::HasMade(Sequence& sequence, CallCount count) {
  sequence.is_lower_bound = count.bound == CallCount::Bound::kAtLeast;
  if (sequence.is_lower_bound) count.calls = std::max(count.calls, sequence.next);
  if (count.calls < sequence.next) CannotNumber(sequence);
  if (!count.have_finished && (!sequence.IsExact() || count.calls != sequence.next))
    sequence.unseen_before = count.calls;
  sequence.next = count.calls;
  sequence.gaps_before = process_.gaps;
  sequence.channel->furthest = std::max(sequence.channel->furthest, count.calls);
  sequence.channel->settled = std::min(sequence.channel->settled, count.calls);
  MarkUnsettled(*sequence.channel);
}

void Facts::CannotNumber(Sequence& sequence) {
  StopChecking(*sequence.channel, Unchecked::kRenumbered);
}

// Inlined, since a large job's collector spends most of its time here.
[[gnu::always_inline]] inline Arrivals* Facts::Place(Sequence& sequence,
                                                     const EnteredCall& entered) {
  Attempt& attempt = *process_.attempt;
  Channel& channel = *sequence.channel;
  Process::LastLaunch& last = process_.last_launch;
  const CallSpec& spec = *entered.call.spec;
  const uint64_t position = sequence.next;
  const uint64_t launch = entered.launched_with_previous ? last.launch : entered.call_id;

  Arrivals* arrivals = FileIfAgreed(sequence, entered.call, launch);
  if (arrivals == nullptr) {
    Filing filing{.launch = launch, .now = model_.now};
    if (const uint64_t gap = channel.shared.GapTo(position); gap > 0)
      filing.is_out_of_reach =
          gap >= attempt.retention.ahead || !model_.Afford(attempt, *channel.group, gap);
    arrivals = File(sequence, entered.call, filing, attempt.retention);
  }
  if (!channel.is_unsettled) MarkUnsettled(channel);
  if (spec.counts_are_folded && arrivals != nullptr) ++arrivals->without_counts;
  const bool follows_launch = entered.stream != 0 && entered.stream != kUnknownStream &&
                              !entered.launched_with_previous && last.sequence != nullptr &&
                              last.sequence != &sequence && last.thread == entered.thread;
  const uint64_t displaced = follows_launch && arrivals != nullptr
                                 ? CompareOrder(last, sequence, entered.call, *arrivals, model_.now)
                                 : 0;
  last = {launch,   entered.thread,  entered.stream != 0 ? &sequence : nullptr,
          position, entered.time_us, displaced};

  if (!spec.counters.empty()) {
    if (!sequence.loop_watch) sequence.loop_watch = std::make_unique<LoopWatch>();
    if (sequence.loop_watch->See(position, entered.call))
      AddSlip(channel, {Slip::Type::kSkippedIteration, position, model_.now});
  }
  sequence.gaps_before = process_.gaps;
  if (sequence.stream != entered.stream)
    sequence.stream = sequence.stream == 0 ? entered.stream : Sequence::kSeveralStreams;
  if (std::exchange(sequence.thread, entered.thread) != entered.thread) {
    sequence.member->threads |= ThreadBit(entered.thread);
    process_.threads |= ThreadBit(entered.thread);
  }
  process_.recent.Slide(std::min(kMaxRecentCalls, attempt.retention.behind), entered.call.spec,
                        &sequence, entered.call_id);
  if (model_.has_tests)
    process_.call_times.Slide(attempt.retention.behind, channel.id, position, entered.time_us);
  if (!entered.observed) sequence.unobserved_before = position + 1;
  return arrivals;
}

void Facts::Enters(Sequence& sequence, const EnteredCall& entered) {
  ++model_.calls;
  process_.stacks.clear();
  Arrivals* arrivals = Place(sequence, entered);
  if (!entered.call.spec->signature.captured) {
    const bool is_paced = PaceEntry(process_, sequence, entered, arrivals, model_.now);
    AddPending(sequence, entered, process_.last_launch.launch);
    process_.pending.back().is_paced = is_paced;
  }
  if (model_.observer != nullptr) model_.observer->OnEnter(sequence, sequence.next - 1, entered);
}

void Facts::Passes(Sequence& sequence, const EnteredCall& entered, Micros duration) {
  ++model_.calls;
  process_.stacks.clear();
  Arrivals* arrivals = Place(sequence, entered);
  PacePassage(process_, sequence, entered, arrivals, duration, model_.now);
  if (process_.failure_seen_at) ForgetHandledFailures(process_.now_us + 1);
  if (model_.observer == nullptr) return;
  model_.observer->OnEnter(sequence, sequence.next - 1, entered);
  model_.observer->OnFinish(process_, entered.call_id, entered.time_us + duration);
}

void Facts::HadMade(Sequence& sequence, const EnteredCall& entered, bool has_finished) {
  Arrivals* arrivals = Place(sequence, entered);
  process_.pace.entered_us = entered.time_us;
  if (!has_finished) {
    AddPending(sequence, entered, process_.last_launch.launch);
    NoteWaits();
  } else if (arrivals != nullptr) {
    ++arrivals->finished;
  }
}

void Facts::AddPending(Sequence& sequence, const EnteredCall& entered, uint64_t launch) {
  // Without completion data, a call that all members have made is taken to be done.
  while (!process_.pending.empty()) {
    PendingCall& oldest = process_.pending.front();
    const bool done = !oldest.observed && oldest.position < oldest.sequence->channel->settled;
    if (!done && process_.pending.size() < kMaxPendingCalls) break;
    RemovePending(oldest);
  }
  process_.pending.emplace_back(entered, launch, sequence);
}

void Facts::Balances(Sequence& sequence, uint64_t position, uint32_t balance) {
  if (!AddBalance(*sequence.channel, position, balance))
    AskForCounts(*process_.attempt, *sequence.channel, {position, model_.now});
}

void Facts::Exchanged(Sequence& sequence, uint64_t position, std::vector<uint64_t> send_counts,
                      std::vector<uint64_t> receive_counts,
                      std::optional<std::vector<uint64_t>> shape) {
  const Call* call = sequence.At(position);
  if (call == nullptr || !call->spec->counts_are_folded) return;
  CallSpec spec = *call->spec;
  spec.counts_are_folded = false;
  spec.send_counts = std::move(send_counts);
  spec.receive_counts = std::move(receive_counts);
  spec.shape = std::move(shape);
  FileCounts(sequence, position, Intern(model_, std::move(spec)), model_.now);
  MarkUnsettled(*sequence.channel);
}

void Facts::EntersUnplaced(std::optional<Unchecked> reason) {
  ++model_.calls;
  if (reason && process_.attempt != nullptr) ++process_.attempt->unchecked_calls[*reason];
}

PendingCall* Facts::Pending(uint64_t call_id) {
  return const_cast<PendingCall*>(process_.FindPending(call_id));
}

void Facts::RemovePending(PendingCall& call) {
  Window<PendingCall>& pending = process_.pending;
  if (!process_.stream_progress.empty()) process_.stream_progress.erase(call.launch_in_group());
  pending.erase(&call == &pending.front()
                    ? pending.begin()
                    : std::ranges::lower_bound(pending, call.call_id, {}, &PendingCall::call_id));
}

void Facts::Finishes(uint64_t call_id, Micros time_us) {
  if (model_.observer != nullptr) model_.observer->OnFinish(process_, call_id, time_us);
  PendingCall* call = Pending(call_id);
  if (call == nullptr) return;
  Member& member = *call->sequence->member;
  const Micros entered_us = call->entered_us;
  PaceFinish(process_, *call, time_us, model_.now);
  member.progress_us = std::max(member.progress_us, time_us);
  // A communicator runs its calls in order. Left in front, these would make each removal slow.
  const Sequence* in_order = call->stream != 0 ? call->sequence : nullptr;
  while (process_.pending.front().call_id < call_id && !process_.pending.front().observed &&
         process_.pending.front().sequence == in_order) {
    RemovePending(process_.pending.front());
  }
  RemovePending(*Pending(call_id));
  if (process_.failure_seen_at) ForgetHandledFailures(entered_us);
}

void Facts::Progresses(uint64_t call_id, Micros time_us) {
  if (const PendingCall* call = Pending(call_id))
    call->sequence->member->progress_us = std::max(call->sequence->member->progress_us, time_us);
}

// A call that was made at this time has succeeded, so the job handled the failures before it.
void Facts::ForgetHandledFailures(Micros succeeded_us) {
  const auto was_handled = [&](const auto& wait) {
    return wait.failed_us && *wait.failed_us < succeeded_us;
  };
  process_.pending.erase_if(was_handled);
  std::erase_if(process_.joins, was_handled);
  if (process_.failure_us < succeeded_us) process_.failure_seen_at.reset();
}

void Facts::Fails(uint64_t call_id, Micros time_us) {
  PendingCall* call = Pending(call_id);
  if (call != nullptr) call->failed_us = time_us;
  // Its entry may have been lost, but what follows is still a victim's end.
  if (call == nullptr && process_.gaps == 0 && !process_.missed_start) return;
  process_.failure_seen_at = model_.now;
  process_.failure_us = time_us;
}

void Facts::IsRefused(uint64_t call_id) {
  PendingCall* call = Pending(call_id);
  if (call == nullptr) return;
  Sequence& sequence = *call->sequence;
  if (call->position + 1 == sequence.next) {
    Withdraw(sequence, model_.now);
  } else {
    CannotNumber(sequence);
  }
  MarkUnsettled(*sequence.channel);
  RemovePending(*call);
  process_.recent.erase_if([&](const RecentCall& recent) { return recent.call_id == call_id; });
}

void Facts::IsStoppedByGuard(Member& member, GuardStop stop) {
  Channel* channel = ChannelOf(*member.group, Channel::Type::kCollective, 0, 0, 0);
  if (channel == nullptr) return;
  if (channel->guard_stop && channel->guard_stop->position <= stop.position) return;
  stop.seen_at = model_.now;
  channel->guard_stop = std::make_unique<GuardStop>(std::move(stop));
  MarkUnsettled(*channel);
}

void Facts::LosesSightOf(uint64_t call_id) {
  PendingCall* call = Pending(call_id);
  if (call == nullptr) return;
  call->observed = false;
  call->sequence->unobserved_before =
      std::max(call->sequence->unobserved_before, call->position + 1);
}

void Facts::Blocks(uint64_t call_id, uint32_t thread, Blocking blocking) {
  PendingCall* call = Pending(call_id);
  if (call == nullptr) return;
  const auto set = [&](ThreadSet& threads, Blocking meant) {
    threads = blocking == meant ? threads | ThreadBit(thread) : threads & ~ThreadBit(thread);
  };
  set(call->blocks, Blocking::kUntilFinished);
  set(call->blocks_launch, Blocking::kUntilLaunched);
  set(call->perhaps_blocks, Blocking::kPerhaps);
}

void Facts::Reaches(uint64_t call_id, StreamProgress progress, Micros time_us) {
  const PendingCall* call = Pending(call_id);
  if (call == nullptr) return;
  StreamProgress& known = process_.stream_progress[call->launch_in_group()];
  if (known.started == false && progress.started == true) known.started_us = time_us;
  if (progress.started) known.started = progress.started;
  if (!progress.after.empty()) known.after = std::move(progress.after);
}

void Facts::WasSeen(uint32_t thread, Sample sample, Micros interval) {
  PaceSample(process_, thread, std::move(sample), interval);
}

void Facts::Spent(const Lap& part, bool on_stream) { PaceSpent(process_, part, on_stream); }

void Facts::WasSeenToSpend(Sample sample, bool beside_calls, Micros interval) {
  PaceFoldedSample(process_, std::move(sample), beside_calls, interval, model_.now);
}

void Facts::LostCalls(uint64_t calls) {
  ++process_.gaps;
  process_.lost_calls += calls;
  process_.pending.clear();
  process_.stream_progress.clear();
  process_.recent.clear();
  process_.joins.clear();
  while (!process_.closings.empty()) EndsClose(*process_.closings.back());
  process_.last_launch = {};
  process_.pace.is_whole = false;
}

}  // namespace lockstep
