#include "interpose/nccl/library.h"

#include <string_view>

#include "interpose/nccl/hook.h"
#include "interpose/runtime/arming.h"
#include "interpose/runtime/libraries.h"

namespace lockstep {
namespace {

#define LOCKSTEP_NAME(name, ...) #name,
constexpr const char* kHookNames[] = {LOCKSTEP_NCCL_HOOKS(LOCKSTEP_NAME)};
constexpr const char* kNames[] = {LOCKSTEP_NCCL_HOOKS(LOCKSTEP_NAME)
                                      LOCKSTEP_NCCL_QUERIES(LOCKSTEP_NAME)};
#undef LOCKSTEP_NAME

constinit NcclLibrary copies[NcclLibrary::kCopies];

std::optional<NcclFunction> HookNamed(std::string_view name) {
  for (size_t index = 0; index < std::size(kHookNames); ++index) {
    if (name == kHookNames[index]) return static_cast<NcclFunction>(index);
  }
  return std::nullopt;
}

}  // namespace

[[gnu::hot]] NcclLibrary& NcclLibrary::Copy(size_t index) { return copies[index]; }

void* NcclLibrary::Resolve(NcclFunction function) {
  const auto index = static_cast<size_t>(function);
  void* library = library_;
  void* address = library != nullptr ? FindIn(library, kNames[index])
                                     : FindOriginal(kNames[index], "libnccl.so.2");
  functions_[index].store(address, std::memory_order_release);
  return address;
}

std::optional<int> NcclLibrary::Ask(NcclFunction query, ncclComm_t comm) {
  auto* ask = reinterpret_cast<decltype(&ncclCommCount)>(Find(query));
  const InsideNccl inside(*this);
  int answer = 0;
  if (ask == nullptr || ask(comm, &answer) != ncclSuccess) return std::nullopt;
  return answer;
}

int NcclLibrary::Version() {
  auto* ask = reinterpret_cast<decltype(&ncclGetVersion)>(Find(NcclFunction::ncclGetVersion));
  int version = 0;
  return ask != nullptr && ask(&version) == ncclSuccess ? version : 0;
}

bool NcclLibrary::Claim(void* library) {
  void* holder = nullptr;
  return library_.compare_exchange_strong(holder, library) || holder == library;
}

bool IsHookedNcclFunction(const char* name) { return HookNamed(name).has_value(); }

bool HasLinkedNcclFunction(const char* name) { return copies[0].Find(*HookNamed(name)) != nullptr; }

void* WrapNcclFunction(const char* name, void* original) {
  Arm();
  const NcclFunction function = *HookNamed(name);
  void* library = LibraryAt(original);
  for (size_t copy = 1; library != nullptr && copy < NcclLibrary::kCopies; ++copy) {
    if (copies[copy].Claim(library) && copies[copy].Find(function) == original) {
      return NcclHookAddress(copy, function);
    }
  }
  return original;
}

}  // namespace lockstep
