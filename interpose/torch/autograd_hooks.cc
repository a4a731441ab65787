#include "interpose/runtime/arming.h"
#include "interpose/runtime/origin.h"
#include "interpose/torch/hook.h"

namespace lockstep::autograd_hooks {

#define LOCKSTEP_ENGINE "_ZN5torch8autograd6Engine"
#define LOCKSTEP_EXECUTE \
  LOCKSTEP_ENGINE "7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"

LOCKSTEP_TORCH_HOOK(kTorchCpu, LOCKSTEP_EXECUTE, ReturnedVector,
                    (void* self, void* roots, void* inputs, bool keep, bool create, bool accumulate,
                     void* outputs),
                    (self, roots, inputs, keep, create, accumulate, outputs),
                    (BackwardScope(CurrentSession()), forward()))
LOCKSTEP_TORCH_HOOK(kTorchCpu, LOCKSTEP_EXECUTE "b", ReturnedVector,
                    (void* self, void* roots, void* inputs, bool keep, bool create, bool accumulate,
                     void* outputs, bool last),
                    (self, roots, inputs, keep, create, accumulate, outputs, last),
                    (BackwardScope(CurrentSession()), forward()))

// The loop in which the engine's threads run other threads' graphs.
LOCKSTEP_TORCH_HOOK(kTorchCpu, LOCKSTEP_ENGINE "11thread_mainERKSt10shared_ptrINS0_9GraphTaskEE",
                    void, (void* self, void* task), (self, task), (HelperScope(), forward()))

}  // namespace lockstep::autograd_hooks
