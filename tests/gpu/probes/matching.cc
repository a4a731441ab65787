// Probes of which calls NCCL pairs, and of what it does when two ranks disagree.
#include <algorithm>
#include <bit>

#include "harness.h"

namespace probes {
namespace {

enum Outcome { kRight, kWrong, kHangs, kError, kRefused };

// Every rank's outcome.
struct Outcomes {
  std::vector<int> of_ranks;

  bool Any(Outcome outcome) const { return std::ranges::count(of_ranks, outcome) > 0; }
  bool AreRight() const { return std::ranges::count(of_ranks, kRight) == Ranks(); }
  std::string Text() const {
    constexpr const char* kWords[] = {"gets the right numbers", "gets wrong numbers", "hangs",
                                      "gets an error", "has its call refused"};
    std::string text;
    for (int rank = 0; rank < Ranks(); ++rank) {
      text +=
          (rank > 0 ? ", rank " : "rank ") + std::to_string(rank) + " " + kWords[of_ranks[rank]];
    }
    return text;
  }
};

// One of two ranks whose all-reduce, broadcast, reduce and messages are connected.
struct Member {
  explicit Member(bool blocking = true) : comm(NewCommunicator(blocking)) {
    const Buffer scratch;
    float* data = scratch.data();
    for (const int root : {0, 1}) {
      CHECK(Settle(comm, Broadcast(scratch, root)));
      CHECK(Settle(comm, ncclReduce(data, data, 16, ncclFloat, ncclSum, root, comm, stream)));
      CHECK(Settle(comm, Rank() == root ? Send(data, 16, peer) : Receive(data, 16, peer)));
    }
    WarmUp(comm, stream);
  }

  ncclResult_t Broadcast(const Buffer& buffer, int root) const {
    return ncclBroadcast(buffer.data(), buffer.data(), buffer.count(), ncclFloat, root, comm,
                         stream);
  }
  ncclResult_t Send(const float* data, size_t count, int to) const {
    return ncclSend(data, count, ncclFloat, to, comm, stream);
  }
  ncclResult_t Receive(float* data, size_t count, int from) const {
    return ncclRecv(data, count, ncclFloat, from, comm, stream);
  }

  Outcome Await(ncclResult_t launch, const std::function<bool()>& is_right) const {
    if (launch == ncclInvalidArgument || launch == ncclInvalidUsage) return kRefused;
    CUresult progress = CUDA_ERROR_NOT_READY;
    const bool has_ended = launch != ncclSuccess || Eventually([&] {
                             progress = cuStreamQuery(stream);
                             ncclCommGetAsyncError(comm, &launch);
                             return progress != CUDA_ERROR_NOT_READY || launch != ncclSuccess;
                           });
    if (!has_ended) return kHangs;
    if (launch != ncclSuccess || progress != CUDA_SUCCESS) return kError;
    return is_right() ? kRight : kWrong;
  }
  Outcomes Compare(ncclResult_t launch, const std::function<bool()>& is_right) const {
    return {Exchange(Await(launch, is_right))};
  }
  Outcomes Compare(ncclResult_t launch, const Buffer& buffer, float expected) const {
    return Compare(launch, [&] { return buffer.Holds(expected); });
  }

