// The calls of a c10d backend, listed once for Gloo and both NCCL backends. A name that a version
// lacks is harmless, so a renamed method needs only one more line.
#pragma once

#include "interpose/torch/layout.h"
#include "interpose/torch/request.h"

// Each signature is its mangling, its parameters and its arguments. `a` to `g` are a class's
// back-references, from its first free one; `options` is the mangled name of the options' type.
// clang-format off
#define LOCKSTEP_LIST(options, a, b, c, d, e, f, g)                                                \
  "RSt6vectorIN2at6TensorESaI" c "EERKNS_" options "E",                                            \
  (void* self, const Tensors* data, const void* how), (self, data, how)
#define LOCKSTEP_TWO_LISTS(options, a, b, c, d, e, f, g)                                           \
  "RSt6vectorIN2at6TensorESaI" c "EE" f "RKNS_" options "E",                                       \
  (void* self, const Tensors* out, const Tensors* in, const void* how), (self, out, in, how)
#define LOCKSTEP_TO_LISTS(options, a, b, c, d, e, f, g)                                            \
  "RSt6vectorI" a "IN2at6TensorESaI" c "EESaI" e "EER" e "RKNS_" options "E",                      \
  (void* self, const TensorLists* out, const Tensors* in, const void* how), (self, out, in, how)
#define LOCKSTEP_FROM_LISTS(options, a, b, c, d, e, f, g)                                          \
  "RSt6vectorIN2at6TensorESaI" c "EER" a "I" e "SaI" e "EERKNS_" options "E",                      \
  (void* self, const Tensors* out, const TensorLists* in, const void* how), (self, out, in, how)
#define LOCKSTEP_TWO_TENSORS(options, a, b, c, d, e, f, g)                                         \
  "RN2at6TensorE" c "RKNS_" options "E",                                                           \
  (void* self, const Tensor* out, const Tensor* in, const void* how), (self, out, in, how)
#define LOCKSTEP_WITH_SPLITS(options, a, b, c, d, e, f, g)                                         \
  "RN2at6TensorE" c "RSt6vectorIlSaIlEE" g "RKNS_" options "E",                                    \
  (void* self, const Tensor* out, const Tensor* in, const Integers* out_splits,                    \
   const Integers* in_splits, const void* how), (self, out, in, out_splits, in_splits, how)
#define LOCKSTEP_OPTIONS_ONLY(options, a, b, c, d, e, f, g)                                        \
  "RKNS_" options "E", (void* self, const void* how), (self, how)
#define LOCKSTEP_WITH_PEER(options, a, b, c, d, e, f, g)                                           \
  "RSt6vectorIN2at6TensorESaI" c "EEii",                                                           \
  (void* self, const Tensors* data, int peer, int tag), (self, data, peer, tag)
#define LOCKSTEP_WITH_TAG(options, a, b, c, d, e, f, g)                                            \
  "RSt6vectorIN2at6TensorESaI" c "EEi", (void* self, const Tensors* data, int tag),                \
  (self, data, tag)

// For a class directly in c10d, and for one in a namespace within it.
#define LOCKSTEP_IN_C10D(signature, options)                                                       \
  signature(options, "S1_", "S2_", "S3_", "S4_", "S5_", "S6_", "S7_")
#define LOCKSTEP_IN_SUBNAMESPACE(signature, options)                                               \
  signature(options, "S2_", "S3_", "S4_", "S5_", "S6_", "S7_", "S8_")

