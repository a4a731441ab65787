#include "tests/support/simulated_network.h"

#include <algorithm>

namespace lockstep::testing {
namespace {

// How many small sends NCCL's buffers hold.
constexpr uint64_t kBufferSteps = 8;

}  // namespace

void SimulatedNetwork::Enter(Rank rank, const Op& op, std::vector<Transfer>& transfers) {
  using Type = Transfer::Type;
  const auto add = [&](Type type, Rank peer, uint64_t count) {
    transfers.push_back(TakePosition(type, rank, peer, op, count));
  };
  if (op.operation == "graph_launch") {
    for (const Op& call : op.captured) Enter(rank, call, transfers);
  } else if (op.operation == "all_to_all" && UsesNccl(op.group)) {
    const Ranks& members = plan_.groups[op.group];
    const bool is_ragged = !op.send_counts.empty();
    for (size_t i = 0; i < members.size(); ++i) {
      if (members[i] == rank) continue;
      add(Type::kSend, members[i], is_ragged ? op.send_counts[i] : op.count);
      add(Type::kReceive, members[i], is_ragged ? op.receive_counts[i] : op.count);
    }
  } else if (op.is_message()) {
    add(op.operation == "send" ? Type::kSend : Type::kReceive, op.peer, op.count);
  } else {
    add(op.operation == "split" ? Type::kControl : Type::kCollective, 0, op.count);
  }
}

SimulatedNetwork::Transfer SimulatedNetwork::TakePosition(Transfer::Type type, Rank rank, Rank peer,
                                                          const Op& op, uint64_t count) {
  using Type = Transfer::Type;
  const bool is_message = type == Type::kSend || type == Type::kReceive;
  ChannelKey key(op.group, type, 0, 0);
  if (type == Type::kSend) key = {op.group, Type::kSend, rank, peer};
  if (type == Type::kReceive) key = {op.group, Type::kSend, peer, rank};
  Channel& channel = channels_[key];
  if (channel.members.empty())
    channel.members = is_message ? Ranks{rank, peer} : plan_.groups[op.group];
  const uint64_t position = channel.next_position[rank]++;
  MatchedCall& matched =
      channel.calls.emplace(position, MatchedCall{&channel.members, position, &channel.completed})
          .first->second;
  ++matched.entered;
  return {type, rank, &op, count, &matched};
}

bool SimulatedNetwork::IsConnected(const Transfer& transfer) const {
  const MatchedCall& matched = *transfer.matched;
  return !options_.connects_on_first_use || matched.position > 0 ||
         matched.entered == matched.members->size();
}

bool SimulatedNetwork::TryToComplete(MatchedCall& matched) {
  if (matched.is_complete || matched.running.size() < matched.members->size()) return false;
  const auto can_complete = [&](const Transfer& transfer) {
    return (!disconnected_[transfer.rank] || IsBuffered(transfer)) &&
           (transfer.op->line != options_.stuck_line || options_.stuck_rank) &&
           Fits(transfer, matched.running.front());
  };
  if (!std::ranges::all_of(matched.running, can_complete)) return false;
  ++*matched.completed_in_channel;
  matched.is_complete = true;
  return true;
}

bool SimulatedNetwork::IsOver(const Transfer& transfer) const {
  const MatchedCall& matched = *transfer.matched;
  if (transfer.op->line == options_.stuck_line && transfer.rank == options_.stuck_rank)
    return false;
  return matched.is_complete ||
         (IsBuffered(transfer) && matched.position < *matched.completed_in_channel + kBufferSteps);
}

bool SimulatedNetwork::Fits(const Transfer& one, const Transfer& other) const {
  if (one.op->dtype != other.op->dtype) return false;
  if (one.type == other.type) {
    return one.op->operation == other.op->operation && one.count == other.count &&
           one.op->root == other.op->root;
  }
  const bool has_room =
      one.type == Transfer::Type::kReceive ? one.count > other.count : one.count < other.count;
  return one.count == other.count || (has_room && !UsesNccl(one.op->group));
}

bool SimulatedNetwork::IsBuffered(const Transfer& transfer) const {
  return transfer.type == Transfer::Type::kSend && UsesNccl(transfer.op->group) &&
         options_.small_send_bytes > 0 &&
         transfer.count * transfer.op->element_bytes() <= options_.small_send_bytes;
}

}  // namespace lockstep::testing
