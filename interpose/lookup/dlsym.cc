// dlsym(handle, "ncclAllReduce") bypasses a preload, so dlsym is interposed too.
//
// - RTLD_NEXT and RTLD_DEFAULT depend on the caller's address. So the hook is assembly that asks
//   which function to run and jumps there, leaving the caller's return address in place.
// - Allocators and sanitizers call dlsym while they start. So until a name proves to be ours,
//   nothing here allocates or calls a function that they wrap, and no sanitizer instruments it.
#include <dlfcn.h>

#include "interpose/cuda/hooks.h"
#include "interpose/nccl/library.h"
#include "interpose/runtime/arming.h"
#include "interpose/runtime/libraries.h"
#include "interpose/runtime/unseen.h"
#include "interpose/sites/real_dlsym.h"

namespace lockstep {
namespace {

using Dlsym = void*(void*, const char*);

Dlsym* NextDlsym() {
  static constinit void* next = nullptr;
  void* found = __atomic_load_n(&next, __ATOMIC_RELAXED);
  if (found == nullptr) {
#if defined(__x86_64__)
    found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
#else
    found = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
#endif
    __atomic_store_n(&next, found, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Dlsym*>(found);
}

bool StartsWith(const char* text, const char* prefix) {
  while (*prefix != '\0' && *text == *prefix) ++text, ++prefix;
  return *prefix == '\0';
}

// For a name that only the shim defines. dlerror() must then have something to say.
void* FailLookup(void* handle, const char*) { return NextDlsym()(handle, "(not in this library)"); }

void* LookUpNccl(void* handle, const char* name) {
  void* found = NextDlsym()(handle, name);
  if (found == nullptr) return nullptr;
  if (!IsInShim(found)) return WrapNcclFunction(name, found);
  return HasLinkedNcclFunction(name) ? found : FailLookup(handle, name);
}

void* LookUpCuda(void* handle, const char* name) {
  void* found = NextDlsym()(handle, name);
  if (found == nullptr) return nullptr;
  if (!IsInShim(found)) return WrapCudaFunction(name, found);
  return FindOriginal(name, "libcuda.so.1") != nullptr ? found : FailLookup(handle, name);
}

void* LookUpMpi(void* handle, const char* name) {
  void* found = NextDlsym()(handle, name);
  if (found == nullptr || !IsInShim(found)) return found;
  void* original = FindIn(RTLD_NEXT, name);
  return original != nullptr ? original : FailLookup(handle, name);
}

// UCC and NVSHMEM load plug-ins when they are initialised, and Python loads JAX's extension.
const char* UnseenLookingUp(const char* name) {
  if (StartsWith(name, "ucc_cl_")) return "ucc";
  if (StartsWith(name, "nvshmemi_bootstrap_plugin_")) return "nvshmem";
  const bool is_jax = StartsWith(name, "PyInit__jax") || StartsWith(name, "PyInit_xla_extension");
  return is_jax ? "jax" : nullptr;
}

bool LooksLikeCuda(const char* name) {
  return StartsWith(name, "cuda") || (StartsWith(name, "cu") && 'A' <= name[2] && name[2] <= 'Z');
}

}  // namespace

// The barrier rules out a tail call, after which RTLD_NEXT would start from our caller's caller.
void* RealDlsym(void* handle, const char* name) {
  void* found = NextDlsym()(handle, name);
  asm volatile("" ::: "memory");
  return found;
}

extern "C" __attribute__((used)) Dlsym* LockstepChooseDlsym(void* handle, const char* name) {
  if (name == nullptr || handle == RTLD_NEXT) return NextDlsym();
  if (StartsWith(name, "nccl") && IsHookedNcclFunction(name)) return LookUpNccl;
  if (LooksLikeCuda(name) && IsHookedCudaFunction(name)) return LookUpCuda;
  if (StartsWith(name, "MPI_Init")) return LookUpMpi;
  if (const char* library = UnseenLookingUp(name)) NoteUnseen(library);
  if (StartsWith(name, "PyInit__C") && !LoadedLibraryPath("libtorch_cpu.so").empty()) Arm();
  return NextDlsym();
}

}  // namespace lockstep

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call LockstepChooseDlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, .-dlsym
  .popsection
)");
#elif defined(__aarch64__)
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, %function
dlsym:
  .cfi_startproc
  hint 34
  stp x29, x30, [sp, -32]!
  .cfi_def_cfa_offset 32
  .cfi_offset 29, -32
  .cfi_offset 30, -24
  stp x0, x1, [sp, 16]
  bl LockstepChooseDlsym
  mov x16, x0
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_def_cfa_offset 0
  .cfi_restore 29
  .cfi_restore 30
  br x16
  .cfi_endproc
  .size dlsym, .-dlsym
  .popsection
)");
#else
#error "dlsym is interposed on x86-64 and AArch64 only"
#endif