#define LOCKSTEP_METHODS(X)                                                                        \
  X("9allreduce", LOCKSTEP_LIST, "16AllreduceOptions", AllReduce(data, how, false))                \
  X("16allreduce_sparse", LOCKSTEP_LIST, "16AllreduceOptions", AllReduce(data, how, false))        \
  X("19allreduce_coalesced", LOCKSTEP_LIST, "25AllreduceCoalescedOptions",                         \
    AllReduce(data, how, true))                                                                    \
  X("9broadcast", LOCKSTEP_LIST, "16BroadcastOptions",                                             \
    Rooted(Operation::kBroadcast, data->items(), how))                                             \
  X("6reduce", LOCKSTEP_LIST, "13ReduceOptions", Reduce(data, how))                                \
  X("9allgather", LOCKSTEP_TO_LISTS, "16AllgatherOptions", AllGather(in->items(), FirstList(out))) \
  X("19allgather_coalesced", LOCKSTEP_TO_LISTS, "16AllgatherOptions", AllGather(in->items()))      \
  X("15_allgather_base", LOCKSTEP_TWO_TENSORS, "16AllgatherOptions", AllGather({in, 1}))           \
  X("17all_gather_single", LOCKSTEP_TWO_TENSORS, "16AllgatherOptions", AllGather({in, 1}))         \
  X("31allgather_into_tensor_coalesced", LOCKSTEP_TWO_LISTS, "16AllgatherOptions",                 \
    AllGather(in->items()))                                                                        \
  X("27all_gather_single_coalesced", LOCKSTEP_TWO_LISTS, "16AllgatherOptions",                     \
    AllGather(in->items()))                                                                        \
  X("6gather", LOCKSTEP_TO_LISTS, "13GatherOptions", Rooted(Operation::kGather, in->items(), how)) \
  X("13gather_single", LOCKSTEP_TWO_TENSORS, "13GatherOptions",                                    \
    Rooted(Operation::kGather, {in, 1}, how))                                                      \
  X("7scatter", LOCKSTEP_FROM_LISTS, "14ScatterOptions",                                           \
    Rooted(Operation::kScatter, out->items(), how))                                                \
  X("14reduce_scatter", LOCKSTEP_FROM_LISTS, "20ReduceScatterOptions",                             \
    ReduceScatter(out->items(), how, FirstList(in)))                                               \
  X("20_reduce_scatter_base", LOCKSTEP_TWO_TENSORS, "20ReduceScatterOptions",                      \
    ReduceScatter({out, 1}, how))                                                                  \
  X("21reduce_scatter_single", LOCKSTEP_TWO_TENSORS, "20ReduceScatterOptions",                     \
    ReduceScatter({out, 1}, how))                                                                  \
  X("31reduce_scatter_tensor_coalesced", LOCKSTEP_TWO_LISTS, "20ReduceScatterOptions",             \
    ReduceScatter(out->items(), how))                                                              \
  X("31reduce_scatter_single_coalesced", LOCKSTEP_TWO_LISTS, "20ReduceScatterOptions",             \
    ReduceScatter(out->items(), how))                                                              \
  X("8alltoall", LOCKSTEP_TWO_LISTS, "15AllToAllOptions", AllToAll(in->items(), out->items()))     \
  X("13alltoall_base", LOCKSTEP_WITH_SPLITS, "15AllToAllOptions",                                  \
    AllToAll({in, 1}, {out, 1}, in_splits, out_splits))                                            \
  X("17all_to_all_single", LOCKSTEP_WITH_SPLITS, "15AllToAllOptions",                              \
    AllToAll({in, 1}, {out, 1}, in_splits, out_splits))                                            \
  X("7barrier", LOCKSTEP_OPTIONS_ONLY, "14BarrierOptions", Request{Operation::kBarrier})           \
  X("4send", LOCKSTEP_WITH_PEER, "", Message(Operation::kSend, data, peer, tag))                   \
  X("4recv", LOCKSTEP_WITH_PEER, "", Message(Operation::kRecv, data, peer, tag))                   \
  X("13recvAnysource", LOCKSTEP_WITH_TAG, "", Message(Operation::kRecv, data, -1, tag))
// clang-format on

namespace lockstep {

inline Request AllReduce(const Tensors* data, const void* options, bool coalesced) {
  return {.operation = Operation::kAllReduce,
          .tensors = data->items(),
          .reduction = ReadReduction(options),
          .coalesced = coalesced};
}

inline Request Rooted(Operation operation, std::span<const Tensor> own, const void* options) {
  return {.operation = operation, .tensors = own, .root = ReadRoot(options)};
}

inline Request Reduce(const Tensors* data, const void* options) {
  return {.operation = Operation::kReduce,
          .tensors = data->items(),
          .reduction = ReadReduction(options),
          .root = ReadRootAfterReduction(options)};
}

inline Request AllGather(std::span<const Tensor> own, std::span<const Tensor> per_member = {}) {
  return {.operation = Operation::kAllGather,
          .tensors = own,
          .coalesced = true,
          .per_member = per_member};
}

inline Request ReduceScatter(std::span<const Tensor> own, const void* options,
                             std::span<const Tensor> per_member = {}) {
  return {.operation = Operation::kReduceScatter,
          .tensors = own,
          .reduction = ReadReduction(options),
          .coalesced = true,
          .per_member = per_member};
}

inline Request AllToAll(std::span<const Tensor> in, std::span<const Tensor> out,
                        const Integers* in_splits = nullptr, const Integers* out_splits = nullptr) {
  return {.operation = Operation::kAllToAll,
          .tensors = in,
          .per_member = out,
          .input_splits = in_splits,
          .output_splits = out_splits};
}

inline Request Message(Operation operation, const Tensors* data, int peer, int tag) {
  return {.operation = operation, .tensors = data->items(), .peer = peer, .tag = tag};
}

}  // namespace lockstep
