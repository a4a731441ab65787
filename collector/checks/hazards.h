#pragma once

#include <algorithm>

#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/references.h"

namespace lockstep {

struct LuckyCall {
  Hazard::Type type;
  Rank rank = 0;
  CallRef call;
  Interned<CallSpec> other;  // As in Hazard.
};

// Warns of calls that have worked, but only by luck.
struct HazardsCheck {
  static Diagnoses Run(const CheckInput& input) {
    Diagnoses found;
    for (const Channel* channel : input.attempt.notable) {
      for (const Hazard& hazard : channel->hazards) {
        if (HasWorked(hazard)) found.push_back(Diagnose(hazard));
      }
    }
    return found;
  }

 private:
  // While the call is unfinished or unequal it has not worked, and another check has more to say.
  static bool HasWorked(const Hazard& hazard) {
    const Channel& channel = *hazard.sequence->channel;
    const auto is_this = [&](const PendingCall& call) {
      return call.observed && call.sequence == hazard.sequence && call.position == hazard.position;
    };
    return channel.IsChecked() && channel.settled > hazard.position &&
           !(channel.divergence && channel.divergence->position <= hazard.position + 1) &&
           std::ranges::none_of(hazard.sequence->member->process->pending, is_this);
  }

  static Diagnosis Diagnose(const Hazard& hazard) {
    const Member& member = *hazard.sequence->member;
    using enum Hazard::Type;
    const bool may_be_meant = hazard.type == kUnawaited || hazard.type == kShortMessage;
    Diagnosis diagnosis(
        hazard.type == kOppositeOrder ? Kind::kReordered
        : hazard.type == kUnawaited   ? Kind::kUnawaited
                                      : Kind::kMismatch,
        Severity::kWarning, may_be_meant ? Grounds::kInferred : Grounds::kProved, Layer::kAdvice,
        LuckyCall{hazard.type, member.global, {hazard.call, *hazard.sequence}, hazard.other});
    // Which of two crossed calls shows it depends on whose records came first.
    const uint64_t other_path = hazard.type == kOppositeOrder ? hazard.other->site->path : 0;
    diagnosis.merges_as =
        Mix(static_cast<uint64_t>(hazard.type), hazard.call.spec->site->path + other_path);
    diagnosis.id = Mix(diagnosis.merges_as, hazard.sequence->channel->id);
    if (hazard.type == kShortMessage) diagnosis.culprits = {member.global};
    diagnosis.count = hazard.count;
    diagnosis.call_at = {hazard.sequence->channel->id, hazard.position};
    diagnosis.began_at = diagnosis.order = hazard.began_at;
    diagnosis.concerns.processes = {member.process->id};
    return diagnosis;
  }
};

}  // namespace lockstep
