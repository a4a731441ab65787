// The fields that moved between PyTorch's versions. Their places are measured and checked, not
// taken from a version number, and what fails the check is left unread.
#pragma once

#include <cstdint>
#include <optional>

#include "interpose/ring/events.h"
#include "interpose/runtime/call.h"
#include "interpose/torch/abi.h"

namespace lockstep {

// Learns the layout from a backend's options, and returns their timeout.
std::optional<uint64_t> ReadBackendTimeout(const void* options);

// For options that start with a ReduceOp.
Reduction ReadReduction(const void* options);
int32_t ReadRootAfterReduction(const void* options);
// For options that start with the root.
int32_t ReadRoot(const void* options);

// A TCPStore's port, once constructed.
std::optional<uint16_t> ReadStorePort(const void* store, std::string_view host);

struct TensorFacts {
  uint64_t count = kNoCount;
  uint64_t rows = 0;
  Dtype dtype = Dtype::kNone;
  bool sparse = false;
  Shape shape;
};
TensorFacts ReadTensor(const Tensor& tensor);

}  // namespace lockstep
