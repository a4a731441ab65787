#include "interpose/sender/open_calls.h"

#include <algorithm>

#include "interpose/ring/shared_memory.h"
#include "interpose/sender/call_kinds.h"

namespace lockstep {
namespace {

// A Gloo send that nobody waits for never ends.
constexpr size_t kMaxOpenCalls = 16384;

pb::Abandon::Reason ReasonFor(Outcome outcome) {
  if (outcome == Outcome::kRejected) return pb::Abandon::REJECTED;
  return outcome == Outcome::kUnobserved ? pb::Abandon::UNOBSERVED : pb::Abandon::FAILED;
}

}  // namespace

const OpenCalls::OpenCall* OpenCalls::Find(uint64_t call) const {
  const auto found = calls_.find(call);
  return found != calls_.end() ? &found->second : nullptr;
}

void OpenCalls::Open(const Entered& call, uint64_t sequence, uint64_t time_us) {
  const auto previous =
      call.facts.launched_with_previous ? calls_.find(call.call - 1) : calls_.end();
  const uint64_t launch = previous != calls_.end() ? previous->second.launch : call.call;
  calls_.emplace_hint(calls_.end(), call.call,
                      OpenCall{sequence, call.position, launch, time_us, call.facts});
  if (call.facts.completion != Completion::kObserved) unfollowed_.push_back(call.call);
  if (call.work != 0) AddWork(call.call, call.work, time_us);
  if (call.facts.stream != 0) launches_.emplace(call.facts.group, call.call);
  if (calls_.size() > kMaxOpenCalls) Settle(calls_.begin()->first, Outcome::kUnobserved, time_us);
}

void OpenCalls::AddWork(uint64_t call, uint64_t work, uint64_t time_us) {
  SettleWork(work, Outcome::kUnobserved, time_us);  // An earlier work at this address has gone.
  const auto open = calls_.find(call);
  if (open == calls_.end()) return;
  ++open->second.works;
  works_[work] = call;
  if (works_.size() > 2 * kMaxOpenCalls) {
    std::erase_if(works_, [this](const auto& entry) { return !calls_.contains(entry.second); });
  }
}

void OpenCalls::Settle(uint64_t call, Outcome outcome, uint64_t time_us) {
  const auto found = calls_.find(call);
  if (found == calls_.end()) return;
  const OpenCall& open = found->second;
  const bool is_followed = open.facts.completion == Completion::kObserved;
  if (is_followed && outcome == Outcome::kFinished) {
    encoder_.Finish(open.sequence, time_us);
  } else if (is_followed || outcome == Outcome::kRejected) {
    pb::Record record;
    record.set_time_us(time_us);
    record.mutable_abandon()->set_sequence(open.sequence);
    record.mutable_abandon()->set_reason(ReasonFor(outcome));
    encoder_.Add(record);
    if (outcome == Outcome::kRejected && open.facts.channel != ChannelType::kUnmatched) {
      *record.mutable_position()->mutable_channel() = ChannelOf(open.facts);
      record.mutable_position()->set_next(open.position);
      encoder_.Add(record);
    }
  }
  Erase(found);
}

void OpenCalls::SettleWork(uint64_t work, Outcome outcome, uint64_t time_us) {
  const auto entry = works_.extract(work);
  const auto open = entry ? calls_.find(entry.mapped()) : calls_.end();
  if (open == calls_.end()) return;
  if (--open->second.works == 0 || outcome != Outcome::kFinished) {
    Settle(open->first, outcome, time_us);
  }
}

void OpenCalls::SettleLaunches(const GroupSettled& range, uint64_t time_us) {
  if (faulted_ && range.outcome != Outcome::kFinished) return;
  const std::pair last(range.group, range.last_call);
  auto launch = launches_.lower_bound({range.group, range.first_call});
  while (launch != launches_.end() && *launch <= last) {
    Settle((launch++)->second, range.outcome, time_us);
  }
}

void OpenCalls::ForgetGroup(uint32_t group) {
  for (auto call = calls_.begin(); call != calls_.end();) {
    call = call->second.facts.group == group ? Erase(call) : std::next(call);
  }
}

void OpenCalls::ForgetReturned(const std::set<uint64_t>& not_returned) {
  std::erase_if(unfollowed_, [&](uint64_t number) {
    const auto call = calls_.find(number);
    if (call == calls_.end()) return true;
    if (not_returned.contains(call->second.launch)) return false;
    Erase(call);
    return true;
  });
}

void OpenCalls::ForgetAll() {
  calls_.clear();
  launches_.clear();
  works_.clear();
}

OpenCalls::Calls::iterator OpenCalls::Erase(Calls::iterator call) {
  launches_.erase({call->second.facts.group, call->first});
  return calls_.erase(call);
}

std::optional<uint64_t> OpenCalls::AwaitedBy(uint64_t wait, uint32_t thread) const {
  const uint64_t kind = wait & ThreadSlot::kKindMask;
  const uint64_t value = wait - kind;
  auto call = calls_.end();
  if (kind == ThreadSlot::kInCall || kind == ThreadSlot::kForLaunches) {
    call = calls_.find(value);
  } else if (kind == ThreadSlot::kForWork) {
    if (const auto work = works_.find(value); work != works_.end())
      call = calls_.find(work->second);
  } else if (kind == ThreadSlot::kForBackwardFrom) {
    call = std::find_if(calls_.lower_bound(value), calls_.end(), [thread](const auto& entry) {
      const CallFacts& facts = entry.second.facts;
      return facts.in_backward && facts.thread == thread && entry.second.works > 0 &&
             facts.channel == ChannelType::kCollective;
    });
  }
  if (call == calls_.end()) return std::nullopt;
  return call->second.sequence;
}

bool OpenCalls::HasSequence(uint64_t sequence) const {
  return std::ranges::any_of(
      calls_, [sequence](const auto& entry) { return entry.second.sequence == sequence; });
}

}  // namespace lockstep
