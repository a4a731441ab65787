#include "collector/facts/launch_order.h"

#include <utility>

#include "collector/facts/matching.h"

namespace lockstep {
namespace {

// Names a call without pointing into its group, which may be released.
uint64_t StampOf(const Channel& channel, uint64_t position) {
  return channel.id * 0x9e37'79b9'7f4a'7c15 + position;
}

bool HasDivergedBy(const Channel& channel, uint64_t position) {
  return channel.divergence && channel.divergence->position <= position;
}

[[gnu::cold]] void NoteCrossing(const Process::LastLaunch& last, const Sequence& sequence,
                                const Call& call, Arrivals& arrivals, Micros now) {
  Channel& channel = *sequence.channel;
  const uint64_t position = sequence.next - 1;
  const Call* earlier = last.sequence->At(last.position);
  if (arrivals.is_crossed || earlier == nullptr || HasDivergedBy(channel, position) ||
      HasDivergedBy(*last.sequence->channel, last.position)) {
    return;
  }
  arrivals.is_crossed = last.sequence->channel->arrivals.At(last.position)->is_crossed = true;
  AddHazard(channel, {Hazard::Type::kOppositeOrder, &sequence, position, call, earlier->spec, now});
}

}  // namespace

uint64_t CompareOrder(const Process::LastLaunch& last, const Sequence& sequence, const Call& call,
                      Arrivals& arrivals, Micros now) {
  const Channel& previous = *last.sequence->channel;
  const uint64_t own = StampOf(*sequence.channel, sequence.next - 1);
  const Arrivals* before = previous.arrivals.At(last.position);
  if (before != nullptr &&
      (before->after[0] == own || before->after[1] == own || last.displaced == own)) {
    NoteCrossing(last, sequence, call, arrivals, now);
  }
  const uint64_t stamp = StampOf(previous, last.position);
  if (arrivals.after[0] == 0) arrivals.after[0] = stamp;
  return arrivals.after[0] == stamp ? 0 : std::exchange(arrivals.after[1], stamp);
}

}  // namespace lockstep
