#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "interpose/nccl/pending_call.h"

namespace lockstep {

// NCCL has no ragged all_to_all, so jobs make one from grouped sends and receives. It is recorded
// as the one collective that it is.
class AllToAllFolder {
 public:
  // The counts that the new calls refer to last until the next Fold.
  void Fold(std::vector<PendingCall>& calls);

 private:
  bool IsWholeExchange(std::span<const PendingCall> calls, size_t first);
  void FoldFrom(std::vector<PendingCall>& calls, size_t first);

  std::vector<std::vector<uint64_t>> counts_;
  size_t counts_used_ = 0;
  std::vector<bool> seen_;
};

}  // namespace lockstep
