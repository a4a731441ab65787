#include "collector/checks/alignment/circumstances.h"

#include <bit>

#include "collector/checks/alignment/program_order.h"
#include "collector/model/frameworks.h"

namespace lockstep {

bool ThreadsRace(const Sequence& a, const Sequence& b, uint64_t position) {
  const auto is_shared = [&](const Sequence& sequence) {
    return sequence.At(position) != nullptr && std::popcount(sequence.member->threads) > 1;
  };
  const auto thread_of = [&](const Sequence& sequence) {
    const Frame* entry = ThreadEntryOf(*sequence.At(position)->spec->site);
    return entry == nullptr ? 0 : Mix(Mix(0, entry->function), BaseName(entry->file));
  };
  return is_shared(a) && is_shared(b) && thread_of(a) != thread_of(b);
}

// Backward undoes the forward pass last call first, so the two nest like brackets.
std::optional<uint64_t> FindForwardExchange(const Sequence& sequence, uint64_t position) {
  if (sequence.At(position) == nullptr) return std::nullopt;
  const CallSpec& backward = *sequence.At(position)->spec;
  if (!backward.in_backward || !backward.rules.is_exchange) return std::nullopt;
  size_t open = 0;
  for (uint64_t at = position; at-- > sequence.first_kept();) {
    const CallSpec& spec = *sequence.At(at)->spec;
    if (spec.signature.operation != backward.signature.operation ||
        spec.signature.dtype != backward.signature.dtype) {
      continue;
    }
    if (spec.in_backward) {
      ++open;
    } else if (open-- == 0) {
      const bool mirrors = spec.send_counts == backward.receive_counts &&
                           spec.receive_counts == backward.send_counts &&
                           spec.signature.count == backward.signature.count;
      return mirrors ? std::optional(at) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<ListDifference> CompareLists(const CallSpec& reference, const CallSpec& suspect) {
  for (const uint32_t index : suspect.keys) {
    const Label& list = suspect.labels[index];
    const Label* other = reference.KeyFrom(list.source);
    if (!list.IsList() || other == nullptr || other->text == list.text) continue;
    const std::vector<Secret> own = PartsOf(list);
    const std::vector<Secret> theirs = PartsOf(*other);
    const auto without = [](std::vector<Secret> all, const std::vector<Secret>& some) {
      std::erase_if(all, [&](const Secret& name) { return std::ranges::count(some, name) > 0; });
      return all;
    };
    ListDifference difference{list.role, without(own, theirs), without(theirs, own)};
    if (!difference.only_suspects.empty() || !difference.only_references.empty()) return difference;
    const auto [first, second] = std::ranges::mismatch(own, theirs);
    if (first == own.end() || second == theirs.end()) continue;
    difference.swapped = {*first, *second};
    return difference;
  }
  return std::nullopt;
}

std::optional<RecentSignal> FindRecentSignal(const CheckInput& input, const Channel& channel) {
  const auto is_recent = [](Micros age) { return age >= 0 && age <= thresholds::kSignalExplains; };
  RecentSignal recent;
  for (const Sequence& sequence : channel.sequences) {
    const Process* process = sequence.member->process;
    // One that came after its last call is the launcher's answer to the fault.
    if (process == nullptr || !process->last_signal ||
        !is_recent(process->started_host_us + process->last_launch.entered_us -
                   process->last_signal->host_us)) {
      continue;
    }
    if (recent.ranks.empty()) recent.signal = process->last_signal->signal;
    if (recent.signal == process->last_signal->signal)
      recent.ranks.push_back(sequence.member->global);
  }
  recent.ranks = Sorted(std::move(recent.ranks));
  if (!recent.ranks.empty()) return recent;
  for (const std::optional<Interruption>& got : {input.attempt.interruption, input.interruption}) {
    if (got && is_recent(channel.divergence->seen_at - got->at)) return RecentSignal{got->signal};
  }
  return std::nullopt;
}

bool PlaceByCounters(const Sequence& reference, const Sequence& suspect, uint64_t alike_before,
                     Edit& edit) {
  const size_t skipped = edit.calls.size();
  const auto in_step = [&](uint64_t at, uint64_t shift) -> std::optional<bool> {
    const Call* own = suspect.At(at);
    const Call* theirs = reference.At(at + shift);
    return own != nullptr && theirs != nullptr ? InSameIteration(*own, *theirs) : std::nullopt;
  };
  uint64_t start = edit.start;
  while (edit.start - start < alike_before && in_step(start - 1, 0) == false &&
         in_step(start - 1, skipped) == true) {
    --start;
  }
  if (start == edit.start || in_step(start - 1, 0) == false) return false;
  edit.start = start;
  for (size_t i = 0; i < skipped; ++i) edit.calls[i] = *reference.At(start + i);
  return true;
}

}  // namespace lockstep
