#include "interpose/nccl/all_to_all.h"

#include <algorithm>
#include <optional>

namespace lockstep {
namespace {

size_t MembersOf(const PendingCall& pending) {
  return pending.communicator->group()->membership().size;
}

// A message's place among the send counts and then the receive counts.
std::optional<size_t> CountIndex(const PendingCall& message) {
  const CallFacts& facts = message.call.facts();
  const auto peer = static_cast<size_t>(facts.peer);
  if (!message.is_message() || peer >= MembersOf(message)) return std::nullopt;
  return facts.channel == ChannelType::kSend ? peer : MembersOf(message) + peer;
}

}  // namespace

void AllToAllFolder::Fold(std::vector<PendingCall>& calls) {
  counts_used_ = 0;
  for (size_t first = 0; first < calls.size(); ++first) {
    if (calls[first].is_message() &&
        (calls[first].all_to_all != 0 || IsWholeExchange(calls, first))) {
      FoldFrom(calls, first);
    }
  }
}

// Whether the communicator has one send and one receive for each member from here on, all alike,
// and nothing else in the group.
[[gnu::noinline]] bool AllToAllFolder::IsWholeExchange(std::span<const PendingCall> calls,
                                                       size_t first) {
  const PendingCall& model = calls[first];
  const size_t messages = 2 * MembersOf(model);
  if (model.explained || calls.size() - first < messages) return false;
  for (size_t earlier = first; earlier-- > 0;) {
    if (calls[earlier].communicator == model.communicator) return false;
  }
  seen_.assign(messages, false);
  size_t found = 0;
  for (const PendingCall& pending : calls.subspan(first)) {
    if (pending.communicator != model.communicator) continue;
    const std::optional<size_t> index = CountIndex(pending);
    const CallFacts& facts = pending.call.facts();
    if (!index || seen_[*index] || pending.explained || facts.dtype != model.call.facts().dtype ||
        facts.stream != model.call.facts().stream) {
      return false;
    }
    seen_[*index] = true;
    ++found;
  }
  return found == messages;
}

[[gnu::noinline]] void AllToAllFolder::FoldFrom(std::vector<PendingCall>& calls, size_t first) {
  PendingCall& whole = calls[first];
  CallFacts& facts = whole.call.facts();
  const auto is_part = [&whole](const PendingCall& pending) {
    return pending.is_message() && pending.communicator == whole.communicator &&
           pending.all_to_all == whole.all_to_all;
  };
  if (counts_used_ == counts_.size()) counts_.emplace_back();
  std::vector<uint64_t>& counts = counts_[counts_used_++];
  counts.assign(2 * MembersOf(whole), 0);
  for (const PendingCall& pending : std::span(calls).subspan(first)) {
    if (!is_part(pending)) continue;
    if (const auto index = CountIndex(pending)) counts[*index] += pending.call.facts().count;
    if (pending.call.facts().dtype != facts.dtype) facts.dtype = Dtype::kNone;
  }
  const auto rest = calls.begin() + static_cast<ptrdiff_t>(first) + 1;
  calls.erase(std::remove_if(rest, calls.end(), is_part), calls.end());

  facts.channel = ChannelType::kCollective;
  facts.operation = Operation::kAllToAll;
  facts.shown_as = Operation::kNone;
  facts.count = kNoCount;
  facts.peer = 0;
  whole.call.SetShape({});
  if (facts.dtype != Dtype::kNone && MembersOf(whole) <= kMaxExchangeMembers)
    whole.details = counts;
}

}  // namespace lockstep
