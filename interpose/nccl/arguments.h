// NCCL's arguments in the ring's terms.
#pragma once

#include <nccl.h>

#include <algorithm>
#include <cstddef>

#include "interpose/ring/events.h"

namespace lockstep {

inline Reduction ReductionOf(int op) {
  switch (op) {
    case ncclSum:
      return Reduction::kSum;
    case ncclProd:
      return Reduction::kProduct;
    case ncclMax:
      return Reduction::kMax;
    case ncclMin:
      return Reduction::kMin;
    case ncclAvg:
      return Reduction::kAvg;
    default:
      return Reduction::kPremulSum;  // A handle, which differs from rank to rank.
  }
}

inline Dtype DtypeOf(unsigned type) {
  constexpr auto kFirst = static_cast<unsigned>(Dtype::kFirstNccl);
  return static_cast<Dtype>(kFirst + std::min(type, static_cast<unsigned>(Dtype::kNone) - kFirst));
}

// 1 for a type that is newer than this list.
inline uint64_t ElementBytes(Dtype dtype) {
  constexpr uint8_t kBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  const size_t number = static_cast<size_t>(dtype) - static_cast<size_t>(Dtype::kFirstNccl);
  return number < std::size(kBytes) ? kBytes[number] : 1;
}

inline CallFacts Collective(size_t count, ncclDataType_t type, Operation operation,
                            int root = kNoRoot, Reduction reduction = Reduction::kNone) {
  return {.count = count,
          .root = root,
          .channel = count > 0 ? ChannelType::kCollective : ChannelType::kUnmatched,
          .operation = operation,
          .dtype = DtypeOf(type),
          .reduction = reduction};
}

inline CallFacts OneSided(Operation operation, int peer) {
  return {.peer = peer, .channel = ChannelType::kUnmatched, .operation = operation};
}

inline CallFacts Transfer(size_t count, ncclDataType_t type, Operation operation, int peer) {
  CallFacts facts = OneSided(operation, peer);
  facts.count = count;
  facts.dtype = DtypeOf(type);
  if (operation == Operation::kSend) facts.channel = ChannelType::kSend;
  if (operation == Operation::kRecv) facts.channel = ChannelType::kReceive;
  return facts;
}

}  // namespace lockstep
