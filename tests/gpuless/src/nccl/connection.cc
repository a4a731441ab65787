#include "nccl/connection.h"

#include <algorithm>
#include <numeric>

#include "nccl/reduce.h"
#include "nccl/switches.h"

namespace gpuless {
namespace {

enum Algorithm : unsigned { kConnectedAtInit = 0, kRing = 1, kTree = 2 };

// NCCL chooses by a model of the hardware, in which the tree wins small all-reduces.
Algorithm algorithm_of(const Operation& op) {
  constexpr size_t kLargestTreeBytes = size_t{1} << 20;
  static const bool lazy =
      nccl_version() >= NCCL_VERSION(2, 22, 0) && env_integer("NCCL_RUNTIME_CONNECT", 1, 0, 1);
  if (!lazy) return kConnectedAtInit;
  const bool small = op.count * size_of(op.datatype) <= kLargestTreeBytes;
  return op.kind == Kind::kAllReduce && small ? kTree : kRing;
}

// Each pause is longer than the last by the first one's length. The defaults add up to a minute.
std::chrono::milliseconds time_spent_on_retries() {
  const long retries = env_integer("NCCL_SOCKET_RETRY_CNT", 34, 0, 10'000);
  const long pause_ms = env_integer("NCCL_SOCKET_RETRY_SLEEP_MSEC", 100, 0, 10'000);
  return std::chrono::milliseconds(pause_ms * retries * (retries + 1) / 2);
}

}  // namespace

ncclResult_t meet(ncclComm& comm, const std::vector<int>& peers,
                  const std::function<bool(int)>& arrived) {
  const auto all_arrived = [&] { return std::all_of(peers.begin(), peers.end(), arrived); };
  const bool refused = std::any_of(peers.begin(), peers.end(), [&](int peer) {
    // Asked twice, because a peer may arrive and leave in between.
    return !arrived(peer) && comm.segment->member(peer).is_gone() && !arrived(peer);
  });
  if (refused && !comm.wait_for(time_spent_on_retries(), all_arrived)) return ncclRemoteError;
  return comm.wait(all_arrived) ? ncclSuccess : ncclInternalError;
}

void begin_connecting(ncclComm& comm, const Operation& op) {
  Segment& segment = *comm.segment;
  bool known = false;
  if (op.kind == Kind::kSend) {
    known = segment.mailbox(comm.rank, op.peer).sender_connected.exchange(true);
  } else if (op.kind == Kind::kRecv) {
    known = segment.mailbox(op.peer, comm.rank).receiver_connected.exchange(true);
  } else {
    const Algorithm algorithm = algorithm_of(op);
    known = (segment.member(comm.rank).algorithms.fetch_or(algorithm) & algorithm) == algorithm;
  }
  if (!known) segment.doorbell().ring();
}

ncclResult_t finish_connecting(ncclComm& comm, const Operation& op) {
  const Segment& segment = *comm.segment;
  if (op.is_p2p()) {
    if (op.peer == comm.rank) return ncclSuccess;
    return meet(comm, {op.peer}, [&](int peer) -> bool {
      return op.kind == Kind::kSend ? segment.mailbox(comm.rank, peer).receiver_connected
                                    : segment.mailbox(peer, comm.rank).sender_connected;
    });
  }
  std::vector<int> everyone(comm.ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  return meet(comm, everyone, [&, algorithm = algorithm_of(op)](int peer) {
    return (segment.member(peer).algorithms & algorithm) == algorithm;
  });
}

}  // namespace gpuless
