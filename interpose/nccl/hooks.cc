// Derives the exported hooks, and those that dlsym hands out, from entry_points.h. Defining each
// beside nccl.h's declaration makes the compiler check its type.
#include <dlfcn.h>

#include <cstring>

#include "interpose/nccl/arguments.h"
#include "interpose/nccl/creation.h"
#include "interpose/nccl/hook.h"
#include "interpose/nccl/launch.h"
#include "interpose/nccl/lifetime.h"
#include "interpose/runtime/arming.h"
#include "interpose/runtime/libraries.h"
#include "interpose/runtime/original_by_caller.h"

#if __has_include(<nccl_device/host.h>)
#include <nccl_device/host.h>
#endif

namespace lockstep {
namespace {

enum Kind { kUses, kCreates, kOpensGroup, kEndsGroup };

template <Kind kind, typename Forward, typename Record>
ncclResult_t Intercept(size_t copy, NcclFunction function, const Forward& forward,
                       const Record& record) {
  NcclLibrary* const outer = InsideNccl::library();
  NcclLibrary& library = outer != nullptr && copy == 0 ? *outer : NcclLibrary::Copy(copy);
  void* const original = library.Find(function);
  if (original == nullptr) return ncclInvalidUsage;  // A weak reference that only we satisfied.
  const auto call_original = [&] {
    const InsideNccl inside(library);
    return forward(original);
  };
  if (outer != nullptr) return call_original();

  // Counted without a session too, since a forked child arms in the middle of a group.
  if (kind == kOpensGroup) ++nccl_group_depth;
  if (kind == kEndsGroup && nccl_group_depth > 0) --nccl_group_depth;
  Session* session = kind == kCreates ? ArmRank() : Arm();
  if (session == nullptr) return call_original();
  return record(NcclHook(*session, library, call_original));
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LOCKSTEP_DEFINE(name, kind, parameters, arguments, recording)                       \
  namespace name##_hook {                                                                   \
    using Signature = ncclResult_t parameters;                                              \
    __attribute__((noinline)) ncclResult_t Run(size_t copy LOCKSTEP_MORE parameters) {      \
      return Intercept<kind>(                                                               \
          copy, NcclFunction::name,                                                         \
          [&](void* original) { return reinterpret_cast<Signature*>(original) arguments; }, \
          [&](const NcclHook& hook) { return recording; });                                 \
    }                                                                                       \
    template <size_t copy>                                                                  \
    ncclResult_t ForCopy parameters {                                                       \
      return Run(copy LOCKSTEP_MORE arguments);                                             \
    }                                                                                       \
  }
#define LOCKSTEP_MORE(...) __VA_OPT__(, ) __VA_ARGS__
LOCKSTEP_NCCL_HOOKS(LOCKSTEP_DEFINE)

template <size_t copy>
void* HookFor(NcclFunction function) {
  switch (function) {
#define LOCKSTEP_CASE(name, ...) \
  case NcclFunction::name:       \
    return reinterpret_cast<void*>(&name##_hook::ForCopy<copy>);
    LOCKSTEP_NCCL_HOOKS(LOCKSTEP_CASE)
    default:
      return nullptr;
  }
}

// Functions that we do not hook, such as ncclCommCount, call ncclCommGetAsyncError through the
// PLT. The handle then belongs to the caller's own copy of NCCL, which may not be the linked one.
// Only NCCL itself has the `pnccl` names, so another preload's call is not sent back to it.
void* InCallersCopy(const char* name, const void* caller) {
  Dl_info info{};
  const bool is_nccl = dladdr(caller, &info) != 0 && std::strstr(basename(info.dli_fname), "nccl");
  void* library = is_nccl ? LibraryAt(caller) : nullptr;
  void* own = library != nullptr ? FindIn(library, name) : nullptr;
  return own != nullptr && LibraryAt(own) == library
             ? own
             : HookFor<0>(NcclFunction::ncclCommGetAsyncError);
}

constinit OriginalByCaller async_error_function("pncclCommGetAsyncError", InCallersCopy);

}  // namespace

void* NcclHookAddress(size_t copy, NcclFunction function) {
  static constexpr decltype(&HookFor<0>) kByCopy[] = {HookFor<0>, HookFor<1>, HookFor<2>,
                                                      HookFor<3>};
  static_assert(std::size(kByCopy) == NcclLibrary::kCopies);
  return kByCopy[copy](function);
}

}  // namespace lockstep

#define LOCKSTEP_DEFINE_EXPORT(name, kind, parameters, arguments, recording) \
  LOCKSTEP_EXPORT ncclResult_t name parameters {                             \
    using namespace lockstep;                                                \
    if (NcclFunction::name == NcclFunction::ncclCommGetAsyncError) {         \
      void* target = async_error_function.For(__builtin_return_address(0));  \
      return reinterpret_cast<name##_hook::Signature*>(target) arguments;    \
    }                                                                        \
    return name##_hook::ForCopy<0> arguments;                                \
  }
LOCKSTEP_NCCL_HOOKS(LOCKSTEP_DEFINE_EXPORT)
// NOLINTEND(bugprone-macro-parentheses)
