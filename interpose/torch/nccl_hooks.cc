// The classic ProcessGroupNCCL, and nccl2's, which replaces it.
#include "interpose/torch/hook.h"
#include "interpose/torch/manglings.h"
#include "interpose/torch/methods.h"
#include "interpose/torch/nccl_call.h"

namespace lockstep::nccl_hooks {
namespace {

template <typename Forward>
ReturnedPointer Explain(const void* backend, const Request& request, const Forward& forward) {
  NcclCall call(backend, request);
  ReturnedPointer work = forward();
  call.Returned();
  return work;
}

template <typename Forward>
void Connect(const void* backend, const Forward& forward) {
  const Request nothing;
  NcclCall call(backend, nothing);
  forward();
  call.Returned();
}

void StartBatch(const void* backend) {
  if (const auto known = NcclBackend::Find(backend)) known->coalescing = true;
}

}  // namespace

#define LOCKSTEP_NCCL_HOOK(...) LOCKSTEP_TORCH_HOOK(kTorchCuda, __VA_ARGS__)
#define LOCKSTEP_EXPANDED(name, request, mangled, parameters, arguments)       \
  LOCKSTEP_NCCL_HOOK(name "E" mangled, ReturnedPointer, parameters, arguments, \
                     Explain(self, request, forward))
#define LOCKSTEP_EXPAND(...) LOCKSTEP_EXPANDED(__VA_ARGS__)
#define LOCKSTEP_METHOD(name, signature, options, request)                                     \
  LOCKSTEP_EXPAND(LOCKSTEP_CLASSIC_NCCL name, (request), LOCKSTEP_IN_C10D(signature, options)) \
  LOCKSTEP_EXPAND(LOCKSTEP_NCCL2 name, (request), LOCKSTEP_IN_SUBNAMESPACE(signature, options))
LOCKSTEP_METHODS(LOCKSTEP_METHOD)

#define LOCKSTEP_CONSTRUCTOR(symbol, pairs_connect_alone)                             \
  LOCKSTEP_NCCL_HOOK(                                                                 \
      symbol, void,                                                                   \
      (void* self, const Pointer* store, int rank, int size, const Pointer* options), \
      (self, store, rank, size, options),                                             \
      (NcclBackend::Construct(self, store, rank, size, options, pairs_connect_alone), forward()))
#define LOCKSTEP_STORE LOCKSTEP_STORE_POINTER("S1_", "S3_")
#define LOCKSTEP_STORE2 LOCKSTEP_STORE_POINTER("S2_", "S4_")
// clang-format off
LOCKSTEP_CONSTRUCTOR(LOCKSTEP_CLASSIC_NCCL "C1ERK" LOCKSTEP_STORE "iiNS2_INS0_7OptionsENS5_ISA_EEEE", true)
LOCKSTEP_CONSTRUCTOR(LOCKSTEP_CLASSIC_NCCL "C1E" LOCKSTEP_STORE "iiNS2_INS0_7OptionsENS5_IS8_EEEE", true)
LOCKSTEP_CONSTRUCTOR(LOCKSTEP_CLASSIC_NCCL "C1E" LOCKSTEP_STORE "iiNS2_INS_11NCCLOptionsENS5_IS8_EEEE", true)
LOCKSTEP_CONSTRUCTOR(LOCKSTEP_NCCL2 "C1E" LOCKSTEP_STORE2 "iiNS3_INS_11NCCLOptionsENS6_IS9_EEEE", false)
LOCKSTEP_CONSTRUCTOR(LOCKSTEP_NCCL2 "C1E" LOCKSTEP_STORE2 "iiNS3_INS1_7OptionsENS6_IS9_EEEE", false)
LOCKSTEP_CONSTRUCTOR(LOCKSTEP_NCCL2 "C1E" LOCKSTEP_STORE2 "iiNS3_INS_16ProcessGroupNCCL7OptionsENS6_ISA_EEEE", false)
// clang-format on

// nccl2 makes its communicator here, however it was asked to.
LOCKSTEP_NCCL_HOOK(LOCKSTEP_NCCL2 "4initEN3c106DeviceE", void, (void* self, uint64_t device),
                   (self, device), Connect(self, forward))

// The three arguments are the spellings of the class, of split's and of shrink's parameters.
#define LOCKSTEP_OTHER_METHODS(type, split_parameters, shrink_parameters)                       \
  LOCKSTEP_NCCL_HOOK(type "D0Ev", void, (void* self), (self),                                   \
                     (NcclBackend::Destroy(self), forward()))                                   \
  LOCKSTEP_NCCL_HOOK(type "D1Ev", void, (void* self), (self),                                   \
                     (NcclBackend::Destroy(self), forward()))                                   \
  LOCKSTEP_NCCL_HOOK(type "24eagerConnectSingleDeviceEN3c106DeviceE", void,                     \
                     (void* self, uint64_t device), (self, device), Connect(self, forward))     \
  LOCKSTEP_NCCL_HOOK(type "15startCoalescingEv", void, (void* self), (self),                    \
                     (StartBatch(self), forward()))                                             \
  LOCKSTEP_NCCL_HOOK(type "13endCoalescingEv", ReturnedPointer, (void* self), (self),           \
                     (NcclBatchEnd(self), forward()))                                           \
  LOCKSTEP_NCCL_HOOK(type "13endCoalescingENS_6OpTypeE", ReturnedPointer,                       \
                     (void* self, uint8_t kind), (self, kind), (NcclBatchEnd(self), forward())) \
  LOCKSTEP_NCCL_HOOK(                                                                           \
      type "5splitERK" split_parameters, ReturnedPointer,                                       \
      (void* self, const Pointer* store, const Vector<int>* ranks, const Pointer* options),     \
      (self, store, ranks, options), (NcclSplit(self, store, ranks, options), forward()))       \
  LOCKSTEP_NCCL_HOOK(type "6shrinkERKSt6vectorIlSaIlEEiRK" shrink_parameters, ReturnedPointer,  \
                     (void* self, const void* excluded, int flags, const void* options),        \
                     (self, excluded, flags, options), (ShrinkScope(), forward()))
LOCKSTEP_OTHER_METHODS(LOCKSTEP_CLASSIC_NCCL,
                       LOCKSTEP_STORE "RKSt6vectorIiSaIiEERKNS2_INS_7Backend7OptionsENS5_ISG_EEEE",
                       LOCKSTEP_POINTER("NS_7Backend7OptionsE", "S6_", "S9_"))
LOCKSTEP_OTHER_METHODS(LOCKSTEP_NCCL2,
                       LOCKSTEP_STORE2 "RKSt6vectorIiSaIiEERKNS3_INS_7Backend7OptionsENS6_ISH_EEEE",
                       LOCKSTEP_POINTER("NS_7Backend7OptionsE", "S7_", "SA_"))

}  // namespace lockstep::nccl_hooks
