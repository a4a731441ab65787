// A c10d call's arguments, in one form for every backend.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "interpose/runtime/call.h"
#include "interpose/torch/abi.h"

namespace lockstep {

struct Request {
  Operation operation = Operation::kNone;
  // This rank's part: what every member has, root or not.
  std::span<const Tensor> tensors;
  Reduction reduction = Reduction::kNone;
  int32_t root = kNoRoot;
  int32_t peer = 0;
  int32_t tag = 0;
  bool coalesced = false;
  // One tensor for each member, where their sizes may differ.
  std::span<const Tensor> per_member;
  // For all_to_all. With splits, `tensors` and `per_member` are one input and one output.
  const Integers* input_splits = nullptr;
  const Integers* output_splits = nullptr;

  bool is_transfer() const {
    return operation == Operation::kSend || operation == Operation::kRecv;
  }
};

inline std::span<const Tensor> FirstList(const TensorLists* lists) {
  return lists->items().empty() ? std::span<const Tensor>() : lists->begin->items();
}

// Describes a request so that a correct program's calls are equal on all ranks. The result holds
// an all_to_all's counts, and lasts until this thread's next call.
std::span<const uint64_t> Describe(Session& session, const Request& request, uint32_t members,
                                   Call& call);

}  // namespace lockstep
