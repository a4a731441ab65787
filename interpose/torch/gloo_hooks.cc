#include "interpose/runtime/arming.h"
#include "interpose/torch/gloo.h"
#include "interpose/torch/hook.h"
#include "interpose/torch/manglings.h"
#include "interpose/torch/membership.h"
#include "interpose/torch/methods.h"

namespace lockstep::gloo_hooks {
namespace {

template <typename Forward>
ReturnedPointer Record(const void* backend, const Request& request, const Forward& forward) {
  GlooCall call(backend, request);
  ReturnedPointer work = forward();
  call.Returned(work.words[0]);
  return work;
}

template <typename Forward>
void MonitoredBarrier(const void* backend, const Forward& forward) {
  const Request request{Operation::kMonitoredBarrier};
  GlooCall call(backend, request);
  forward();
  call.Returned(nullptr);
}

template <typename Forward>
void Construct(GlooConstruction&& construction, const Forward& forward) {
  forward();
  construction.Connected();
}

template <typename Forward>
ReturnedPointer Split(const void* backend, const Pointer* store, const Vector<int>* ranks,
                      const Pointer* options, const Forward& forward) {
  Session* session = CurrentSession();
  const auto parent = session != nullptr ? FindGlooGroup(*session, backend) : nullptr;
  if (!parent) return forward();
  const SplitScope split(*session, parent->membership().label, store, ranks, options);
  return forward();
}

// Settled first: finishing wakes the waiter, and runs callbacks that may make the next call.
template <typename Forward>
void Finish(const void* work, Outcome outcome, const Forward& forward) {
  if (IsGuardOn() && !MayFinishWork(work)) return;
  SettleWork(work, outcome);
  const HelperScope callbacks;
  forward();
}

template <typename Forward>
void Execute(const void* work, const Forward& forward) {
  if (!IsGuardOn()) return forward();
  if (HoldWork(work)) forward();
}

template <typename Forward>
bool Wait(const void* work, const Forward& forward) {
  if (GlooCall::UnderWay()) return forward();
  if (IsGuardOn() && IsStoppedWorkBeforeBarrier(work)) return true;
  const WorkWait wait(work);
  return forward();
}

// A send or a receive is seen to end only when it is waited for.
template <typename Forward>
bool WaitForMessage(const void* work, const Forward& forward) {
  if (GlooCall::UnderWay()) return forward();
  struct Ending {
    const void* work;
    bool completed = false;
    ~Ending() { SettleWork(work, completed ? Outcome::kFinished : Outcome::kFailed); }
  };
  const WorkWait wait(work);
  Ending ending{work};
  return ending.completed = forward();
}

}  // namespace

#define LOCKSTEP_GLOO_HOOK(member, ...) \
  LOCKSTEP_TORCH_HOOK(kTorchCpu, LOCKSTEP_GLOO member, __VA_ARGS__)
#define LOCKSTEP_EXPANDED(name, request, mangled, parameters, arguments)       \
  LOCKSTEP_GLOO_HOOK(name "E" mangled, ReturnedPointer, parameters, arguments, \
                     Record(self, request, forward))
#define LOCKSTEP_EXPAND(...) LOCKSTEP_EXPANDED(__VA_ARGS__)
#define LOCKSTEP_METHOD(name, signature, options, request) \
  LOCKSTEP_EXPAND(name, (request), LOCKSTEP_IN_C10D(signature, options))
LOCKSTEP_METHODS(LOCKSTEP_METHOD)
#undef LOCKSTEP_METHOD
#undef LOCKSTEP_EXPANDED

LOCKSTEP_GLOO_HOOK("16monitoredBarrierERKNS_14BarrierOptionsEb", void,
                   (void* self, const void* options, bool all), (self, options, all),
                   MonitoredBarrier(self, forward))

LOCKSTEP_GLOO_HOOK("C1ERK" LOCKSTEP_STORE_POINTER("S1_", "S3_") "iiNS2_INS0_7OptionsENS5_ISA_EEEE",
                   void,
                   (void* self, const Pointer* store, int rank, int size, const Pointer* options),
                   (self, store, rank, size, options),
                   Construct(GlooConstruction(self, store, rank, size, options), forward))
LOCKSTEP_GLOO_HOOK("5splitERK" LOCKSTEP_STORE_POINTER(
                       "S1_", "S3_") "RKSt6vectorIiSaIiEERKNS2_INS_7Backend7OptionsENS5_ISG_EEEE",
                   ReturnedPointer,
                   (void* self, const Pointer* store, const Vector<int>* ranks,
                    const Pointer* options),
                   (self, store, ranks, options), Split(self, store, ranks, options, forward))
// Gloo's shutdown() and abort() do nothing, so a group ends with its object.
LOCKSTEP_GLOO_HOOK("D0Ev", void, (void* self), (self), (CloseGlooGroup(self), forward()))
LOCKSTEP_GLOO_HOOK("D1Ev", void, (void* self), (self), (CloseGlooGroup(self), forward()))
// That may be as late as the interpreter's exit. This is part of destroy_process_group().
LOCKSTEP_TORCH_HOOK(kTorchCpu, "_ZN4c10d29unregister_all_process_groupsEv", void, (), (),
                    (NoteLeaving(), forward()))
// The object lives on, with members that the shim does not learn.
LOCKSTEP_GLOO_HOOK("11reconfigureERKNS_18ReconfigureOptionsE", ReturnedPointer,
                   (void* self, const void* options), (self, options),
                   (CloseGlooGroup(self), forward()))

LOCKSTEP_GLOO_HOOK("7enqueueE" LOCKSTEP_POINTER("NS0_9AsyncWorkE", "S1_", "S3_"), void,
                   (void* self, const Pointer* work), (self, work),
                   (GlooCall::OnEnqueue(work->target), forward()))
#define LOCKSTEP_EXECUTE_WORK(passed)                                                          \
  LOCKSTEP_GLOO_HOOK("9AsyncWork7executeE" passed LOCKSTEP_POINTER("S1_", "S2_", "S1_"), void, \
                     (const Pointer* work), (work), Execute(work->target, forward))
LOCKSTEP_EXECUTE_WORK("")
LOCKSTEP_EXECUTE_WORK("RK")
LOCKSTEP_GLOO_HOOK("9AsyncWork14finishWorkGlooEv", void, (void* self), (self),
                   Finish(self, Outcome::kFinished, forward))
#define LOCKSTEP_FINISH_WITH_ERROR(mangled)                                                       \
  LOCKSTEP_GLOO_HOOK("9AsyncWork19finishWorkGlooErrorE" mangled, void, (void* self, void* error), \
                     (self, error), Finish(self, Outcome::kFailed, forward))
LOCKSTEP_FINISH_WITH_ERROR("NSt15__exception_ptr13exception_ptrE")
LOCKSTEP_FINISH_WITH_ERROR("RKNSt15__exception_ptr13exception_ptrE")

LOCKSTEP_TORCH_HOOK(kTorchCpu, "_ZN4c10d4Work4waitE" LOCKSTEP_MILLISECONDS, bool,
                    (void* self, int64_t timeout), (self, timeout), Wait(self, forward))
LOCKSTEP_GLOO_HOOK("8SendWork4waitE" LOCKSTEP_MILLISECONDS, bool, (void* self, int64_t timeout),
                   (self, timeout), WaitForMessage(self, forward))
LOCKSTEP_GLOO_HOOK("8RecvWork4waitE" LOCKSTEP_MILLISECONDS, bool, (void* self, int64_t timeout),
                   (self, timeout), WaitForMessage(self, forward))
LOCKSTEP_TORCH_HOOK(kTorchCpu, "_ZN4c10d7Reducer17finalize_backwardEv", void, (void* self), (self),
                    (WorkWait(), forward()))

}  // namespace lockstep::gloo_hooks
