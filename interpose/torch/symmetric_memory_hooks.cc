#include "interpose/runtime/unseen.h"
#include "interpose/torch/hook.h"

namespace lockstep::symmetric_memory_hooks {

// Ranks share a buffer here, and from then on their kernels talk to each other directly.
#define LOCKSTEP_RENDEZVOUS "_ZN4c10d16symmetric_memory10rendezvousERKN2at6TensorE"
#define LOCKSTEP_RENDEZVOUS_HOOK(group_type)                                      \
  LOCKSTEP_TORCH_HOOK(kTorchCpu, LOCKSTEP_RENDEZVOUS group_type, ReturnedPointer, \
                      (void* tensor, void* group), (tensor, group),               \
                      (NoteUnseen("symmetric_memory"), forward()))

LOCKSTEP_RENDEZVOUS_HOOK("RKSt8optionalINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEE")
LOCKSTEP_RENDEZVOUS_HOOK("RKSt8optionalISsE")
LOCKSTEP_TORCH_HOOK(kTorchCpu, LOCKSTEP_RENDEZVOUS, ReturnedPointer, (void* tensor), (tensor),
                    (NoteUnseen("symmetric_memory"), forward()))

}  // namespace lockstep::symmetric_memory_hooks