  const ncclComm_t comm;
  const CUstream stream = NewStream();
  const int peer = 1 - Rank();
  const Buffer values;
};

void ConfirmIfRight(const Outcomes& outcomes) { ConfirmIf(outcomes.AreRight(), outcomes.Text()); }

void ConfirmIfNoError(const Outcomes& outcomes) {
  ConfirmIf(!outcomes.Any(kError) && !outcomes.Any(kRefused), outcomes.Text());
}

void ConfirmIfGoesWrong(const Outcomes& outcomes) {
  ConfirmIf(!outcomes.AreRight() && !outcomes.Any(kRefused), outcomes.Text());
}

// ---- Unequal calls -----------------------------------------------------------------------------

const Probe kOtherOperation("other-operation", [] {
  const Member my;
  const ncclResult_t launch =
      Rank() == 0 ? AllReduce(my.values, my.comm, my.stream) : my.Broadcast(my.values, 0);
  ConfirmIfGoesWrong(my.Compare(launch, my.values, Rank() == 0 ? 3 : 1));
});

const Probe kOtherRoot("other-root", [] {
  const Member my;
  ConfirmIfGoesWrong(my.Compare(my.Broadcast(my.values, Rank()), my.values, 1));
});

const Probe kOtherSize("other-size", [] {
  const Member my;
  const Buffer values(Rank() == 0 ? 16 : 64);
  ConfirmIfGoesWrong(my.Compare(AllReduce(values, my.comm, my.stream), values, 3));
});

const Probe kOversizedMessage("oversized-message", [] {
  const Member my;
  const Buffer values(Rank() == 0 ? 64 : 16);
  const ncclResult_t launch = Rank() == 0 ? my.Send(values.data(), values.count(), 1)
                                          : my.Receive(values.data(), values.count(), 0);
  const Outcomes outcomes = my.Compare(launch, values, 1);
  ConfirmIf(outcomes.Any(kError), outcomes.Text());
});

const Probe kOtherReduction("other-reduction", [] {
  const Member my;
  const ncclRedOp_t reduction = Rank() == 0 ? ncclMax : ncclSum;
  float* data = my.values.data();
  const ncclResult_t launch =
      ncclAllReduce(data, data, 16, ncclFloat, reduction, my.comm, my.stream);
  ConfirmIfNoError(my.Compare(launch, my.values, Rank() == 0 ? 2 : 3));
});

const Probe kOtherReducedType("other-reduced-type", [] {
  const Member my;
  const ncclDataType_t type = Rank() == 0 ? ncclInt32 : ncclFloat;
  float* data = my.values.data();
  const ncclResult_t launch = ncclAllReduce(data, data, 16, type, ncclSum, my.comm, my.stream);
  // Rank 0 is owed the sum of the two bit patterns, and rank 1 that of the two numbers.
  const float expected = Rank() == 0 ? std::bit_cast<float>(0x3f800000 + 0x40000000) : 3;
  ConfirmIfNoError(my.Compare(launch, my.values, expected));
});

const Probe kOtherMovedType("other-moved-type", [] {
  const Member my;
  float* data = my.values.data();
  const ncclResult_t launch = Rank() == 0
                                  ? my.Broadcast(my.values, 0)
                                  : ncclBroadcast(data, data, 64, ncclUint8, 0, my.comm, my.stream);
  ConfirmIfRight(my.Compare(launch, my.values, 1));
});

const Probe kOtherBuffers("other-buffers", [] {
  const Member my;
  const Buffer result(16, 0);
  float* data = my.values.data();
  const ncclResult_t launch =
      Rank() == 0 ? ncclBroadcast(data, result.data(), 16, ncclFloat, 0, my.comm, my.stream)
                  : ncclBcast(result.data(), 16, ncclFloat, 0, my.comm, my.stream);
  ConfirmIfRight(my.Compare(launch, result, 1));
});

const Probe kCapturedOnOneRank("captured-on-one-rank", [] {
  const Member my;
  IfStuck(Verdict::kConfirmed, "a rank's host is blocked");
  if (Rank() == 0) CHECK(cuStreamBeginCapture(my.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  const ncclResult_t launch = AllReduce(my.values, my.comm, my.stream);
  if (Rank() == 0 && launch == ncclSuccess) {
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CHECK(cuStreamEndCapture(my.stream, &graph));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CHECK(cuGraphLaunch(executable, my.stream));
  }
  const Outcomes outcomes = my.Compare(launch, my.values, 3);
  ConfirmIf(!outcomes.AreRight(), outcomes.Text());
});

// ---- Positions and groups ----------------------------------------------------------------------

const Probe kEmptyCollective("empty-collective", [] {
  const Member my;
  float* data = my.values.data();
  if (Rank() == 0) CHECK(ncclAllReduce(data, data, 0, ncclFloat, ncclSum, my.comm, my.stream));
  ConfirmIfRight(my.Compare(AllReduce(my.values, my.comm, my.stream), my.values, 3));
});

const Probe kOtherGrouping("other-grouping", [] {
  constexpr size_t kCalls = 8;
  const Member my;
  for (const size_t count : {16, 4096, 65536, 524288}) {
    WarmUp(my.comm, my.stream, count);
    WarmUp(my.comm, my.stream, count * kCalls);
  }
  IfStuck(Verdict::kConfirmed, "a rank's host is blocked");
  for (const size_t count : {16, 4096, 65536, 524288}) {
    std::vector<Buffer> buffers;
    while (buffers.size() < kCalls) buffers.emplace_back(count);
    if (Rank() == 0) CHECK(ncclGroupStart());
    for (const Buffer& buffer : buffers) CHECK(AllReduce(buffer, my.comm, my.stream));
    const Outcomes outcomes = my.Compare(Rank() == 0 ? ncclGroupEnd() : ncclSuccess, [&] {
      return std::ranges::all_of(buffers, [](const Buffer& buffer) { return buffer.Holds(3); });
    });
    if (!outcomes.AreRight()) {
      ConfirmIf(true, "with " + std::to_string(count) + " elements, " + outcomes.Text());
    }
  }
  Conclude(Verdict::kCouldNotRun, "none of four sizes provoked it, which does not rule it out");
});

const Probe kNonblockingSimulation("nonblocking-simulation", [] {
  const Member my(false);
  ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
  CHECK(ncclGroupStart());
  CHECK(AllReduce(my.values, my.comm, my.stream));
  CHECK(Settle(my.comm, ncclGroupSimulateEnd(&estimate)));
  const bool has_run = my.Compare(ncclSuccess, my.values, 3).AreRight();
  ConfirmIf(has_run, has_run ? "the values were summed" : "the values were not summed");
});

// ---- Senders that finish alone -----------------------------------------------------------------

// Both ranks make the call once, and then rank 0 makes it alone.
void ConfirmIfFinishesAlone(ncclResult_t (*call)(const Member&, float* wide)) {
  const Member my;
  const Buffer wide(32);
  CHECK(call(my, wide.data()));
  CHECK(cuStreamSynchronize(my.stream));
  Barrier();
  if (Rank() != 0) return;
  const Outcome outcome = my.Await(call(my, wide.data()), [] { return true; });
  if (outcome != kRight && outcome != kHangs) Conclude(Verdict::kFailed, "the call gave an error");
  ConfirmIf(outcome == kRight, outcome == kRight ? "it finished alone" : "it waits for the peer");
}

const Probe kSendAlone("send-alone", [] {
  ConfirmIfFinishesAlone([](const Member& my, float* wide) {
    return Rank() == 0 ? my.Send(wide, 16, 1) : my.Receive(wide, 16, 0);
  });
});

const Probe kBroadcastAlone("broadcast-alone", [] {
  ConfirmIfFinishesAlone([](const Member& my, float*) { return my.Broadcast(my.values, 0); });
});

const Probe kReduceAlone("reduce-alone", [] {
  ConfirmIfFinishesAlone([](const Member& my, float* wide) {
    return ncclReduce(my.values.data(), wide, 16, ncclFloat, ncclSum, 1, my.comm, my.stream);
  });
});

const Probe kGatherAlone("gather-alone", [] {
  ConfirmIfFinishesAlone([](const Member& my, float* wide) {
    return ncclGather(my.values.data(), wide, 16, ncclFloat, 1, my.comm, my.stream);
  });
});

const Probe kScatterAlone("scatter-alone", [] {
  ConfirmIfFinishesAlone([](const Member& my, float* wide) {
    return ncclScatter(wide, my.values.data(), 16, ncclFloat, 0, my.comm, my.stream);
  });
});

// ---- Collectives that are made of messages -----------------------------------------------------

const Probe kAllToAllWithMessages("all-to-all-with-messages", [] {
  const Member my;
  const Buffer sent(2);
  const Buffer received(2, 0);
  ncclResult_t launch = ncclSuccess;
  if (Rank() == 0) {
    launch = ncclAlltoAll(sent.data(), received.data(), 1, ncclFloat, my.comm, my.stream);
  } else {
    CHECK(ncclGroupStart());
    for (const int other : {0, 1}) {
      CHECK(my.Send(sent.data() + other, 1, other));
      CHECK(my.Receive(received.data() + other, 1, other));
    }
    launch = ncclGroupEnd();
  }
  ConfirmIfRight(my.Compare(launch, [&] { return received.Read() == std::vector<float>{1, 2}; }));
});

const Probe kGatherWithSend("gather-with-send", [] {
  const Member my;
  const Buffer gathered(2, 0);
  float* data = my.values.data();
  const ncclResult_t launch =
      Rank() == 0 ? ncclGather(data, gathered.data(), 1, ncclFloat, 0, my.comm, my.stream)
                  : my.Send(data, 1, 0);
  ConfirmIfRight(my.Compare(launch, [&] {
    return Rank() == 1 || gathered.Read() == std::vector<float>{1, 2};
  }));
});

const Probe kScatterWithReceive("scatter-with-receive", [] {
  const Member my;
  const Buffer share(1, 0);
  const ncclResult_t launch =
      Rank() == 0 ? ncclScatter(my.values.data(), share.data(), 1, ncclFloat, 0, my.comm, my.stream)
                  : my.Receive(share.data(), 1, 0);
  ConfirmIfRight(my.Compare(launch, share, 1));
});

// ---- Two communicators in opposite orders ------------------------------------------------------

enum class Tie { kNone, kStream, kSharedResources, kFirstUse };

void UseInOppositeOrders(Tie tie) {
  const Member my;
  ncclComm_t comms[2] = {};
  if (tie == Tie::kSharedResources) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.splitShare = 1;
    CHECK(ncclCommInitRankConfig(&comms[0], Ranks(), SharedId(), Rank(), &config));
    CHECK(ncclCommSplit(comms[0], 0, Rank(), &comms[1], nullptr));
  } else {
    for (ncclComm_t& comm : comms) comm = NewCommunicator();
  }
  const CUstream streams[2] = {my.stream, tie == Tie::kStream ? my.stream : NewStream()};
  const Buffer buffers[2] = {Buffer(), Buffer()};
  if (tie == Tie::kFirstUse) {
    IfStuck(Verdict::kConfirmed, "each rank's host is blocked in its first call");
  } else {
    for (const int which : {0, 1}) WarmUp(comms[which], streams[which]);
  }
  for (const int which : {Rank(), my.peer}) {
    CHECK(AllReduce(buffers[which], comms[which], streams[which]));
  }
  if (tie == Tie::kFirstUse) ConfirmIf(false, "both calls returned");
  CHECK(cuStreamWaitEvent(my.stream, RecordEvent(streams[1]), 0));
  const Outcomes outcomes =
      my.Compare(ncclSuccess, [&] { return buffers[0].Holds(3) && buffers[1].Holds(3); });
  ConfirmIf(tie == Tie::kNone ? outcomes.AreRight() : outcomes.Any(kHangs), outcomes.Text());
}

const Probe kOrderOnTwoStreams("order-on-two-streams", [] { UseInOppositeOrders(Tie::kNone); });
const Probe kOrderOnOneStream("order-on-one-stream", [] { UseInOppositeOrders(Tie::kStream); });
const Probe kOrderAtFirstUse("order-at-first-use", [] { UseInOppositeOrders(Tie::kFirstUse); });
const Probe kOrderWhenSharing("order-when-sharing",
                              [] { UseInOppositeOrders(Tie::kSharedResources); });

}  // namespace
}  // namespace probes
