#include "collector/facts/balances.h"

#include <algorithm>

namespace lockstep {
namespace {

// As many exchanges as a sender keeps the counts of.
constexpr size_t kMaxImbalances = 1024;
constexpr uint64_t kMaxOpenBalances = 8192;
constexpr uint64_t kLongestGap = 256;

}  // namespace

bool AddBalance(Channel& channel, uint64_t position, uint32_t balance) {
  PositionWindow<Channel::Balance>& balances = channel.balances;
  balances.DropBefore(position - std::min(position, kMaxOpenBalances));
  // Only lost records, or a member that is too far behind to be compared, leave such a gap.
  if (balances.GapTo(position) > kLongestGap) {
    if (position < balances.begin_position()) return true;
    balances.Clear();
  }
  Channel::Balance& total = balances.Reach(position);
  total.sum += balance;
  if (++total.members != channel.sequences.size()) return true;
  const bool adds_up = total.sum == 0;
  balances.DropBefore(position + 1);
  return adds_up;
}

void AskForCounts(Attempt& attempt, Channel& channel, Channel::Imbalance imbalance) {
  if (channel.imbalances.size() == kMaxImbalances) {
    channel.group->uncompared_calls[Unchecked::kCountsUnheard] += channel.sequences.size();
    channel.imbalances.erase(channel.imbalances.begin());
  }
  channel.imbalances.push_back(imbalance);
  for (const Sequence& sequence : channel.sequences) {
    if (const Process* process = sequence.member->process)
      attempt.wanted_counts.push_back({process->id, imbalance.position});
  }
}

}  // namespace lockstep
