#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "interpose/nccl/communicator.h"
#include "interpose/runtime/call.h"

namespace lockstep {

// A call between the job making it and NCCL launching it.
struct PendingCall {
  std::shared_ptr<Communicator> communicator;
  ncclComm_t handle = nullptr;
  cudaStream_t stream = nullptr;
  uint64_t capture = 0;
  bool explained = false;   // It is known what the job meant by it.
  uint64_t all_to_all = 0;  // As FrameworkCall::AllToAllNumber.
  std::span<const uint64_t> details;
  Call call;

  bool is_message() const {
    const ChannelType channel = call.facts().channel;
    return channel == ChannelType::kSend || channel == ChannelType::kReceive;
  }
  // A zero-count collective moves nothing, so like a control call it is over when it returns.
  bool ends_on_return() const {
    const CallFacts& facts = call.facts();
    return facts.stream == 0 || (facts.channel == ChannelType::kUnmatched && facts.count == 0 &&
                                 facts.operation != Operation::kPutSignal);
  }
  bool needs_marker() const {
    return call.facts().completion == Completion::kObserved && !ends_on_return();
  }
};

}  // namespace lockstep
