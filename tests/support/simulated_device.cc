#include "tests/support/simulated_device.h"

#include <algorithm>

namespace lockstep::testing {

void SimulatedDevices::Queue(SimulatedRank& rank, SimulatedWork& work) {
  const auto put_behind = [&](const SimulatedWork* last, std::vector<const SimulatedWork*>& list) {
    if (last != nullptr && last != &work) list.push_back(last);
  };
  if (work.op->type == Op::Type::kWaitForStream)
    put_behind(rank.last_on_stream[work.op->awaited_stream], work.behind);
  if (work.stream != 0) {
    put_behind(std::exchange(rank.last_on_stream[work.stream], &work), work.behind);
    for (const SimulatedNetwork::Transfer& transfer : work.transfers) {
      put_behind(std::exchange(rank.last_in_communicator[transfer.op->group], &work),
                 work.behind_in_communicator);
    }
  }
  work.state = SimulatedWork::State::kQueued;
  Settle(rank);
}

void SimulatedDevices::Advance(SimulatedRank& rank) {
  Settle(rank);
  Ranks affected;
  for (const SimulatedWork* work : rank.unfinished) {
    if (work->state != SimulatedWork::State::kRunning) continue;
    for (const SimulatedNetwork::Transfer& transfer : work->transfers) {
      const Ranks& members = *transfer.matched->members;
      if (network_.TryToComplete(*transfer.matched))
        affected.insert(affected.end(), members.begin(), members.end());
    }
  }
  for (const Rank member : affected) Settle(ranks_[member]);
}

void SimulatedDevices::Settle(SimulatedRank& rank) {
  using State = SimulatedWork::State;
  const auto are_done = [](const std::vector<const SimulatedWork*>& list) {
    return std::ranges::all_of(list, &SimulatedWork::is_done);
  };
  if (rank.ended) return;
  for (SimulatedWork* work : rank.unfinished) {
    if (rank.fault && work->stream != 0) continue;
    if (work->state == State::kQueued && are_done(work->behind)) work->state = State::kReached;
    if (work->state == State::kReached && are_done(work->behind_in_communicator))
      Start(rank, *work);
    if (work->state == State::kRunning) TryToFinish(rank, *work);
  }
  std::erase_if(rank.unfinished, std::mem_fn(&SimulatedWork::is_done));
}

void SimulatedDevices::Start(SimulatedRank& rank, SimulatedWork& work) {
  const Micros now = rank.process.now_us;
  if (work.op->type == Op::Type::kCompute && work.op->number != 0) {
    rank.fault = {work.op->number};
    if (!first_fault_at_) first_fault_at_ = now;
    return network_.Disconnect(rank.rank);
  }
  work.state = SimulatedWork::State::kRunning;
  if (work.op->type != Op::Type::kCall) work.ends_at = now + work.op->duration;
  for (const SimulatedNetwork::Transfer& transfer : work.transfers) network_.Start(transfer);
}

void SimulatedDevices::TryToFinish(SimulatedRank& rank, SimulatedWork& work) {
  const Micros now = rank.process.now_us;
  const auto is_over = [&](const auto& transfer) { return network_.IsOver(transfer); };
  if (!work.ends_at && std::ranges::all_of(work.transfers, is_over))
    work.ends_at = now + static_cast<Micros>(random_() % (options_.max_finish_spread + 1));
  if (!work.ends_at || now < *work.ends_at) return;
  work.state = SimulatedWork::State::kDone;
  if (work.op->is_nonblocking_split()) return;
  for (const uint64_t sequence : work.sequences) rank.process.Finish(sequence);
}

}  // namespace lockstep::testing
