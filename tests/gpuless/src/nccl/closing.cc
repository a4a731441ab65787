#include "nccl/closing.h"

#include <algorithm>
#include <thread>

#include "nccl/connection.h"
#include "nccl/switches.h"

namespace gpuless {
namespace {

// The barrier is in 2.32.3 and not in 2.30.7.
bool finalize_has_barrier() { return nccl_version() >= NCCL_VERSION(2, 31, 0); }

// With the rank itself. Empty if the communicator never came to be.
std::vector<int> ranks_on_host(const ncclComm& comm) {
  std::vector<int> ranks;
  for (int rank = 0; comm.established && rank < comm.ranks; ++rank) {
    if (comm.segment->member(rank).host_hash == comm.self().host_hash) ranks.push_back(rank);
  }
  return ranks;
}

void announce(const ncclComm& comm, std::atomic<bool> Member::*flag) {
  if (!comm.established) return;
  comm.self().*flag = true;
  comm.segment->doorbell().ring();
}

// NCCL's proxy thread runs until its peers have closed their sockets, as an exit does too.
void join_proxy(ncclComm& comm) {
  constexpr std::chrono::milliseconds kCheckForExitEvery(100);
  for (const int rank : ranks_on_host(comm)) {
    const Member& peer = comm.segment->member(rank);
    const auto closed = [&] { return peer.disconnected || peer.is_gone(); };
    while (!comm.wait_for(kCheckForExitEvery, closed)) continue;
  }
}

// The ranks of this process, once `comm` is the last of them to be given up. Else nothing.
std::vector<Comm> give_up(const Comm& comm) {
  static std::mutex mutex;
  static auto& waiting = *new std::map<std::string, std::vector<Comm>>;
  const std::vector<int> neighbours = ranks_on_host(*comm);
  const auto in_process = std::count_if(neighbours.begin(), neighbours.end(), [&](int rank) {
    return comm->segment->member(rank).process == comm->self().process;
  });
  if (in_process <= 1) return {comm};
  const std::lock_guard lock(mutex);
  std::vector<Comm>& comms = waiting[comm->id()];
  comms.push_back(comm);
  if (std::ssize(comms) < in_process) return {};
  return std::move(waiting.extract(comm->id()).mapped());
}

}  // namespace

ncclResult_t finalize(ncclComm& comm) {
  const ncclResult_t result = comm.drain();
  if (result == ncclSuccess && finalize_has_barrier() && !comm.stopped()) {
    announce(comm, &Member::finalizing);
    const auto arrived = [&](int peer) -> bool { return comm.segment->member(peer).finalizing; };
    if (comm.established) meet(comm, ranks_on_host(comm), arrived);  // NCCL only logs a failure.
  }
  disconnect(comm);
  return result;
}

void disconnect(ncclComm& comm) { announce(comm, &Member::disconnected); }

void reclaim(const Comm& comm) {
  if (comm->given_up.exchange(true)) return;  // An abort of what another thread is destroying.
  const std::vector<Comm> comms = give_up(comm);
  const auto finalize_once = [](ncclComm* each) {
    if (!each->finalized.exchange(true)) finalize(*each);
  };
  std::vector<std::thread> others;
  for (const Comm& other : comms) {
    if (other != comm) others.emplace_back(finalize_once, other.get());
  }
  if (!comms.empty()) finalize_once(comm.get());
  for (std::thread& other : others) other.join();
  for (const Comm& each : comms) {
    if (!finalize_has_barrier()) join_proxy(*each);
    announce(*each, &Member::freed);
  }
  forget_comm(comm.get());
}

}  // namespace gpuless
