// Keeps the bounded sums of what late ranks have cost.
#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

struct RoundSpan {
  RoundMark mark;
  Micros from = 0;  // In its world's elapsed time.
  Micros length = 0;
  Micros began_at = 0;
};

// In one round.
struct Loss {
  Micros lost = 0;
  Micros late = 0;
  Hindrance hindrance;
  Interned<CallSpec> call;
};

void AddLoss(Losses& losses, const Loss& loss, const RoundSpan& span);
// Begins anew if what came before was noise. True once the stretch has cost one `part` of its time.
bool AddToStretch(Losses& losses, const Loss& loss, const RoundSpan& span, Micros part);
void AddPlace(Losses& losses, const Sample& sample);
void AddToHistory(WorldPace& world, const WorldPace::Round& round, const RoundSpan& span,
                  Micros lost);

}  // namespace lockstep
