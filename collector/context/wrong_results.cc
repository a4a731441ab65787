#include "collector/context/wrong_results.h"

#include "collector/checks/divergence.h"
#include "collector/checks/drift.h"
#include "collector/checks/endings.h"
#include "collector/checks/keys.h"
#include "collector/context/first_call.h"

namespace lockstep {
namespace {

// Null unless the evidence is of calls that were paired wrongly.
const When* WhenPairedWrongly(const std::any& evidence) {
  const auto* calls = std::any_cast<UnequalCalls>(&evidence);
  if (const auto* keys = std::any_cast<UnequalKeys>(&evidence)) calls = &keys->calls;
  if (const auto* ending = std::any_cast<Ending>(&evidence); ending != nullptr && ending->skipped)
    calls = &*ending->skipped;
  if (calls != nullptr) return &calls->disputes.front().when;
  if (const auto* message = std::any_cast<UnequalMessage>(&evidence)) return &message->when;
  if (const auto* drift = std::any_cast<DriftedCounter>(&evidence)) return &drift->when;
  if (const auto* swap = std::any_cast<SwappedLines>(&evidence)) return &swap->when;
  return nullptr;
}

bool HasReturned(const Sequence& sequence, uint64_t position) {
  if (sequence.next <= position || sequence.member->process == nullptr) return false;
  return std::ranges::none_of(sequence.member->process->pending, [&](const PendingCall& call) {
    return call.observed && call.sequence == &sequence && call.position == position;
  });
}

// A sender or a broadcast's root may return alone, and is handed nothing.
bool HasHandedOutResult(const Channel& channel, uint64_t position) {
  if (channel.type == Channel::Type::kPair)
    return HasReturned(channel.sequences[Channel::kReceiver], position);
  return std::ranges::any_of(channel.sequences, [&](const Sequence& sequence) {
    const Call* call = sequence.At(position);
    const bool only_sends = call != nullptr && call->spec->signature.operation == "broadcast" &&
                            call->spec->signature.root == sequence.member->rank;
    return !only_sends && HasReturned(sequence, position);
  });
}

}  // namespace

void DateWrongResults(const Attempt& attempt, Diagnoses& diagnoses) {
  for (Diagnosis& diagnosis : diagnoses) {
    const When* when = WhenPairedWrongly(diagnosis.evidence);
    const std::optional<CallPlace> first = FirstCallOf(diagnosis);
    if (when == nullptr || !when->step || when->counters.empty() || !first) continue;
    // A group is released only once all its calls are over.
    const Channel* channel = FindChannel(attempt, first->channel);
    if (channel == nullptr || HasHandedOutResult(*channel, first->position))
      diagnosis.context.spoilt_from = {when->counters.front().name, *when->step};
  }
}

}  // namespace lockstep
