#include "interpose/cuda/hooks.h"

#include <algorithm>
#include <atomic>
#include <span>
#include <string_view>
#include <utility>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/export.h"
#include "interpose/runtime/libraries.h"
#include "interpose/runtime/original_by_caller.h"
#include "interpose/runtime/system.h"

#define LOCKSTEP_WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f

namespace lockstep {
namespace {

struct Meaning {
  CudaAction action{};
  bool per_thread = false;
  bool operator==(const Meaning&) const = default;
};

struct EntryPoint {
  std::string_view name;
  CudaAction action;

  constexpr Meaning meaning() const {
    return {action, name.ends_with("_ptsz") || name.ends_with("_ptds")};
  }
  // As cuGetProcAddress is asked for it.
  constexpr std::string_view plain_name() const { return name.substr(0, name.find('_')); }
};

#define LOCKSTEP_ENTRY(name, action) {#name, CudaAction::action},
constexpr EntryPoint kEntryPoints[] = {LOCKSTEP_CUDA_HOOKS(LOCKSTEP_ENTRY)};
#undef LOCKSTEP_ENTRY

constinit std::atomic<Session*> watched_session = nullptr;

// The runtime calls the driver, and another preload may call either. Only the outermost counts.
class InsideCuda {
 public:
  InsideCuda() { inside_ = true; }
  InsideCuda(const InsideCuda&) = delete;
  ~InsideCuda() { inside_ = false; }

  static bool now() { return inside_; }

 private:
  static inline LOCKSTEP_THREAD_LOCAL bool inside_ = false;
};

void* HandOut(void* original, Meaning meaning);

// A newer driver may have revised a function in a way that these headers do not tell.
[[gnu::noinline]] int GetProcAddress(const CudaCall& call) {
  constexpr int kSynchronizeTakesContextFrom = 13000;
  const int result = call.Forward();
  const auto* name = call.Argument<const char*>(0);
  auto** found = call.Argument<void**>(1);
  const auto version = call.Argument<int>(2);
  if (result != CUDA_SUCCESS || name == nullptr || found == nullptr || version > CUDA_VERSION) {
    return result;
  }
  const auto* entry = std::ranges::find(kEntryPoints, name, &EntryPoint::plain_name);
  if (entry == std::end(kEntryPoints) || *found == nullptr) return result;
  Meaning meaning{entry->action, (call.Argument<uint64_t>(3) &
                                  CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0};
  if (meaning.action == CudaAction::kSynchronizeDevice && version >= kSynchronizeTakesContextFrom) {
    meaning.action = CudaAction::kSynchronizeContext;
  }
  *found = HandOut(*found, meaning);
  return result;
}

[[gnu::hot, gnu::noinline]] int Watch(const CudaCall& call) {
  if (call.action == CudaAction::kGetProcAddress) return GetProcAddress(call);
  // A forked child starts without communicators.
  Session* session = CurrentSession();
  if (session == nullptr || session != watched_session || InsideCuda::now()) return call.Forward();
  const InsideCuda inside;
  return ObserveCudaCall(*session, call);
}

[[gnu::always_inline]] inline int Dispatch(void* address, Meaning meaning, LOCKSTEP_WORDS) {
  auto* const original = reinterpret_cast<CudaFunction*>(address);
  if (watched_session.load(std::memory_order_relaxed) == nullptr &&
      meaning.action != CudaAction::kGetProcAddress) {
    return original(a, b, c, d, e, f);
  }
  return Watch({original, meaning.action, meaning.per_thread, {a, b, c, d, e, f}});
}

// A function that the job looks up gets a hook of its own, which knows where to forward to.
struct Binding {
  std::atomic<void*> original = nullptr;  // Stored last.
  Meaning meaning;
};

constexpr size_t kBindings = 160;
constinit Binding bindings[kBindings];
constinit std::atomic<size_t> bindings_taken = 0;

template <size_t index>
int BoundHook(LOCKSTEP_WORDS) {
  return Dispatch(bindings[index].original, bindings[index].meaning, a, b, c, d, e, f);
}

template <size_t... index>
constexpr std::array<CudaFunction*, kBindings> BoundHooks(std::index_sequence<index...>) {
  return {BoundHook<index>...};
}

bool LookupsAreLeftAlone() {
  const std::string_view disable = Environment("LOCKSTEP_DISABLE");
  return !(disable.empty() || disable == "0") || Environment("LOCKSTEP_COMPLETION") == "0";
}

void* HandOut(void* original, Meaning meaning) {
  static constexpr auto kHooks = BoundHooks(std::make_index_sequence<kBindings>());
  if (IsInShim(original) || LookupsAreLeftAlone()) return original;
  size_t index = 0;
  while (index < kBindings &&
         (bindings[index].original != original || bindings[index].meaning != meaning)) {
    ++index;
  }
  if (index == kBindings) {
    index = bindings_taken++;
    if (index >= kBindings) return original;
    bindings[index].meaning = meaning;
    bindings[index].original = original;
  }
  return reinterpret_cast<void*>(kHooks[index]);
}

const EntryPoint* EntryPointNamed(std::string_view name) {
  const auto* entry = std::ranges::find(kEntryPoints, name, &EntryPoint::name);
  return entry != std::end(kEntryPoints) ? entry : nullptr;
}

}  // namespace

void WatchCudaCalls(Session& session) { watched_session = &session; }

bool IsHookedCudaFunction(const char* name) { return EntryPointNamed(name) != nullptr; }

void* WrapCudaFunction(const char* name, void* original) {
  return IsInCuda(original) ? HandOut(original, EntryPointNamed(name)->meaning()) : original;
}

// The label keeps each apart from CUDA's own declaration of it.
#define LOCKSTEP_EXPORT_CUDA_HOOK(name, action)                                   \
  LOCKSTEP_EXPORT int Hook_##name(LOCKSTEP_WORDS) asm(#name);                     \
  int Hook_##name(LOCKSTEP_WORDS) {                                               \
    static constinit OriginalByCaller function(#name);                            \
    constexpr Meaning kMeaning = EntryPoint{#name, CudaAction::action}.meaning(); \
    void* original = function.For(__builtin_return_address(0));                   \
    if (original == nullptr) return CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND;    \
    return Dispatch(original, kMeaning, a, b, c, d, e, f);                        \
  }
LOCKSTEP_CUDA_HOOKS(LOCKSTEP_EXPORT_CUDA_HOOK)

}  // namespace lockstep
